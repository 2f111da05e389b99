"""The exact model of the events for given streams, by vector clocks. Its size is candidate events times streams.

An op's clock says, for each other stream, how many of its ops the op is known to come after. It is the greatest of
what the op before it knew and what its events bring.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property

from ortools.sat.python.cp_model import IntVar

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.structure.schedule import Schedule
from streamplan.solvers.cpsat.backend.model import Literal
from streamplan.solvers.cpsat.backend.solver import Solution
from streamplan.solvers.cpsat.events.given_streams import GivenStreams
from streamplan.solvers.cpsat.streams.constraints import add_times_and_pools
from streamplan.solvers.cpsat.streams.execution_rules import add_execution_rules
from streamplan.solvers.cpsat.streams.solutions import chosen_literals, read_events
from streamplan.solvers.cpsat.streams.variables import ScheduleVariables
from streamplan.solvers.shared.indexed import Indexed, member_name, name_of
from streamplan.solvers.shared.order import Pair, edges_of


class VectorClockModel:
    def __init__(self, given: GivenStreams, candidates: Iterable[Pair], horizon_ns: int, budget: Budget) -> None:
        modes = [[row[mode]] for row, mode in zip(given.problem.modes, given.schedule.mode, strict=True)]
        count = len(given.ops)
        self.v = ScheduleVariables(replace(given.problem, modes=modes), count, horizon_ns, budget, min_streams=count)
        self.model, self.given, self.streams = self.v.model, given, range(count)
        self.records: list[dict[int, list[int]]] = [{} for _ in self.v.ops]
        """[op][stream]: the ops there that it may wait for."""
        self.received = Indexed("received", self._new_received)
        """[op, stream]: the clock that its wait on that stream brings, or zeros if it has none."""
        self.known_before = Indexed("known_before", self._new_known_before)
        """[first, second]: true only if the second op's clock counts the first."""
        self.add_constraints(candidates)

    @cached_property
    def clock(self) -> list[list[IntVar]]:
        """[op][stream]. Its range makes it order every edge. The entry for the op's own stream counts the op itself."""
        low, high = self.given.min_clock, self.given.max_clock
        return [
            [self.model.new_int_var(low[op][at], high[op][at], name_of("clock", op, at)) for at in self.streams]
            for op in self.v.ops
        ]

    def add_constraints(self, candidates: Iterable[Pair]) -> None:
        add_times_and_pools(self.v)
        for record, wait in candidates:
            self.allow_event(record, wait)
        for op, clock in self.model.within_budget(enumerate(self.clock)):
            inherited = self._inherited_clock(op)
            for stream in self.records[op]:
                self.add_wait(op, stream)
            for stream, entry in enumerate(clock):
                if stream != self.given.stream[op]:
                    others = [
                        inherited[stream],
                        *(self.received[op, at][stream] for at in self.records[op] if at != stream),
                    ]
                    self.add_clock_update(op, stream, entry, others)
                    self.forbid_implied_event(op, stream, others)
        for edge in edges_of(self.v.problem):
            self.add_edge_lag(*edge)
        add_execution_rules(self)

    def allow_event(self, record: int, wait: int) -> None:
        """Each candidate is a free decision: an event need not match an edge."""
        self.v.event[record, wait] = self.model.new_bool_var(name_of("event", record, wait))
        self.records[wait].setdefault(self.given.stream[record], []).append(record)

    def add_wait(self, op: int, stream: int) -> None:
        """An op waits for at most one op of a stream, and receives its clock. A second wait would imply the first."""
        model, received = self.model, self.received[op, stream]
        events = {record: self.v.event[record, op] for record in self.records[op][stream]}
        no_wait = model.new_bool_var(name_of("no_wait", op, stream))
        model.add_exactly_one([no_wait, *events.values()])
        for at, entry in enumerate(received):
            model.add(entry == 0).only_enforce_if(no_wait)
            for record, event in events.items():
                model.add(entry == self.clock[record][at]).only_enforce_if(event)

    def add_clock_update(self, op: int, stream: int, entry: IntVar, others: list[IntVar]) -> None:
        """A clock's entry is the greatest of what a wait on that stream brings, and what is known by `others`."""
        direct = [self.received[op, stream][stream]] if stream in self.records[op] else []
        self.model.add_max_equality(entry, others + direct)

    def forbid_implied_event(self, op: int, stream: int, others: list[IntVar]) -> None:
        """A wait on a stream must tell more of it than `others` do. If not, the event is implied."""
        if records := self.records[op].get(stream):
            waits = ~self.model.all_of(name_of("no_event", op, stream), (~self.v.event[at, op] for at in records))
            for other in others:
                self.model.add(other < self.received[op, stream][stream]).only_enforce_if(waits)

    def add_edge_lag(self, source: int, target: int) -> None:
        """Redundant: an edge between streams costs a latency and a wait before it is known which events order it."""
        v, crosses = self.v, self.given.stream[source] != self.given.stream[target]
        self.model.add(v.start[target] >= v.end[source] + v.units(v.problem.hand_over_ns) * crosses)

    def predecessors(self, op: int) -> Iterator[tuple[int, Literal]]:
        if (previous := self.given.previous(op)) is not None:
            yield previous, self.model.true

    def may_overlap(self, one: int, other: int) -> bool:
        return not self.given.must_precede(one, other) and not self.given.must_precede(other, one)

    def precedes(self, first: int, second: int) -> Literal:
        return self.known_before[first, second]

    def decisions(self, schedule: Schedule) -> list[Literal]:
        return chosen_literals(self.v, schedule)

    def read(self, solution: Solution) -> Schedule:
        """Read a solution. Ops that start together go by the sum of their clocks, which grows along the order."""
        keys = [(solution.value(self.v.start[op]), sum(map(solution.value, self.clock[op]))) for op in self.v.ops]
        order = sorted(self.v.ops, key=keys.__getitem__)
        return replace(self.given.schedule, order=order, events=read_events(self.v, solution))

    def _inherited_clock(self, op: int) -> list[IntVar]:
        previous = self.given.previous(op)
        return [self.model.new_constant(0)] * len(self.streams) if previous is None else self.clock[previous]

    def _new_received(self, name: str, index: Pair) -> list[IntVar]:
        """Its range never counts the op itself or a later one on its stream, which rules out a deadlock."""
        high = list(self.given.max_clock[index[0]])
        high[self.given.stream[index[0]]] -= 1
        return [self.model.new_int_var(0, high[at], member_name(name, at)) for at in self.streams]

    def _new_known_before(self, name: str, pair: Pair) -> Literal:
        first, second = pair
        counts_it = self.clock[second][self.given.stream[first]] >= self.given.position[first]
        return self.model.only_if(name, counts_it, self.v.start[second] >= self.v.end[first])
