"""What a timetable gives when it is repeated: the steady period, the end of the last item, and latencies."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from streamplan.heuristics.periodic.loop import Loop, Timetable
from streamplan.heuristics.periodic.steady import SteadyState
from streamplan.heuristics.periodic.unrolling import Unrolling
from streamplan.models.execution import Execution
from streamplan.models.placement import Placement
from streamplan.models.simulator import replay

MAX_LATENCY_ARCS = 400_000


class Cadence:
    """The simulator runs just enough items to show the start, one middle round and the end."""

    def __init__(self, loop: Loop, timetable: Timetable) -> None:
        self.loop, self.timetable = loop, timetable
        shifts = [start // timetable.period for start in timetable.starts]
        reach = max(tie.distance + shifts[tie.target] - shifts[tie.source] for tie in loop.ties)
        spans = zip(timetable.starts, timetable.lengths, strict=True)
        wraps = any(start % timetable.period + length > timetable.period for start, length in spans)
        middle = max(shifts) + max(reach, 1 + wraps) + 1  # A rival's last turn began one round back, or two.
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
        """In ns, and whether it is sure that no item takes longer.

        Backlogs only grow, so from its arrival no item takes longer than the first and the last ones. From its first
        start one can, as that is held back too. Once the rounds have settled, an item's latency is convex in the number
        of laps, so that only the first and the last lap matter.
        """
        loop, more, deepest = self.loop, self._more_rounds, max(self._shifts)
        if loop.clock or not more:
            return self._outer_latency_ns, True
        course = self._steady.recurrence.follow(self._steady.history, more + deepest, MAX_LATENCY_ARCS)
        last, worst_ns = course.known - deepest, self._outer_latency_ns
        turns = np.r_[: min(last, course.followed + course.lap) + 1, max(0, last - course.lap) : last + 1]
        if len(turns):
            rows = {shift: course.at(turns + shift) for shift in set(self._shifts)}
            ends = np.array([rows[shift][:, node] for node, shift in enumerate(self._shifts)])
            starts = ends - np.array([[loop.duration_ns(node)] for node in range(len(loop.nodes))])
            by_item = loop.items, -1, len(turns)
            worst_ns = max(worst_ns, int((ends.reshape(by_item).max(1) - starts.reshape(by_item).min(1)).max()))
        return worst_ns, last == more

    def _unrolled(self, items: int) -> tuple[Unrolling, Execution]:
        short = Unrolling(self.loop, items)
        hardware = replace(self.loop.hardware, max_events=None)  # A loop uses its events again.
        return short, Execution(Placement(short.graph, hardware, short.plan(self.timetable)))

    def _latencies(self, short: Unrolling, finish_ns: Sequence[int], more: int) -> list[int]:
        loop, spans = self.loop, defaultdict[int, list[int]](list)
        for op, (node, _) in enumerate(short.places):
            if loop.nodes[node].stage is not loop.clock:
                spans[short.item(op)] += finish_ns[op] - loop.duration_ns(node), finish_ns[op]
        arrival_ns = loop.duration_ns(len(loop.nodes) - 1) if loop.clock else None
        return [
            max(times) - ((item + more) * arrival_ns if arrival_ns else min(times)) for item, times in spans.items()
        ]
