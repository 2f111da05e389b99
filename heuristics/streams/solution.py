"""A solution of the stream planners: a genome and its decoded schedule. It is the Python side of the decoder."""

from collections.abc import Sequence

import numpy as np

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.kernels.arrays import AUTO, LOOK_BACK, Genome, Ints, new_state, tables_of
from streamplan.heuristics.kernels.decoder import decode, encode, slowdown_ns
from streamplan.heuristics.structure.problem import NO_LABEL, Problem
from streamplan.heuristics.structure.schedule import Schedule

STEPS_PER_WORK = 40_000
"""The kernels' steps in one unit of a budget's work."""

MAX_STREAMS, MAX_CELLS = 64, 250_000
"""The decoder's time and memory grow as ops times streams. Only labels take it past both of these."""

Numbers = Sequence[int] | Ints


def usable_streams(problem: Problem, cap: int) -> int:
    """The cap, lowered to what the decoder can afford and raised to what the labels need."""
    return max(1, problem.label_count, min(cap, problem.size, max(MAX_STREAMS, MAX_CELLS // max(1, problem.size))))


def stream_numbers(problem: Problem, schedule: Schedule, streams: int, dissolve: int | None = None) -> Ints:
    """Each op's stream as the kernels number them, labels first; -1 for `dissolve` and for those beyond `streams`."""
    number = {schedule.stream[op]: label for op, label in enumerate(problem.labels) if label != NO_LABEL}
    others = sorted(set(schedule.stream) - number.keys() - {dissolve})
    number.update(zip(others, range(problem.label_count, streams), strict=False))
    return np.array([number.get(stream, -1) for stream in schedule.stream], np.int64)


class StreamSolution:
    """A genome and its decoded schedule.

    Whatever the genes, the schedule orders every edge, honours labels and keeps the promised capacity. Of the user's
    constraints it can break only deadlines and `different_streams`, which its score then shows.
    """

    def __init__(self, problem: Problem, cap: int, budget: Budget) -> None:
        self.problem, self.budget, self.tables = problem, budget, tables_of(problem)
        self.streams = usable_streams(problem, cap)
        self.state = new_state(self.tables, self.streams)
        order, position, leader, mode = (np.zeros(problem.size, np.int64) for _ in range(4))
        self.genome = Genome(order, position, leader, mode, np.zeros(1, np.int64), np.array([LOOK_BACK], np.int64))

    def set(
        self,
        order: Numbers,
        mode: Numbers,
        leader: Numbers | int = AUTO,
        wait_price_ns: int = 0,
        look_back: int = LOOK_BACK,
    ) -> None:
        """Take these genes and decode them."""
        self.take(order, mode, leader, wait_price_ns, look_back)
        self.decode()

    def take(
        self, order: Numbers, mode: Numbers, leader: Numbers | int, wait_price_ns: int, look_back: int = LOOK_BACK
    ) -> None:
        """Take these genes without decoding them."""
        self._set_order(order)
        self.genome.mode[:], self.genome.leader[:] = mode, leader
        self.genome.wait_price[0], self.genome.look_back[0] = wait_price_ns, look_back

    def adopt(self, schedule: Schedule, dissolve: int | None = None, surcharge_ns: int = 0) -> None:
        """Take a schedule's order, modes and streams. Ops of the stream `dissolve`, or beyond the cap, go anywhere."""
        self._set_order(schedule.order)
        self.genome.mode[:], self.genome.leader[:] = schedule.mode, AUTO
        self.genome.wait_price[0] = self.problem.hand_over_ns // 4 + surcharge_ns
        self.genome.look_back[0] = LOOK_BACK
        self._encode(stream_numbers(self.problem, schedule, self.streams, dissolve))

    def decode(self, begin: int = 0, end: int | None = None) -> None:
        """Place the ops at these positions of the order; by default, all."""
        self.spend(decode(self.tables, self.genome, self.state, begin, self.problem.size if end is None else end))

    def tidy(self) -> None:
        """Sort the order by start time and keep the streams, so that ops near in the order are near in time."""
        order = self.genome.order
        self._set_order(order[np.argsort(self.state.start[order], kind="stable")])
        self._encode(self.state.stream[:-1].copy())

    def spend(self, steps: int) -> None:
        self.budget.spend((steps + 1000) / STEPS_PER_WORK)  # a call from Python costs about that many steps

    @property
    def score(self) -> tuple[int, int, int, int]:
        """(events over `max_events` plus any breach of constraints, makespan, streams, events). Lower is better."""
        tails = self.state.tail
        used, events = int((tails >= 0).sum()), int(self.state.wait_count.sum())
        ends = np.maximum(self.state.start[tails], self.state.finish[tails] - self.tables.spared_gap)
        makespan_ns = int(ends.max()) + self.tables.overhead * max(0, used - 1)
        makespan_ns += self.tables.slowdown and slowdown_ns(self.tables, self.state)
        breach_ns = int(self.state.breach.sum()) if self.tables.constrained else 0
        return max(0, events - self.tables.max_events) + breach_ns, makespan_ns, used, events

    def genes(self) -> tuple[Ints, Ints, Ints, int, int]:
        """A copy of the genes, as arguments for `set`."""
        order, _, leader, mode, wait_price, look_back = self.genome
        return order.copy(), mode.copy(), leader.copy(), int(wait_price[0]), int(look_back[0])

    def schedule(self) -> Schedule:
        state, order = self.state, self.genome.order
        rows, columns = np.nonzero(np.arange(self.streams) < state.wait_count[order, None])
        events = zip(state.waits[order[rows], columns].tolist(), order[rows].tolist(), strict=True)
        return Schedule(order.tolist(), state.stream[:-1].tolist(), self.genome.mode.tolist(), list(events))

    def _set_order(self, order: Numbers) -> None:
        self.genome.order[:] = order
        position, awaited = self.genome.position, self.tables.awaited
        position[self.genome.order] = np.arange(self.problem.size)
        if self.problem.host_waits and ((awaited >= 0) & (position[awaited] > position)).any():
            self._set_order(self.problem.launchable(self.genome.order.tolist()))

    def _encode(self, wanted: Ints) -> None:
        self.spend(encode(self.tables, self.genome, self.state, wanted))
