"""Works out what given streams settle before any event is chosen, and which events remain to choose from."""

from collections.abc import Iterator

from streamplan.heuristics.structure.events import reduced_events
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Schedule


class GivenStreams:
    """The streams of a schedule, renumbered from 0. An op's position on its stream counts from 1."""

    def __init__(self, problem: Problem, schedule: Schedule) -> None:
        self.problem, self.schedule = problem, schedule
        number = {stream: at for at, stream in enumerate(sorted(set(schedule.stream)))}
        self.stream, self.position = [number[stream] for stream in schedule.stream], [0] * problem.size
        self.ops: list[list[int]] = [[] for _ in number]
        for op in schedule.order:
            self.ops[self.stream[op]].append(op)
            self.position[op] = len(self.ops[self.stream[op]])
        self.data_events = reduced_events(problem.before, schedule.order, schedule.stream)
        """The transitive reduction of the edges between streams."""
        self.duration_ns = [modes[mode].duration_ns for modes, mode in zip(problem.modes, schedule.mode, strict=True)]
        self.min_clock = [[0] * len(number) for _ in schedule.stream]
        """[op][stream]: how many of that stream's ops must come before the op, or are the op."""
        self.max_clock = [[len(ops) for ops in self.ops] for _ in schedule.stream]
        """[op][stream]: how many can."""
        self.head_ns, self.tail_ns = [0] * problem.size, [0] * problem.size
        """The shortest time before an op starts, and after it ends."""
        self._follow_paths()

    def previous(self, op: int) -> int | None:
        return self.ops[self.stream[op]][self.position[op] - 2] if self.position[op] > 1 else None

    def must_precede(self, first: int, second: int) -> bool:
        return self.min_clock[second][self.stream[first]] >= self.position[first]

    def candidates(self, horizon_ns: int) -> Iterator[tuple[int, int]]:
        """Yield every event of every plan within the horizon. Any other is implied, deadlocks or comes too late."""
        yield from self.data_events
        hardware = self.problem.hardware
        room_ns = horizon_ns - hardware.stream_overhead_ns * (len(self.ops) - 1) - self.problem.hand_over_ns
        room_ns += self.problem.gap_ns  # The last gap is no part of the makespan.
        for op, (low, high) in enumerate(zip(self.min_clock, self.max_clock, strict=True)):
            latest_ns = room_ns - self.duration_ns[op] - self.tail_ns[op]
            for stream, ops in enumerate(self.ops):
                for record in ops[low[stream] : high[stream]]:
                    if self.head_ns[record] + self.duration_ns[record] > latest_ns:
                        break
                    yield record, op

    def _follow_paths(self) -> None:
        """Propagate the clocks' ranges, the heads and the tails along the edges and the streams."""
        arcs = []
        for op in self.schedule.order:
            self.min_clock[op][self.stream[op]] = self.max_clock[op][self.stream[op]] = self.position[op]
            earlier = [*self.problem.before[op], self.previous(op)]
            arcs += [(other, op) for other in earlier if other is not None]
        for first, second in arcs:
            self.min_clock[second] = list(map(max, self.min_clock[second], self.min_clock[first]))
            path_ns = self.head_ns[first] + self.duration_ns[first] + self._lag_ns(first, second)
            self.head_ns[second] = max(self.head_ns[second], path_ns)
        for first, second in reversed(arcs):
            high = list(self.max_clock[second])
            high[self.stream[second]] -= 1
            self.max_clock[first] = list(map(min, self.max_clock[first], high))
            path_ns = self.tail_ns[second] + self.duration_ns[second] + self._lag_ns(first, second)
            self.tail_ns[first] = max(self.tail_ns[first], path_ns)

    def _lag_ns(self, first: int, second: int) -> int:
        return self.problem.hand_over_ns if self.stream[first] != self.stream[second] else 0
