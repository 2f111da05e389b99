"""Computes lower bounds that hold for every order of the micro-batches."""

import math
from collections import Counter, defaultdict
from fractions import Fraction

from streamplan.models.errors import quote
from streamplan.models.execution import Execution
from streamplan.pipelines.micro_batches.list_scheduling import link_of


def _gate_work(one: Execution) -> dict[str, dict[int, Fraction]]:
    """List the time that each transfer takes of each shared channel."""
    work: dict[str, dict[int, Fraction]] = defaultdict(dict)
    for task, send in enumerate(one.sends.each, one.op_count):
        for gate in send.gates:
            work[one.sends.gates[gate].title][task] = Fraction(send.wire_ns * send.rate, one.sends.capacity[gate])
    return work


class MicroBatchBounds:
    """Bounds the makespan by each stream, link and pool: its least head, its work for all, and its least tail."""

    def __init__(self, one: Execution) -> None:
        placement, hardware = one.placement, one.placement.hardware
        waits = Counter(wait for _, wait in placement.events)
        held = [ns + waits[task] * hardware.event_wait_ns for task, ns in enumerate(one.duration_ns)]
        self._heads, self._tails = heads, tails = [0] * len(held), [0] * len(held)
        for task in one.order:
            paths = (heads[other] + held[other] + one.lag_ns(other, task) for other in one.before[task])
            heads[task] = max(paths, default=0)
        for task in reversed(one.order):
            paths = (tails[other] + held[other] + one.lag_ns(task, other) for other in one.after[task])
            tails[task] = max(paths, default=0)
        self._path_ns = max((head + own for head, own in zip(heads, held, strict=True)), default=0)
        self._overhead_ns = hardware.stream_overhead_ns * (max(placement.streams_on.values(), default=1) - 1)

        work: dict[str, dict[int, Fraction]] = defaultdict(dict)
        gaps = [hardware.kernel_gap_ns * bool(ns) for ns in one.duration_ns]
        self._last_gap_ns: Counter[str] = Counter()
        """By stream: the gap after its last op, which is in its work and may be in that op's tail too."""
        peaks: dict[tuple[int, str], Counter[int]] = defaultdict(Counter)
        for op, (device, stream) in enumerate(zip(placement.device_of, placement.stream_of, strict=True)):
            where = f"device {device}"
            lane = where if placement.streams_on[device] == 1 else f"stream {stream} of {where}"
            work[lane][op] = Fraction(held[op] + gaps[op])
            self._last_gap_ns[lane] = max(gaps[op], self._last_gap_ns[lane])
            for pool, wanted in placement.demand[op].items():
                share = Fraction(wanted, hardware.resources_on(device)[pool])
                work[f"pool {quote(pool)} of {where}"][op] = one.duration_ns[op] * share
                peaks[device, pool][stream] = max(wanted, peaks[device, pool][stream])
        for task in range(one.op_count, len(held)):
            if link := link_of(one, task):
                work[f"the link from device {link[0]} to {link[1]}"][task] = Fraction(held[task])
        work |= _gate_work(one)
        self._work = {name: (sum(own.values(), Fraction()), list(own)) for name, own in work.items()}
        self.busiest = max(self._work, key=lambda name: self._work[name][0], default="nothing")
        self.period_ns = self._work[self.busiest][0] if work else Fraction()
        crowded = any(own.total() > hardware.resources_on(at)[pool] for (at, pool), own in peaks.items())
        self.may_queue = crowded or one.sends.can_wait
        self.may_queue |= hardware.scaled_slowdown > 0 and max(placement.streams_on.values(), default=1) > 1
        """A device's streams could slow each other or overfill a pool, or transfers could wait for each other."""

    def makespan_ns(self, count: int) -> int:
        ends = (
            min(self._heads[task] for task in own)
            + math.ceil(count * ns - self._last_gap_ns[name])
            + min(self._tails[task] for task in own)
            for name, (ns, own) in self._work.items()
        )
        return max([self._path_ns, *ends]) + self._overhead_ns
