"""The exact model under fixed order. Its size is quadratic in the ops.

Each stream keeps the graph order, so streams and modes are the only decisions, and the events follow from them.
"""

from collections.abc import Iterator
from dataclasses import replace

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Schedule
from streamplan.solvers.cpsat.backend.model import Literal
from streamplan.solvers.cpsat.backend.solver import Solution
from streamplan.solvers.cpsat.streams.constraints import add_numbered_streams, add_times_and_pools
from streamplan.solvers.cpsat.streams.execution_rules import add_execution_rules
from streamplan.solvers.cpsat.streams.solutions import chosen_literals, read_schedule
from streamplan.solvers.cpsat.streams.user_constraints import add_path
from streamplan.solvers.cpsat.streams.variables import ScheduleVariables
from streamplan.solvers.shared.indexed import Indexed, member_name, name_of
from streamplan.solvers.shared.order import PartialOrder, edges_of


class FixedOrderModel:
    def __init__(self, problem: Problem, cap: int, horizon_ns: int, budget: Budget) -> None:
        self.v = ScheduleVariables(problem, cap, horizon_ns, budget)
        self.problem, self.model, self.graph = problem, self.v.model, PartialOrder.of_graph(problem)
        self.first_consumer = Indexed("first_consumer", self._new_first_consumer)
        """[op][producer]: the op is on another stream than the producer, and is its first consumer there."""
        self.add_constraints()

    def add_constraints(self) -> None:
        add_times_and_pools(self.v)
        add_numbered_streams(self.v)
        for edge in self.model.within_budget(edges_of(self.problem)):
            self.define_event(*edge)
        for pair in self.problem.numbered.ordered:
            if not self.graph.has(*pair):
                add_path(self.v, *pair)
        add_execution_rules(self)

    def define_event(self, producer: int, op: int) -> None:
        """An edge has an event just if it survives the runtime's two prunings.

        Of a producer's consumers on a stream the first waits. Of the op's producers left on a stream the last records.
        """
        model, is_first = self.model, self.first_consumer[op]
        superseded = [
            model.all_of(name_of("superseded", producer, op, later), [is_first[later], ~self.v.apart(producer, later)])
            for later in is_first
            if later > producer
        ]
        conditions = [is_first[producer], *(~literal for literal in superseded)]
        self.v.event[producer, op] = model.all_of(name_of("event", producer, op), conditions)

    def predecessors(self, op: int) -> Iterator[tuple[int, Literal]]:
        """Yield the lower ops on its stream, and its producers. Any other ancestor ends before one of its producers."""
        yield from ((other, ~self.v.apart(other, op)) for other in range(op) if self.may_overlap(other, op))
        yield from ((other, self.model.true) for other in self.problem.before[op])

    def may_overlap(self, one: int, other: int) -> bool:
        return self.graph.is_unordered(one, other)

    def precedes(self, first: int, second: int) -> Literal:
        raise ValueError("fixed order cannot promise strict capacity")

    def decisions(self, schedule: Schedule) -> list[Literal]:
        return chosen_literals(self.v, schedule)

    def read(self, solution: Solution) -> Schedule:
        return replace(read_schedule(self.v, solution), order=self.v.ops)

    def _new_first_consumer(self, name: str, op: int) -> dict[int, Literal]:
        return {
            producer: self.model.all_of(
                member_name(name, producer),
                (self.v.apart(other, op) for other in (producer, *self.problem.after[producer]) if other < op),
            )
            for producer in self.problem.before[op]
        }
