"""The variables of the MILP models for one device. The constraints call them `v`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from streamplan.heuristics.structure.problem import NO_OP, Problem
from streamplan.solvers.milp.backend.model import MilpModel, Term, is_constant, total
from streamplan.solvers.milp.backend.scale import Scale
from streamplan.solvers.shared.indexed import Indexed, name_of
from streamplan.solvers.shared.order import Pair, PartialOrder
from streamplan.solvers.shared.symmetry import stream_choices


class StreamVariables:
    """They describe the plans within `horizon_ns` that extend the order `given`, and choose from `streams` and `modes`.

    A variable with only one possible value is that constant.
    """

    def __init__(
        self,
        problem: Problem,
        horizon_ns: int,
        given: PartialOrder,
        streams: Sequence[Sequence[int]],
        modes: Sequence[Iterable[int]],
    ) -> None:
        self.problem, self.given, self.ops, hardware = problem, given, range(problem.size), problem.hardware
        self.model = model = MilpModel()
        costs_ns = [hardware.event_latency_ns, hardware.event_wait_ns, hardware.stream_overhead_ns]
        costs_ns += [problem.gap_ns, *(abs(lag_ns) for _, lag_ns in problem.launches)]
        self.scale = scale = Scale(
            [*costs_ns, *(mode.duration_ns for row in problem.modes for mode in row)], horizon_ns
        )
        self.horizon, self.gap = scale.limit(horizon_ns), scale(problem.gap_ns)
        self.streams = sorted({stream for own in streams for stream in own})
        self.earliest_start = [scale(head_ns) for head_ns in problem.heads_ns]
        self.latest_end = [self.horizon + self.gap - scale(tail_ns) for tail_ns in problem.tails_ns]
        """Both are by the longest paths to and from an op. They keep each big-M small."""

        self.on_stream: list[dict[int, Term]] = []
        """[op][stream]"""
        self.in_mode: list[dict[int, Term]] = []
        """[op][mode]"""
        for op in self.ops:
            self.on_stream.append(model.one_of(name_of("on_stream", op), streams[op]))
            self.in_mode.append(model.one_of(name_of("in_mode", op), modes[op]))
        self.start = [
            model.real(name_of("start", op), earliest, max(earliest, self.latest_end[op]))
            for op, earliest in enumerate(self.earliest_start)
        ]
        self.end = [
            self.start[op] + total(scale(problem.modes[op][mode].duration_ns) * chosen for mode, chosen in row.items())
            for op, row in enumerate(self.in_mode)
        ]
        """[op]: when its kernel and the gap after it are over."""
        self.freed = [
            self.end[op] - self.gap * total(chosen for at, chosen in row.items() if problem.modes[op][at].duration_ns)
            for op, row in enumerate(self.in_mode)
        ]
        """[op]: when its kernel ends, and frees its cores."""
        self.launched: list[Term] = [
            scale(lag_ns) + (0 if awaited == NO_OP else self.end[awaited]) for awaited, lag_ns in problem.launches
        ] or [0] * problem.size
        certain = {own[0] for own in streams if len(own) == 1}
        self.is_used = {own: 1 if own in certain else model.binary(name_of("is_used", own)) for own in self.streams}
        """[stream]"""
        self.stream_count = total(self.is_used.values())
        self.makespan = (model.integer if scale.is_integral else model.real)("makespan", 0, self.horizon)
        self.same_stream = Indexed("same_stream", self._new_same_stream)
        """[lower op, higher op]. `together` takes them in any order."""
        self.ends_before: Indexed[Pair, Term] = model.binaries("ends_before")
        """[first, second]: the first's kernel ends before the second starts, whether or not the plan orders them."""
        self.fresh_units = Indexed("fresh_units", self._new_fresh_units)
        """[pool, op]: the units that the op is the first to hold."""
        self.passed_units = Indexed("passed_units", self._new_passed_units)
        """[pool, first, second]: the units that one op passes on to another."""

        # Only the exact model has the rest.
        self.ordered: Indexed[Pair, Term] = model.binaries("ordered")
        """[first, second]: the plan orders them so. It has the pairs of which the first may release the second."""
        self.ordered.update(dict.fromkeys(given.covers, 1))
        self.through: dict[Pair, list[Term]] = defaultdict(list)
        """[first, second]: for each op that may lie between them, whether it does."""
        self.event = Indexed("event", self._new_event)
        """[record, wait]: the second op waits for the first."""
        self.released_by = Indexed("released_by", self._new_released_by)
        """[op][other]: the other's arrival releases the op. The op itself stands for its launch."""
        self.runs_at_ready: Indexed[Pair, Term] = model.binaries("runs_at_ready")
        """[other, op]: the other is running at the instant when the op is ready."""
        self.is_short: Indexed[Pair, Term] = model.binaries("is_short")
        """[op, pool]: at that instant the pool has too few free units for the op."""

    @classmethod
    def of_every_plan(cls, problem: Problem, cap: int, horizon_ns: int) -> "StreamVariables":
        modes = [range(len(row)) for row in problem.modes]
        return cls(problem, horizon_ns, PartialOrder.of_graph(problem), stream_choices(problem, cap), modes)

    @cached_property
    def ready(self) -> list[Term]:
        """[op]: when it is released and has paid for its waits. That is its start, unless ops may queue."""
        if not self.may_queue:
            return self.start
        return [self.model.real(name_of("ready", op), 0, self.horizon) for op in self.ops]

    @cached_property
    def arrivals(self) -> list[dict[int, Term]]:
        """[op][other]: the other's end, plus the latency if the op waits for it. The events must be defined first."""
        arrivals: list[dict[int, Term]] = [{} for _ in self.ops]
        latency = self.scale(self.problem.hardware.event_latency_ns)
        for first, second in self.ordered:
            arrivals[second][first] = self.end[first] + latency * self.event.get((first, second), 0)
        return arrivals

    @cached_property
    def released(self) -> list[Term]:
        """[op]: its ready time, less the cost of its waits."""
        wait_cost = self.scale(self.problem.hardware.event_wait_ns)
        waits = [total(self.event.get((other, op), 0) for other in self.arrivals[op]) for op in self.ops]
        return [ready - wait_cost * count for ready, count in zip(self.ready, waits, strict=True)]

    @cached_property
    def scarce_pools(self) -> list[int]:
        """The pools that all ops together could exceed."""
        sizes = enumerate(self.problem.pool_sizes)
        return [pool for pool, size in sizes if sum(max(self.demands(op, pool)) for op in self.ops) > size]

    @property
    def may_queue(self) -> bool:
        return self.problem.capacity == "queue" and bool(self.scarce_pools)

    def together(self, one: int, other: int) -> Term:
        """Return a term that is 1 if two ops share a stream, and 0 otherwise."""
        fewer, more = sorted((one, other), key=lambda op: len(self.on_stream[op]))
        if len(self.on_stream[fewer]) == 1:
            return self.on_stream[more].get(next(iter(self.on_stream[fewer])), 0)
        return self.same_stream[min(one, other), max(one, other)]

    def must_share(self, one: int, other: int) -> bool:
        return is_constant(together := self.together(one, other)) and bool(together)

    def demands(self, op: int, pool: int) -> list[int]:
        """List what an op holds of a pool in each of its modes."""
        return [self.problem.modes[op][mode].demand[pool] for mode in self.in_mode[op]]

    def demand(self, op: int, pool: int) -> Term:
        return total(self.problem.modes[op][mode].demand[pool] * chosen for mode, chosen in self.in_mode[op].items())

    def compete(self, one: int, other: int) -> bool:
        return any(self.max_passed(pool, one, other) for pool in self.scarce_pools)

    def max_passed(self, pool: int, first: int, second: int) -> int:
        """Return the most units of a pool that both ops can hold."""
        return min(max(self.demands(first, pool)), max(self.demands(second, pool)))

    def _new_same_stream(self, name: str, pair: Pair) -> Term:
        return self.model.same_choice(name, *sorted((self.on_stream[op] for op in pair), key=len))

    def _new_fresh_units(self, name: str, index: Pair) -> Term:
        return self.model.real(name, 0, self.problem.pool_sizes[index[0]])

    def _new_passed_units(self, name: str, index: tuple[int, int, int]) -> Term:
        """Along the given order, an op also passes on units that it does not hold itself."""
        pool, first, second = index
        high = self.problem.pool_sizes[pool] if self.given.has(first, second) else self.max_passed(*index)
        return self.model.real(name, 0, high)

    def _new_event(self, name: str, pair: Pair) -> Term:
        return 0 if self.must_share(*pair) else self.model.binary(name)

    def _new_released_by(self, name: str, op: int) -> dict[int, Term]:
        always_waits = self.problem.before[op] and not self.problem.launches
        return self.model.one_of(name, [*self.arrivals[op]] if always_waits else [op, *self.arrivals[op]])
