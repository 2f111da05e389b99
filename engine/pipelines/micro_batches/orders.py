"""Proposes orders for the micro-batches on a plan's streams and links: in turn, 1F1B, GPipe and list schedules.

Each is one total order of all copies that keeps the plan's own order within a micro-batch, so none can deadlock.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from streamplan.analysis.playback import merged
from streamplan.models.execution import Execution
from streamplan.models.simulator import Timeline
from streamplan.pipelines.micro_batches.list_scheduling import link_of, list_scheduled

SLACK = 1, 1.1, 1.5, 2
"""Periods to try, over the least. A longer one keeps fewer micro-batches in flight."""


class MicroBatchOrder(NamedTuple):
    """An order in rounds: task t of micro-batch m is in round m + shifts[t], and a round follows `tasks`."""

    name: str
    tasks: Sequence[int]
    shifts: Sequence[int]
    listed: Sequence[tuple[int, int]] = ()
    """If it has no rounds: its `copies`, for the one count that it was made for."""

    def copies(self, count: int) -> list[tuple[int, int]]:
        """List the pairs (task, micro-batch), first to last."""
        if self.listed:
            return list(self.listed)
        pairs = [(task, batch) for task in self.tasks for batch in range(count)]
        return sorted(pairs, key=lambda pair: pair[1] + self.shifts[pair[0]])


class Visits:
    """Groups a plan's tasks into visits, and orders those.

    A visit is a transfer, or what a device does with no more input: its ops that are equally many transfers deep.
    """

    def __init__(self, execution: Execution, timeline: Timeline) -> None:
        self._execution = execution
        placement, ops = execution.placement, execution.op_count
        self._level = level = [0] * len(execution.before)
        for task in execution.order:
            level[task] = max((level[other] + (other < ops <= task) for other in execution.before[task]), default=0)
        visits: dict[tuple[Hashable, int], list[int]] = defaultdict(list)
        for task in sorted(execution.order, key=lambda task: (level[task], task < ops)):
            place: Hashable = placement.device_of[task] if task < ops else link_of(execution, task)
            visits[place, level[task] if task < ops else task].append(task)
        self._visits = [
            (place, tasks, covered_ns((timeline.start_ns[task], timeline.finish_ns[task]) for task in tasks))
            for (place, _), tasks in visits.items()
        ]
        self._load: Counter[Hashable] = Counter()
        arrivals = set()
        for place, tasks, length_ns in self._visits:
            if place is not None:  # A link that is not exclusive holds any number of transfers.
                self._load[place] += length_ns
                arrivals.add((place, level[tasks[0]]))
        self._returns = len(arrivals) > len(self._load)

    def repeating(self) -> list[MicroBatchOrder]:
        """List the periodic orders, the shortest period first.

        Where no device or link is visited twice, there is nothing to interleave.
        """
        in_turn = MicroBatchOrder("in turn", self._execution.order, [0] * len(self._level))
        least_ns = max(self._load.values(), default=0)
        if not self._returns or not least_ns:
            return [in_turn]
        return [*(self._interleaved(max(least_ns, int(least_ns * slack))) for slack in SLACK), in_turn]

    def orders(self, count: int) -> Iterator[MicroBatchOrder]:
        """Yield all orders that are worth trying.

        `by visit` is GPipe: all micro-batches make a visit before any makes the next.
        """
        repeating = self.repeating()
        yield from repeating if count > 1 else repeating[-1:]
        if count > 1 and self._returns:
            in_turn = repeating[-1]
            for name, oldest_first in (("oldest first", True), ("longest first", False)):
                yield in_turn._replace(name=name, listed=list_scheduled(self._execution, count, oldest_first))
            yield MicroBatchOrder("by visit", in_turn.tasks, [at * count for at in self._level])

    def _interleaved(self, period_ns: int) -> MicroBatchOrder:
        """Build a periodic timetable, which for a forward and a backward visit is 1F1B.

        A place's visits lie one after another round the period. One that is not ready for its turn uses up the place's
        spare time, or else takes that turn in a later period. So any period that holds the loads is reached.
        """
        spare = Counter({place: period_ns - load_ns for place, load_ns in self._load.items()})
        turn: dict[Hashable, int] = {}
        ends: dict[int, int] = {}
        shifts, keys = [0] * len(self._level), {}
        for place, tasks, length_ns in self._visits:
            start = max((ends.get(other, 0) for task in tasks for other in self._execution.before[task]), default=0)
            late = 0 if place is None else (start - turn.get(place, start)) % period_ns
            if late <= spare[place]:
                spare[place] -= late
            else:
                start += period_ns - late
            turn[place] = start + length_ns
            for task in tasks:
                ends[task], shifts[task] = turn[place], start // period_ns
                keys[task] = start % period_ns, length_ns > 0
        return MicroBatchOrder("interleaved", sorted(keys, key=keys.__getitem__), shifts)


def covered_ns(spans: Iterable[tuple[int, int]]) -> int:
    return sum(finish - start for start, finish in merged(spans))
