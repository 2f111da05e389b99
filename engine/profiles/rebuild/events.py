"""Finds which tasks waited for another stream: from the trace's own records, or else by a guess from the timing."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from streamplan.profiles.device.kineto import DeviceTask, Trace
from streamplan.profiles.rebuild.commands import Command, Streams

MAX_CLOCK_ERROR_NS = 1_000
"""Older traces round to a microsecond, so a task can seem to start before the one that it waited for has ended."""
MAX_HAND_OVER_NS = 30_000
"""A task that starts later than this after another has ended is not taken to have been held up by it."""


def add_events(trace: Trace, commands: Sequence[Command]) -> None:
    """Fill in what each task waits for on other streams."""
    streams = Streams(commands)
    if len(streams.tasks) < 2:
        return
    named = _add_recorded(trace, streams)
    calls = [call for call in trace.runtime_calls.values() if "StreamWaitEvent" in call.name]
    if calls and all(call.correlation in named for call in calls):
        commands = [command for command in commands if command.call and "Graph" in command.call.name]
    _add_guessed(commands, streams, sorted(call.start_ns for call in calls))


def _add_recorded(trace: Trace, streams: Streams) -> set[int | None]:
    """Add the waits that a `cuda_sync` record explains, and return the correlations of their calls."""
    named: set[int | None] = set()
    for record in trace.syncs:
        wait = trace.runtime_calls.get(record.correlation or -1)
        recorded = trace.runtime_calls.get(record.awaited_record or -1)
        if record.kind == "Stream Wait Event" and wait and recorded and record.stream and record.awaited_stream:
            named.add(record.correlation)
            source = streams.last(record.awaited_stream, recorded.start_ns - 1)
            target = streams.next(record.stream, wait.start_ns)
            if source and target and source.stream != target.stream and source.called_ns < target.called_ns:
                target.awaits[source] = False
    return named


def _add_guessed(commands: Sequence[Command], streams: Streams, waits_ns: Sequence[int]) -> None:
    """Make a task that started late wait for the task of another stream that ended last before that.

    The host must have asked for some wait just before the launch, or the start must follow that end closely, or the
    launch must be unknown.
    """
    position = {command: at for at, command in enumerate(commands)}
    before: dict[str, Command] = {}
    for command in commands:
        task, previous = _task(command), before.get(command.stream)
        before[command.stream] = command
        free_ns = max(command.called_ns, _task(previous).end_ns) if previous else command.called_ns
        found = [
            source
            for stream in streams.tasks
            if stream != command.stream and (source := _last_ended(streams, stream, command))
            if position.get(source, -1) < position[command]
        ]
        if not found:
            continue
        source = max(found, key=lambda other: _task(other).end_ns)
        end_ns = _task(source).end_ns
        since_ns = previous.called_ns if previous else command.called_ns - 10**18
        is_told = bisect_left(waits_ns, since_ns) < bisect_right(waits_ns, command.called_ns)
        if end_ns > free_ns and (is_told or not command.call or task.start_ns - end_ns <= MAX_HAND_OVER_NS):
            command.awaits.setdefault(source, True)


def _last_ended(streams: Streams, stream: str, command: Command) -> Command | None:
    """Find the last task of a stream that was launched before a command, and had ended when that started."""
    tasks, limit_ns = streams.tasks[stream], _task(command).start_ns + MAX_CLOCK_ERROR_NS
    at = bisect_right(tasks, limit_ns, hi=streams.count(stream, command.called_ns), key=lambda one: _task(one).end_ns)
    return tasks[at - 1] if at else None


def _task(command: Command) -> DeviceTask:
    assert command.task is not None
    return command.task
