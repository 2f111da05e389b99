"""Computes the time, memory and traffic that a plan asks of each device."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from itertools import accumulate, pairwise

from streamplan.models.execution import Execution
from streamplan.models.op import Op, resident_bytes
from streamplan.models.result import DeviceUse
from streamplan.models.simulator import Timeline
from streamplan.models.values import show_bytes

OVER_MEMORY = "over-memory"
"""The status of a plan that runs in the simulator, and whose activations do not fit."""


def usage(execution: Execution, timeline: Timeline, period_ns: int | None = None) -> tuple[DeviceUse, ...]:
    """The figures of each device. With a period, a new pass begins that often, and the passes in flight add up."""
    placement = execution.placement
    ops: dict[int, list[Op]] = defaultdict(list)
    busy: Counter[int] = Counter()
    for op, device, duration_ns in zip(placement.graph.ops, placement.device_of, placement.duration_ns, strict=True):
        ops[device].append(op)
        busy[device] += duration_ns
    sent: Counter[int] = Counter()
    for transfer, size in zip(placement.plan.transfers, execution.transfer_bytes, strict=True):
        sent[transfer.source] += size
    peaks = {device: _peak(steps, period_ns) for device, steps in activations(execution, timeline).items()}
    return tuple(
        DeviceUse(at, busy[at], resident_bytes(ops[at]), peaks.get(at, 0), sent[at], placement.hardware.memory_on(at))
        for at in sorted(ops)
    )


def _peak(steps: Sequence[tuple[int, int]], period_ns: int | None) -> int:
    """The highest level, or the highest sum of copies of the levels that begin a period apart."""
    if not period_ns:
        return max(size for _, size in steps)
    changes: Counter[int] = Counter()
    for (begin_ns, size), (end_ns, _) in pairwise(steps):
        changes[0] += size * (end_ns // period_ns - begin_ns // period_ns)
        changes[begin_ns % period_ns] += size
        changes[end_ns % period_ns] -= size
    return max((size for _, size in levels(changes)), default=0)


def overflow(uses: Sequence[DeviceUse]) -> str | None:
    """Describe the device that live activations take furthest past its memory, if any."""
    use = max(uses, key=lambda use: use.excess_bytes, default=None)
    if use is None or not use.excess_bytes:
        return None
    return (
        f"device {use.device} peaks at {show_bytes(use.peak_bytes)} with its live activations, "
        f"{show_bytes(use.excess_bytes)} over its memory"
    )


def levels(changes: Mapping[int, int]) -> list[tuple[int, int]]:
    """Accumulate the changes at each time into (time, the level from then on)."""
    times = sorted(changes)
    return list(zip(times, accumulate(changes[time] for time in times), strict=True))


def activations(execution: Execution, timeline: Timeline) -> dict[int, list[tuple[int, int]]]:
    """The `levels` of live bytes on each device that has any.

    A payload lives on a device from the start of what writes it there to the end of the last that reads it there.
    """
    placement, start, finish = execution.placement, timeline.start_ns, timeline.finish_ns
    index, device_of = placement.graph.index, placement.device_of
    carrier = {
        (index[first], index[second]): task
        for task, transfer in enumerate(placement.plan.transfers, execution.op_count)
        for first, second in transfer.edges
    }
    lives: dict[tuple[Hashable, int], tuple[int, int, int]] = {}
    for source, target, payload, size in placement.dependencies:
        if size:
            via = carrier.get((source, target))
            stays = [(source, source, target)] if via is None else [(source, source, via), (target, via, target)]
            for where, writer, reader in stays:
                key = payload, device_of[where]
                born, dies, _ = lives.get(key, (start[writer], 0, 0))
                lives[key] = min(born, start[writer]), max(dies, finish[reader]), size
    changes: dict[int, Counter[int]] = defaultdict(Counter)
    for (_, device), (born, dies, size) in lives.items():
        changes[device][born] += size
        changes[device][dies] -= size
    return {device: levels(change) for device, change in changes.items()}
