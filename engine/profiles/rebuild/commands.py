"""Lists what a host told one device to do, in the order of the launches."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from streamplan.profiles.device.kineto import DeviceTask, HostCall, Trace


@dataclass(eq=False, slots=True)
class Command:
    """A task of the device, or a call in which the host waited for the device. Times are on the host's clock."""

    task: DeviceTask | None
    stream: str
    step: str
    called_ns: int
    """When the host began the call. It sets the order of the commands."""
    issued_ns: int
    """When the device could first see the command."""
    call: HostCall | None = None
    resumed_ns: int | None = None
    """If the host waited for the command to end: when it went on."""
    awaits: dict["Command", bool] = field(default_factory=dict)
    """The tasks of other streams that it waits for, and whether each is a guess."""


def launched_tasks(trace: Trace, tasks: Sequence[DeviceTask], steps: Sequence[str]) -> list[Command]:
    """Order one device's tasks, given with their steps in the order of their starts, by their launches.

    A task whose launch was not recorded is taken to be launched with the last call before it, which the correlations
    tell, or else with the task before it. No task is launched before the one that precedes it on its stream. The
    tasks of a captured graph share their call's time evenly.
    """
    numbers = sorted(trace.runtime_calls)
    first_ns = min((call.start_ns for call in trace.runtime_calls.values()), default=0)
    latest_ns, on_stream = first_ns, dict[str, int]()
    counts, seen = Counter(task.correlation for task in tasks), Counter[int | None]()
    commands = []
    for task, step in zip(tasks, steps, strict=True):
        if call := trace.launch_of(task):
            seen[task.correlation] += 1
            called_ns = call.start_ns
            issued_ns = called_ns + call.duration_ns * seen[task.correlation] // counts[task.correlation]
        elif task.correlation:
            at = bisect_right(numbers, task.correlation)
            called_ns = issued_ns = trace.runtime_calls[numbers[at - 1]].start_ns if at else first_ns
        else:
            called_ns = issued_ns = latest_ns
        called_ns = on_stream[task.stream] = max(called_ns, on_stream.get(task.stream, called_ns))
        latest_ns = max(latest_ns, called_ns)
        commands.append(Command(task, task.stream, step, called_ns, max(called_ns, issued_ns), call))
    return sorted(commands, key=lambda command: command.called_ns)


class Streams:
    """Finds the tasks that each stream had been given by some time."""

    def __init__(self, commands: Sequence[Command]) -> None:
        self.tasks: dict[str, list[Command]] = {}
        for command in commands:
            if command.task:
                self.tasks.setdefault(command.stream, []).append(command)

    def count(self, stream: str, time_ns: int) -> int:
        return bisect_right(self.tasks.get(stream, ()), time_ns, key=lambda command: command.called_ns)

    def last(self, stream: str, time_ns: int) -> Command | None:
        return self.tasks[stream][count - 1] if (count := self.count(stream, time_ns)) else None

    def next(self, stream: str, time_ns: int) -> Command | None:
        tasks, count = self.tasks.get(stream, ()), self.count(stream, time_ns - 1)
        return tasks[count] if count < len(tasks) else None
