"""The merge loop of GE's three strategies: it visits the paths level by level, and puts each whole on one stream.

Source: hicann/ge, compiler/graph/build/dag/dag_stream_merger.cc.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from streamplan.heuristics.baselines.ge_units import Unit, place_instant_ops, units_of
from streamplan.heuristics.baselines.labels import open_streams
from streamplan.heuristics.structure.events import with_data_events
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Schedule

MAX_STREAMS = 64
WINDOW_LEVELS = 6
LIGHTEST = 3
CUT_COST, CONFLICT_COST, OPENING_COST = 3, 4, 2


class StreamMerger:
    """Assigns units to streams, and keeps each stream's load. The number `opened` stands for a new, empty stream."""

    def __init__(self, problem: Problem, cap: int, weight: Sequence[int]) -> None:
        self.problem, self.weight, self.units = problem, weight, units_of(problem)
        self.streams = open_streams(problem, cap)[:MAX_STREAMS]
        self.opened = 0
        self.total = [0]
        self._depth = max((unit.levels[-1] for unit in self.units), default=0) + 1
        self.by_level = [[0] * self._depth]
        self._stream_of: dict[int, int] = {}

    def window_loads(self, unit: Unit) -> list[int]:
        """Each stream's weight in the unit's window."""
        first = unit.levels[0]
        return [sum(loads[first : first + WINDOW_LEVELS]) for loads in self.by_level]

    def in_window(self, unit: Unit) -> list[tuple[int, int]]:
        """(level, weight) of the unit's ops in its window."""
        steps = zip(unit.levels[:WINDOW_LEVELS], unit.ops, strict=False)
        return [(level, self.weight[op]) for level, op in steps if level < unit.levels[0] + WINDOW_LEVELS]

    def conflicts(self, unit: Unit) -> list[int]:
        own = self.in_window(unit)
        return [sum([weight * loads[level] for level, weight in own]) for loads in self.by_level]

    def shared_edges(self, unit: Unit) -> Counter[int]:
        """For each stream, the edges between the unit and those placed there."""
        shared: Counter[int] = Counter()
        for other, edges in unit.links.items():
            if other in self._stream_of:
                shared[self._stream_of[other]] += edges
        return shared

    def shortlist(self, streams: Iterable[int], most: int) -> list[int]:
        """Keep the first `most` distinct candidates. A new stream comes last, so it can fall off the end."""
        new = [self.opened] if self.opened < len(self.streams) else []
        return list(dict.fromkeys([*streams, *new]))[:most]

    def balancing_shortlist(self, shared: Counter[int], loads: Sequence[int], most: int) -> list[int]:
        """List the streams that share most edges with a unit, and then those with the least load in its window."""
        neighbours = sorted(shared, key=lambda stream: (-shared[stream], self.total[stream], stream))
        lightest = sorted(range(self.opened), key=lambda stream: (loads[stream], self.total[stream]))[:LIGHTEST]
        return self.shortlist(neighbours + lightest, most)

    def run(self, choose: Callable[["StreamMerger", Unit], int], size: Callable[[Unit], tuple[int, ...]]) -> Schedule:
        """Put each unit on the stream that `choose` picks, level by level.

        Of the units that start on one level, larger ones go first, then those with more edges to others.
        """
        stream = list(self.problem.labels)
        for unit in sorted(self.units, key=lambda u: (u.levels[0], [-part for part in size(u)], -u.links.total())):
            chosen = self._stream_of[unit.number] = choose(self, unit)
            if chosen == self.opened:
                self.opened += 1
                self.total.append(0)
                self.by_level.append([0] * self._depth)
            for op, level in zip(unit.ops, unit.levels, strict=True):
                stream[op] = self.streams[chosen]
                self.total[chosen] += self.weight[op]
                self.by_level[chosen][level] += self.weight[op]
        place_instant_ops(self.problem, stream, self.streams[0])
        return with_data_events(self.problem, range(len(stream)), stream)
