"""Slides the compiled search for few events along a schedule."""

from collections.abc import Sequence

import numpy as np

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.kernels.arrays import Ints, tables_of, zeros
from streamplan.heuristics.kernels.moves import new_rng
from streamplan.heuristics.streams.simplify.kernels.annealer import Settings, Window, anneal_window
from streamplan.heuristics.streams.simplify.kernels.state import SETTLED, Genes, new_run, ops_of
from streamplan.heuristics.streams.simplify.timer import Timer
from streamplan.heuristics.streams.solution import stream_numbers
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Schedule

STRIDE, MOVABLE, WINDOW = 16, 36, 48
"""In positions: how many are settled at a time, where moves begin, and where the horizon lies."""
WHOLE = 64
"""So many ops at the end, or in all, are one window."""
LOOK_AHEAD = 64
"""Edges from settled ops are priced if they end within so many positions beyond the horizon."""
STEPS_PER_WORK = 14_000
WORK_PER_WINDOW = 0.15
"""What Python takes to set one up."""
MAX_MOVES = 50_000
"""In one window, so that a call ends soon."""
HOT, SOFTNESS, PACE_WEIGHT, LIMIT_PRICE = 0.3, 1.0, 0.05, 0.02
"""The temperature and a core limit's price are shares of an event's price, and the softness of the median duration."""
MAX_STREAMS = 63


def can_search(problem: Problem, streams: int) -> bool:
    """Whether the compiled search knows the problem's rules."""
    is_plain = problem.order == "free" and problem.capacity != "strict" and not problem.shared_pools
    return is_plain and streams <= MAX_STREAMS and len(tables_of(problem).guard) == 1


class Passes:
    def __init__(self, problem: Problem, streams: int, seed: int) -> None:
        self.problem, self.streams, self.ops, size = problem, streams, ops_of(problem), problem.size
        self.run = new_run(size, streams)
        self.genes = Genes._make([*(zeros(size) for _ in range(5)), zeros(streams)])
        by_position, by_stream = (zeros(size, 5), zeros(size, 5), zeros(2, streams)), (zeros(streams), zeros(streams))
        self.window = Window(new_rng(seed), *by_position, zeros(streams), zeros(0, 3), *by_stream)
        self._pace = STEPS_PER_WORK / 1.3
        """The moves that a unit of the budget holds, times the ops of their window."""

    def improved(self, schedule: Schedule, event_price_ns: float, budget: Budget) -> Schedule:
        """Make one pass, with as many moves as the budget allows."""
        problem, genes, run, size = self.problem, self.genes, self.run, self.problem.size
        self._adopt(schedule)
        order, old = genes.order.tolist(), genes.stream.tolist()
        rest, following = self._longest_paths(schedule, order) if size > WHOLE else ([], [])
        upcoming = {old[op]: op for op in reversed(order)}
        first, entered = 0, 0
        while first < size:
            is_last = size - first <= WHOLE
            settled, last, horizon = (size if is_last else first + step for step in (STRIDE, MOVABLE, WINDOW))
            entering = genes.order[entered:horizon]
            genes.stream[entering] = genes.carrier[genes.stream[entering]]
            self.window.rest[:], crossing = 0, zeros(0, 3)
            if not is_last:
                upcoming.update((old[op], following[op]) for op in order[entered:horizon])
                self.window.rest[list(upcoming)] = [rest[op] for op in upcoming.values()]
                crossing = self._crossing(order, old, rest, first, horizon)
            left = budget.left
            moves = min(MAX_MOVES, int(left * (settled - first) / (size - first) * self._pace / (horizon - first)))
            prices = HOT * event_price_ns, float(event_price_ns), LIMIT_PRICE * event_price_ns
            settings = Settings(moves, *prices, SOFTNESS * problem.typical_ns, PACE_WEIGHT)
            window = self.window._replace(crossing=crossing)
            steps = anneal_window(self.ops, genes, run, window, settings, first, last, horizon)
            budget.spend(steps / STEPS_PER_WORK)
            if moves and (spent := left - budget.left) > 0:
                self._pace = 0.7 * self._pace + 0.3 * (moves + 2) * (horizon - first) / spent
            budget.spend(WORK_PER_WINDOW)
            started = genes.order[first:horizon] = run.started[first:horizon]
            genes.position[started] = np.arange(first, horizon)
            for op in run.started[first:settled].tolist():
                run.streams[SETTLED, genes.stream[op]] = op
            first, entered = settled, horizon
        return self._schedule()

    def _adopt(self, schedule: Schedule) -> None:
        problem, genes, timer = self.problem, self.genes, Timer(self.problem, schedule)
        timer.run()
        order = timer.state.order
        genes.order[:] = problem.launchable(order[np.argsort(timer.state.start[order], kind="stable")].tolist())
        genes.position[genes.order] = np.arange(problem.size)
        genes.stream[:], genes.mode[:] = stream_numbers(problem, schedule, self.streams), schedule.mode
        genes.hold[:], genes.carrier[:], self.run.streams[SETTLED] = -1, np.arange(self.streams), -1
        for record, wait in schedule.events:
            if record not in problem.before[wait]:
                genes.hold[wait] = record

    def _longest_paths(self, schedule: Schedule, order: Sequence[int]) -> tuple[list[int], list[int]]:
        """For each op, the longest path from its start to the end, and the next op on its stream."""
        problem, hardware = self.problem, self.problem.hardware
        records: dict[int, list[int]] = {}
        for record, wait in schedule.events:
            records.setdefault(wait, []).append(record)
        rest, following, last = [0] * (problem.size + 1), [-1] * problem.size, dict[int, int]()
        for op in reversed(order):
            later = following[op] = last.get(schedule.stream[op], -1)
            onward = rest[later] + hardware.event_wait_ns * len(records.get(later, ()))
            rest[op] = max(rest[op], onward) + problem.modes[op][schedule.mode[op]].duration_ns
            last[schedule.stream[op]] = op
            for record in records.get(op, ()):
                through = rest[op] + hardware.event_latency_ns + hardware.event_wait_ns * len(records[op])
                rest[record] = max(rest[record], through)
        return rest, following

    def _crossing(
        self, order: Sequence[int], old: Sequence[int], rest: Sequence[int], first: int, horizon: int
    ) -> Ints:
        """The edges over the horizon: one to each stream from each op of the window, and from each settled stream."""
        problem, genes = self.problem, self.genes
        position, stream = genes.position.data, genes.stream.data
        paths: dict[tuple[int, int], int] = {}
        for op in genes.order[first:horizon].tolist():
            for later in problem.after[op]:
                if position[later] >= horizon:
                    paths[op, old[later]] = max(rest[later], paths.get((op, old[later]), 0))
        latest: dict[tuple[int, int], tuple[int, int]] = {}
        for later in order[horizon : horizon + LOOK_AHEAD]:
            for op in problem.before[later]:
                if position[op] < first:
                    found = position[op], rest[later]
                    latest[stream[op], old[later]] = max(found, latest.get((stream[op], old[later]), found))
        edges = [(op, to, path) for (op, to), path in paths.items()]
        edges += [(genes.order[at], to, path) for (_, to), (at, path) in latest.items()]
        return np.array(edges, np.int64).reshape(-1, 3)

    def _schedule(self) -> Schedule:
        run, order = self.run, self.genes.order
        rows, columns = np.nonzero(np.arange(self.streams) < run.wait_count[order, None])
        events = zip(run.waits[order[rows], columns].tolist(), order[rows].tolist(), strict=True)
        mode = run.row[:-1] - self.ops.mode_at[:-1]
        return Schedule(order.tolist(), self.genes.stream.tolist(), mode.tolist(), list(events))
