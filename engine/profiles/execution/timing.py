"""Finds the kernels and the durations of an execution trace's calls in the profiler's trace.

Older releases give the two files no common id, and they may be of different steps, so calls are paired by their order.
"""

import statistics
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from streamplan.profiles.device.kineto import DeviceTask, Trace, host_task, outermost
from streamplan.profiles.device.queueing import queued_runs
from streamplan.profiles.device.torch_trace import aligned, launched_by
from streamplan.profiles.device.typical import ProfileStep, TimedTask


class TimedCall(NamedTuple):
    """An outermost operator with its kernels, or one launch that no operator made, named after its first kernel."""

    name: str
    kernels: Sequence[TimedTask]
    queued_ns: int = 0

    @property
    def duration_ns(self) -> int:
        return sum(kernel.duration_ns for kernel in self.kernels)


def typical_calls(trace: Trace, wanted: Sequence[str], pools: Mapping[str, int]) -> tuple[list[TimedCall], ProfileStep]:
    """List the calls of the step that is most like `wanted`, each as its median run. The first step is warm-up."""
    steps = _steps(trace, set(wanted), pools)
    if len(steps) == 1 and [call.name for call in steps[0]] == [*wanted] * (len(steps[0]) // len(wanted)):
        steps = [steps[0][at : at + len(wanted)] for at in range(0, len(steps[0]), len(wanted))]
    usual = statistics.median_high(map(len, steps[1:] or steps or [[]]))
    steps = [step for step in steps[1:] or steps if 2 * len(step) > usual] or [[]]
    names = [tuple(call.name for call in step) for step in steps]
    best = max(dict.fromkeys(names), key=lambda seen: len(aligned(seen, wanted)))
    runs: list[list[TimedCall]] = [[] for _ in best]
    for step, seen in zip(steps, names, strict=True):
        for at, place in aligned(seen, best).items():
            runs[place].append(step[at])
    calls = [sorted(own, key=lambda call: call.duration_ns)[(len(own) - 1) // 2] for own in runs]
    kernels, queued_ns = [kernel for call in calls for kernel in call.kernels], sum(call.queued_ns for call in calls)
    return calls, ProfileStep(kernels, trace.source, trace.chip, len(steps), queued_ns=queued_ns)


def _steps(trace: Trace, operators: Collection[str], pools: Mapping[str, int]) -> list[list[TimedCall]]:
    calls = outermost(host_task(call) for call in trace.operators if call.name in operators)
    launched = launched_by(calls, trace) if trace.on_device else {at: [call] for at, call in enumerate(calls)}
    waits = {id(trace.tasks[at]): wait_ns for at, wait_ns in queued_runs(trace.tasks, pools).items()}

    def timed(name: str, tasks: Sequence[DeviceTask]) -> TimedCall:
        kernels = [TimedTask(task.kind, task.duration_ns - waits.get(id(task), 0)) for task in tasks]
        return TimedCall(name, kernels, sum(waits.get(id(task), 0) for task in tasks))

    found = [(c.start_ns, trace.step_of(c), timed(c.kind.name, launched.get(at, ()))) for at, c in enumerate(calls)]
    taken, strays = {id(task) for tasks in launched.values() for task in tasks}, defaultdict(list)
    for task in trace.tasks:
        if trace.on_device and id(task) not in taken and (launch := trace.launch_of(task)):
            strays[launch.start_ns, trace.step_of(task)].append(task)
        elif not trace.on_device and task.kind.name.startswith("aten::") and task.kind.name not in operators:
            strays[task.start_ns, trace.step_of(task)].append(task)
    found += [(start_ns, step, timed(tasks[0].kind.name, tasks)) for (start_ns, step), tasks in strays.items()]
    steps: dict[str, list[TimedCall]] = defaultdict(list)
    for _, step, call in sorted(found, key=lambda entry: entry[0]):
        steps[step].append(call)
    return [own for step, own in steps.items() if step or len(steps) == 1]


def with_least_collectives(calls: Sequence[TimedCall], ranks: Sequence[Sequence[TimedCall]]) -> list[TimedCall]:
    """Give each collective its least time over the ranks that ran the same ones. The rest is a wait for the slowest."""

    def collectives(own: Sequence[TimedCall]) -> dict[int, TimedCall]:
        return {at: call for at, call in enumerate(own) if any(kind.is_collective for kind, _ in call.kernels)}

    least = collectives(calls)
    for other in (list(collectives(own).values()) for own in ranks):
        if [call.name for call in other] == [call.name for call in least.values()]:
            pairs = zip(least.items(), other, strict=True)
            least = {at: min(call, its, key=lambda one: one.duration_ns) for (at, call), its in pairs}
    return [least.get(at, call) for at, call in enumerate(calls)]
