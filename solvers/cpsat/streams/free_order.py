"""The exact model under free order. Its size is cubic in the ops that the graph leaves unordered.

A plan with no implied event is a partial order that extends the graph, cut into chains. Its events are the covering
pairs, those with no op between, that join two chains. So the order and the streams decide everything.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, permutations

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Schedule
from streamplan.solvers.cpsat.backend.model import Literal
from streamplan.solvers.cpsat.backend.solver import Solution
from streamplan.solvers.cpsat.streams.constraints import add_numbered_streams, add_times_and_pools
from streamplan.solvers.cpsat.streams.execution_rules import add_execution_rules
from streamplan.solvers.cpsat.streams.solutions import chosen_literals, read_schedule
from streamplan.solvers.cpsat.streams.variables import ScheduleVariables
from streamplan.solvers.shared.indexed import Indexed, member_name, name_of
from streamplan.solvers.shared.order import Pair, PartialOrder


class FreeOrderModel:
    def __init__(self, problem: Problem, cap: int, horizon_ns: int, budget: Budget) -> None:
        self.v = ScheduleVariables(problem, cap, horizon_ns, budget)
        self.model, self.graph = self.v.model, PartialOrder.of_graph(problem)
        self.before = Indexed("before", self._new_before)
        """[first, second]: the plan orders them so."""
        self.through = Indexed("through", self._new_through)
        """[first, second]: for each op that may lie between them, whether it does."""
        self.covers = Indexed("covers", self._new_covers)
        """[first, second]: they are ordered, with no op between."""
        self.add_constraints()

    def add_constraints(self) -> None:
        add_times_and_pools(self.v)
        add_numbered_streams(self.v)
        for pair in self.graph.unordered():
            self.add_antisymmetry(*pair)
        for pair in self.model.within_budget(self.graph.unordered()):
            self.add_chain(*pair)
        for first, second in permutations(self.v.ops, 2):
            if self.graph.has(second, first):
                self.forbid_cycles(first, second)
            elif self.may_overlap(first, second) or (first, second) in self.graph.covers:
                self.add_transitivity(first, second)
                self.define_event(first, second)
                self.add_order_lags(first, second)
                self.model.check_budget()
        add_execution_rules(self)

    def add_antisymmetry(self, one: int, other: int) -> None:
        """No pair is ordered both ways."""
        self.model.add_clause(~self.before[one, other], ~self.before[other, one])

    def add_chain(self, one: int, other: int) -> None:
        """Two ops on one stream are ordered, because a stream runs one op at a time."""
        self.model.add_clause(self.v.apart(one, other), self.before[one, other], self.before[other, one])

    def forbid_cycles(self, first: int, second: int) -> None:
        """The graph puts `second` before `first`, so a path the other way would deadlock."""
        for middle in self._between(first, second):
            self.model.add_clause(~self.before[first, middle], ~self.before[middle, second])

    def add_transitivity(self, first: int, second: int) -> None:
        """Two ops with a third between them are ordered."""
        for through in self.through[first, second]:
            self.model.add_clause(~through, self.before[first, second])

    def define_event(self, first: int, second: int) -> None:
        """An ordered pair needs an event, unless a stream or a third op orders it. Then an event would be implied."""
        conditions = [self.covers[first, second], self.v.apart(first, second)]
        self.v.event[first, second] = self.model.all_of(name_of("event", first, second), conditions)

    def add_order_lags(self, first: int, second: int) -> None:
        """Redundant: an order costs its time before it is known which events give it. Edges have these already."""
        if self.may_overlap(first, second):
            v, before, lag = self.v, self.before[first, second], self.v.units(self.v.problem.hand_over_ns)
            self.model.add(v.start[second] >= v.end[first]).only_enforce_if(before)
            self.model.add(v.start[second] >= v.end[first] + lag).only_enforce_if(before, v.apart(first, second))

    def predecessors(self, op: int) -> Iterator[tuple[int, Literal]]:
        return ((other, self.before[other, op]) for other in self.v.ops if (other, op) in self.covers)

    def may_overlap(self, one: int, other: int) -> bool:
        return self.graph.is_unordered(one, other)

    def precedes(self, first: int, second: int) -> Literal:
        return self.before[first, second]

    def decisions(self, schedule: Schedule) -> list[Literal]:
        on_one_stream = ((a, b) for a, b in combinations(schedule.order, 2) if schedule.stream[a] == schedule.stream[b])
        return chosen_literals(self.v, schedule) + [self.before[pair] for pair in on_one_stream]

    def read(self, solution: Solution) -> Schedule:
        """Read a solution. Ops that start together go by their count of ancestors, which grows along the order."""

        def key(op: int) -> tuple[int, int]:
            ancestors = sum(solution.boolean_value(self.before[other, op]) for other in self.v.ops if other != op)
            return solution.value(self.v.start[op]), ancestors

        return replace(read_schedule(self.v, solution), order=sorted(self.v.ops, key=key))

    def _between(self, first: int, second: int) -> Iterator[int]:
        """Yield the ops that the graph allows after one and before the other."""
        for op in self.v.ops:
            if op not in (first, second) and not self.graph.has(op, first) and not self.graph.has(second, op):
                yield op

    def _new_before(self, name: str, pair: Pair) -> Literal:
        if self.may_overlap(*pair):
            return self.model.new_bool_var(name)
        return self.model.true if self.graph.has(*pair) else self.model.false

    def _new_through(self, name: str, pair: Pair) -> list[Literal]:
        legs = {op: [self.before[pair[0], op], self.before[op, pair[1]]] for op in self._between(*pair)}
        return [self.model.all_of(member_name(name, op), both) for op, both in legs.items()]

    def _new_covers(self, name: str, pair: Pair) -> Literal:
        return self.model.all_of(name, [self.before[pair], *(~through for through in self.through[pair])])
