"""Opens the MILP models to users. They hold every plan, not only those that beat a known one."""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.mapping.loads import LoadRule
from streamplan.heuristics.structure.problem import Problem
from streamplan.models.plan import Plan
from streamplan.solvers.milp.backend.model import MilpModel, Term, is_constant, total, value
from streamplan.solvers.milp.backend.result import Values
from streamplan.solvers.milp.backend.solver import minimise
from streamplan.solvers.milp.devices.latency import build_latency_model
from streamplan.solvers.milp.devices.latency_solutions import latency_formulation
from streamplan.solvers.milp.devices.latency_variables import open_pairs
from streamplan.solvers.milp.devices.mapper import MAX_EXACT_PAIRS
from streamplan.solvers.milp.devices.throughput import ThroughputModel, bundles_of
from streamplan.solvers.milp.streams.exact import add_exact_constraints, decisions_of, forbid_idling
from streamplan.solvers.milp.streams.solutions import read_exact
from streamplan.solvers.milp.streams.variables import StreamVariables
from streamplan.solvers.shared.horizon import horizon_ns
from streamplan.solvers.shared.incumbent import Incumbent
from streamplan.solvers.shared.indexed import name_of
from streamplan.solvers.shared.open_model import Candidate, EveryMapping, Terms
from streamplan.solvers.shared.transfers import Traffic

TOLERANCE = 0.05
"""How far an outside solution may break a row, in the model's units of time. Solvers print few digits."""


class OpenMilp:
    """Its objective is in microseconds. Inside, times keep the units that suit a solver's tolerances."""

    def __init__(
        self,
        model: MilpModel,
        terms: Terms,
        read: Callable[[Values], Sequence[Plan]],
        *,
        is_exact: bool,
        solver: str | None,
        decisions: Sequence[Term] = (),
        objective: str = "makespan_us",
    ) -> None:
        self.native, self.terms, self.is_exact, self.has_no_solution = model.lp, terms, is_exact, False
        self._model, self._read, self._decisions, self._solver = model, read, decisions, solver
        self._value_us = self._in_us(objective, terms.value_ns)
        self._start_us = [self._in_us(name_of("start_us", op), start) for op, start in enumerate(terms.start_ns)]
        model.minimise(self._value_us)

    def _in_us(self, name: str, time_ns: Term) -> Term:
        self._model.add((time_us := self._model.real(name)) == time_ns * 0.001)
        return time_us

    def add(self, constraint: Any) -> None:
        self._model.add(constraint)

    def variable_names(self) -> list[str]:
        return [variable.name for variable in self.native.variables()]

    def written(self, suffix: str, readable: Callable[[str], str]) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            (self.native.writeLP if suffix == ".lp" else self.native.writeMPS)(str(path := Path(folder, "model")))
            return readable(path.read_text(encoding="utf-8")).encode()

    def candidates(self, budget: Budget) -> Iterator[Candidate]:
        lp = self.native.copy()
        result = minimise(lp, budget, self._solver)
        self.has_no_solution = result.infeasible
        while result.solutions:
            yield self._candidate(values := result.solutions[-1])._replace(is_best=result.optimal)
            changes = total(1 - binary if value(binary, values) > 0.5 else binary for binary in self._decisions)
            if is_constant(changes):
                return
            lp.addConstraint(changes >= 1)
            result = minimise(lp, budget, self._solver)

    def candidate_of(self, values: Mapping[int, float]) -> Candidate | None:
        """Read a solution. A variable that it leaves out is 0, as some solvers print only the others."""
        variables = self.native.variables()
        named = {variable.name: values.get(at, 0.0) for at, variable in enumerate(variables)}
        for variable in variables:
            variable.varValue = named[variable.name]
        is_feasible = all(variable.valid(TOLERANCE) for variable in variables) and all(
            row.valid(TOLERANCE + 1e-5 * max(abs(weight * one.varValue) for one, weight in row.items()))
            for row in self.native.constraints()
        )
        return self._candidate(named) if is_feasible else None

    def _candidate(self, values: Values) -> Candidate:
        value_ns, *start_ns = (1000 * value(time_us, values) for time_us in (self._value_us, *self._start_us))
        return Candidate(self._read(values), value_ns, start_ns)


def open_streams(problem: Problem, cap: int) -> OpenMilp:
    v = StreamVariables.of_every_plan(problem, cap, horizon_ns(Incumbent(problem), cap))
    add_exact_constraints(v, break_symmetry=True)
    if not v.scarce_pools or problem.capacity == "strict":  # A user's constraint can make idling pay.
        forbid_idling(v)
    unit_ns, hardware = v.scale.unit_ns, problem.hardware
    terms = Terms(
        v.makespan * unit_ns,
        v.together,
        start_ns=[start * unit_ns for start in v.start],
        end_ns=[freed * unit_ns for freed in v.freed],
        on_stream=v.on_stream,
        in_mode=v.in_mode,
        stream_count=v.stream_count,
        event_count=total(v.event.values()),
    )

    def read(values: Values) -> list[Plan]:
        return [schedule.to_plan(problem)] if (schedule := read_exact(v, values)) else []

    is_exact = problem.is_exact and not (v.may_queue or hardware.scaled_slowdown)
    return OpenMilp(v.model, terms, read, is_exact=is_exact, solver=problem.solver, decisions=decisions_of(v))


def open_devices(problem: EveryMapping) -> OpenMilp:
    is_period = problem.request.objective == "throughput"
    if is_period:
        whole = ThroughputModel(rule := LoadRule(problem), bundles_of(rule), problem.horizon_ns).formulation()
    else:
        with_transfers = len(open_pairs(problem)) <= MAX_EXACT_PAIRS
        whole = latency_formulation(build_latency_model(Traffic(problem), problem.horizon_ns, with_transfers))
    model, on_device = whole.assignment.model, [whole.assignment.on_device[unit] for unit in problem.unit_of]

    def together(one: int, other: int) -> Term:
        return model.same_choice(name_of("together", len(model.lp.column_of)), on_device[one], on_device[other])

    def read(values: Values) -> list[Plan]:
        return [mapping.to_plan(problem) for mapping in whole.read_mappings(values)]

    terms = Terms(model.lp.objective * whole.scale.unit_ns, together, on_device=on_device)
    objective = "period_us" if is_period else "makespan_us"
    return OpenMilp(model, terms, read, is_exact=is_period, solver=problem.request.solver, objective=objective)
