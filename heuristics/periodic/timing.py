"""Times a repeated timetable: its steady period, the end of the last item, and the items' latencies."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from streamplan.heuristics.periodic.loop import Loop, Timetable
from streamplan.heuristics.periodic.steady import SteadyState
from streamplan.heuristics.periodic.unrolling import UnrolledLoop
from streamplan.models.execution import Execution
from streamplan.models.placement import Placement
from streamplan.models.simulator import replay

MAX_LATENCY_ARCS = 400_000


class PeriodicTiming:
    """The period, makespan and latencies of a loop under one timetable.

    The simulator runs just enough items to show the start, one middle round and the end. The rest is extrapolated.
    """

    def __init__(self, loop: Loop, timetable: Timetable) -> None:
        self.loop, self.timetable = loop, timetable
        shifts = [start // timetable.period for start in timetable.starts]
        reach = max(edge.distance + shifts[edge.target] - shifts[edge.source] for edge in loop.edges)
        spans = zip(timetable.starts, timetable.lengths, strict=True)
        wraps = any(start % timetable.period + length > timetable.period for start, length in spans)
        middle = max(shifts) + max(reach, 1 + wraps) + 1  # A competing node's last turn began one round back, or two.
        items, least = loop.pipeline.iterations, (middle + max(shifts) + 3) * loop.items
        self.simulated_items = least + (items - least) % loop.items
        short, execution = self._unrolled(self.simulated_items)
        timeline = replay(execution)
        steady = SteadyState(execution, timeline, [(node, turn + shifts[node]) for node, turn in short.places], middle)
        self.cycle = steady.recurrence.longest_cycle
        self.period_ns = self.cycle.period_ns / loop.items
        if items <= self.simulated_items:
            self.simulated_items = items
            short, execution = self._unrolled(items)
            timeline = replay(execution)
        finish_ns, more = timeline.finish_ns, items - self.simulated_items
        latencies = self._latencies(short, finish_ns, 0)[: middle * loop.items if more else None]
        if more:
            finish_ns = steady.finish_ns(more // loop.items)
            latencies += self._latencies(short, finish_ns, more)[(middle + 1) * loop.items :]
        self.makespan_ns = timeline.makespan_ns - max(timeline.finish_ns) + max(finish_ns)
        self.first_latency_ns = latencies[0]
        self._outer_latency_ns, self._steady, self._shifts = max(latencies), steady, shifts
        self._more_rounds = more // loop.items

    @cached_property
    def worst_latency(self) -> tuple[int, bool]:
        """The longest latency of an item in ns, and whether it is sure that none takes longer.

        Backlogs only grow, so from its arrival no item takes longer than the first and the last ones. From its first
        start one can, as that is held back too. Once the regime is periodic, an item's latency is convex in the number
        of repeats, so that only the first and the last repeat matter.
        """
        loop, more, deepest = self.loop, self._more_rounds, max(self._shifts)
        if loop.clock or not more:
            return self._outer_latency_ns, True
        transient = self._steady.recurrence.follow(self._steady.history, more + deepest, MAX_LATENCY_ARCS)
        last, worst_ns = transient.known - deepest, self._outer_latency_ns
        turns = np.r_[
            : min(last, transient.followed + transient.cyclicity) + 1, max(0, last - transient.cyclicity) : last + 1
        ]
        if len(turns):
            rows = {shift: transient.at(turns + shift) for shift in set(self._shifts)}
            ends = np.array([rows[shift][:, node] for node, shift in enumerate(self._shifts)])
            starts = ends - np.array([[loop.kernel_ns(node)] for node in range(len(loop.nodes))])
            by_item = loop.items, -1, len(turns)
            worst_ns = max(worst_ns, int((ends.reshape(by_item).max(1) - starts.reshape(by_item).min(1)).max()))
        return worst_ns, last == more

    def _unrolled(self, items: int) -> tuple[UnrolledLoop, Execution]:
        short = UnrolledLoop(self.loop, items)
        hardware = replace(self.loop.hardware, max_events=None)  # A loop uses its events again.
        return short, Execution(Placement(short.graph, hardware, short.plan(self.timetable)))

    def _latencies(self, short: UnrolledLoop, finish_ns: Sequence[int], more: int) -> list[int]:
        loop, spans = self.loop, defaultdict[int, list[int]](list)
        for op, (node, _) in enumerate(short.places):
            if loop.nodes[node].stage is not loop.clock:
                spans[short.item(op)] += finish_ns[op] - loop.kernel_ns(node), finish_ns[op]
        arrival_ns = loop.duration_ns(len(loop.nodes) - 1) if loop.clock else None
        return [
            max(times) - ((item + more) * arrival_ns if arrival_ns else min(times)) for item, times in spans.items()
        ]
