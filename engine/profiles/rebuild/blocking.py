"""Finds the calls in which the host waited for the device, so that this time is not taken for the cost of launches."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from streamplan.profiles.device.kineto import HostCall, SyncRecord, Trace
from streamplan.profiles.device.tasks import COPY
from streamplan.profiles.rebuild.commands import Command, Streams

CALL_NS = 5_000
"""What a call of the runtime takes when it does not block."""
MAX_UNBLOCKED_NS = 50_000
"""A call that takes longer than this was waiting for something."""
FULL_QUEUE = 64
"""With this many tasks outstanding, a long call is taken to be waiting for room in the launch queue."""
HOST_STREAM = "host"


def with_syncs(trace: Trace, launched: Sequence[Command]) -> list[Command]:
    """Mark the copies that block the host, and add a command for each call that synchronises.

    A call during which another thread went on launching did not hold up the host, and is left out.
    """
    streams, times_ns = Streams(launched), [command.called_ns for command in launched]
    records = {record.correlation: record for record in trace.syncs}
    recorded_ns = sorted(call.start_ns for call in trace.runtime_calls.values() if "EventRecord" in call.name)

    def is_alone(call: HostCall) -> bool:
        return bisect_right(times_ns, call.start_ns) >= bisect_left(times_ns, call.end_ns)

    for command in launched:
        if command.call and _is_blocking_copy(command, command.call) and is_alone(command.call):
            command.issued_ns, command.resumed_ns = command.called_ns + _own_ns(command), command.call.end_ns
    syncs = []
    for call in trace.runtime_calls.values():
        at = bisect_left(times_ns, call.start_ns)
        if "Synchronize" not in call.name or not 0 < at < len(launched) or not is_alone(call):
            continue
        if awaited := _awaited(trace, call, records.get(call.correlation), streams, launched[at - 1], recorded_ns):
            last = awaited[-1]
            stream = last.stream if streams.last(last.stream, call.start_ns - 1) is last else HOST_STREAM
            sync = Command(None, stream, launched[at].step, call.start_ns, call.start_ns, call, call.end_ns - CALL_NS)
            sync.awaits = {other: False for other in awaited if other.stream != stream}
            syncs.append(sync)
    return sorted([*syncs, *launched], key=lambda command: command.called_ns)


def _own_ns(copy: Command) -> int:
    """Return the host's own time in a blocking copy. A short call waited for nothing but the copy itself."""
    assert copy.call is not None and copy.task is not None
    rest_ns = copy.call.duration_ns - copy.task.duration_ns
    return max(0, rest_ns) if rest_ns <= MAX_UNBLOCKED_NS else CALL_NS


def _is_blocking_copy(command: Command, call: HostCall) -> bool:
    if not command.task or command.task.kind.unit != COPY or "Memcpy" not in call.name:
        return False
    name = command.task.kind.name
    if "DtoD" in name or "PtoP" in name:
        return False
    if "Async" not in call.name or ("DtoH" in name and "Pageable" in name):
        return True
    return "Pinned" not in name and call.duration_ns > MAX_UNBLOCKED_NS


def _awaited(
    trace: Trace,
    call: HostCall,
    record: SyncRecord | None,
    streams: Streams,
    previous: Command,
    recorded_ns: Sequence[int],
) -> list[Command]:
    """List the last task of each stream that a synchronising call waited for."""
    time_ns, names = call.start_ns, list(streams.tasks)
    if "Event" in call.name:
        if record and record.awaited_stream and (recorded := trace.runtime_calls.get(record.awaited_record or -1)):
            time_ns, names = min(time_ns, recorded.start_ns), [record.awaited_stream]
        elif call.duration_ns <= MAX_UNBLOCKED_NS:
            return []
        elif at := bisect_left(recorded_ns, time_ns):
            time_ns = recorded_ns[at - 1]
    elif "Stream" in call.name:
        names = [record.stream if record and record.stream else previous.stream]
    found = [last for name in names if (last := streams.last(name, time_ns - 1))]
    if len(names) > 1 and "Event" in call.name:
        found = [last for last in found if last.task and last.task.end_ns <= call.end_ns]
    return sorted(found, key=lambda command: command.called_ns)


def long_calls(trace: Trace, commands: Sequence[Command]) -> list[HostCall]:
    """List the calls that took long, are not known to synchronise, and during which nothing else was launched."""
    waits = {command.call.correlation for command in commands if command.call and command.resumed_ns is not None}
    times_ns = [command.called_ns for command in commands]
    return [
        call
        for call in trace.runtime_calls.values()
        if call.duration_ns > MAX_UNBLOCKED_NS and call.correlation not in waits
        if bisect_right(times_ns, call.start_ns) >= bisect_left(times_ns, call.end_ns)
    ]


def launch_costs(commands: Sequence[Command], blocked: Sequence[HostCall] = ()) -> list[int]:
    """Return the host's time from each command to the next, without its waits and the `blocked` calls' excess."""
    spans = sorted((call.start_ns + CALL_NS, call.end_ns) for call in blocked)
    costs, at, clock_ns = [], 0, commands[0].called_ns
    for command in commands:
        cost_ns = command.issued_ns - clock_ns
        while at < len(spans) and spans[at][0] < command.issued_ns:
            cost_ns -= max(0, min(spans[at][1], command.issued_ns) - max(clock_ns, spans[at][0]))
            if spans[at][1] > command.issued_ns:
                break
            at += 1
        costs.append(max(0, cost_ns))
        clock_ns = max(clock_ns, command.issued_ns) if command.resumed_ns is None else command.resumed_ns
    return costs


def behind_full_queue(
    calls: Sequence[HostCall], commands: Sequence[Command], issued_ns: Sequence[int], finish_ns: Sequence[int]
) -> list[HostCall]:
    """Keep the calls that met a long queue in a simulation with these times. The rest are the host's own work."""
    times_ns, ends_ns = [command.called_ns for command in commands], sorted(finish_ns)
    earlier = ((call, bisect_left(times_ns, call.start_ns)) for call in calls)
    return [
        call
        for call, count in earlier
        if count
        and count - bisect_right(ends_ns, issued_ns[count - 1] + call.start_ns - commands[count - 1].issued_ns)
        >= FULL_QUEUE
    ]
