"""Opens the CP-SAT models to users. They hold every plan, not only those that beat a known one."""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ortools.sat.python import cp_model

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.mapping.loads import LoadRule
from streamplan.heuristics.mapping.mapping import Mapping as DeviceMapping
from streamplan.heuristics.structure.problem import Problem
from streamplan.models.plan import Plan
from streamplan.solvers.cpsat.backend.model import Literal
from streamplan.solvers.cpsat.backend.solver import Solution, minimise
from streamplan.solvers.cpsat.devices.latency import build_latency_model
from streamplan.solvers.cpsat.devices.latency_search import link_details, read_mappings
from streamplan.solvers.cpsat.devices.model import MAX_OBJECTIVE
from streamplan.solvers.cpsat.devices.throughput import ThroughputModel
from streamplan.solvers.cpsat.streams.execution_rules import forbid_idling, may_gain_by_idling
from streamplan.solvers.cpsat.streams.fixed_order import FixedOrderModel
from streamplan.solvers.cpsat.streams.free_order import FreeOrderModel
from streamplan.solvers.shared.horizon import horizon_ns
from streamplan.solvers.shared.incumbent import Incumbent
from streamplan.solvers.shared.open_model import Candidate, EveryMapping, Terms
from streamplan.solvers.shared.transfers import Traffic

_UNLIMITED = 10**9
_READING_WORK = 60_000
_Reader = Callable[[Solution], tuple[Sequence[Plan], Sequence[Literal]]]
"""Returns a solution's plans, and the decisions that hold for it and for no other plan."""


class OpenCpSat:
    """Its objective counts whole units of time, which its `scaling_factor` turns into microseconds when written."""

    def __init__(self, model: cp_model.CpModel, terms: Terms, read: _Reader, unit_ns: int, *, is_exact: bool) -> None:
        self.native, self.terms, self.is_exact, self.has_no_solution = model, terms, is_exact, False
        self._read, self._unit_ns = read, unit_ns

    def add(self, constraint: Any) -> None:
        self.native.add(constraint)

    def variable_names(self) -> list[str]:
        return [variable.name for variable in self.native.proto.variables]

    def written(self, suffix: str, readable: Callable[[str], str]) -> bytes:
        model = self.native.clone()
        model.proto.objective.scaling_factor = self._unit_ns / 1000
        for variable in model.proto.variables:
            variable.name = readable(variable.name)
        with tempfile.TemporaryDirectory() as folder:
            model.export_to_file(str(path := Path(folder, "model.pb" if suffix == ".pb" else "model.pb.txt")))
            return path.read_bytes()

    def candidates(self, budget: Budget) -> Iterator[Candidate]:
        model, is_first = self.native.clone(), True
        while True:
            found: list[tuple[Candidate, Sequence[Literal]]] = []
            result = minimise(model, budget, lambda solution, found=found: found.append(self._candidate(solution)))  # type: ignore[misc]
            self.has_no_solution, is_first = result.infeasible and is_first, False
            if not found:
                return
            candidate, decisions = found[-1]
            yield candidate._replace(is_best=result.optimal)
            if not decisions:
                return
            model.add_bool_or([~literal for literal in decisions])

    def candidate_of(self, values: Mapping[int, float]) -> Candidate | None:
        """Fix the variables that have values, and let the solver work out the others."""
        model, found = self.native.clone(), list[Candidate]()
        for index, value in values.items():
            model.add(
                model.get_int_var_from_proto_index(index) == round(max(-MAX_OBJECTIVE, min(value, MAX_OBJECTIVE)))
            )
        minimise(model, Budget(work=_READING_WORK), lambda solution: found.append(self._candidate(solution)[0]))
        return found[-1] if found else None

    def _candidate(self, solution: Solution) -> tuple[Candidate, Sequence[Literal]]:
        plans, decisions = self._read(solution)
        value_ns, *start_ns = map(solution.value, (self.terms.value_ns, *self.terms.start_ns))
        return Candidate(plans, value_ns, start_ns), decisions


def open_streams(problem: Problem, cap: int) -> OpenCpSat:
    formulation = FixedOrderModel if problem.order == "fixed" else FreeOrderModel
    exact = formulation(problem, cap, horizon_ns(Incumbent(problem), cap), Budget(work=_UNLIMITED))
    v = exact.v
    for op in () if may_gain_by_idling(v) else v.ops:  # A user's constraint can make idling pay.
        forbid_idling(exact, op)
    v.model.minimize(v.makespan)
    terms = Terms(
        v.makespan * v.unit_ns,
        lambda one, other: 1 - v.apart(one, other),
        start_ns=[v.start[op] * v.unit_ns for op in v.ops],
        end_ns=[v.freed(op) * v.unit_ns for op in v.ops],
        on_stream=[v.on_stream[op] for op in v.ops],
        in_mode=[dict(enumerate(v.in_mode[op])) for op in v.ops],
        stream_count=v.stream_count,
        event_count=cp_model.LinearExpr.sum(list(v.event.values())),
    )

    def read(solution: Solution) -> tuple[list[Plan], list[Literal]]:
        schedule = exact.read(solution)
        return [schedule.to_plan(problem)], exact.decisions(schedule)

    is_exact = problem.is_exact and (problem.capacity == "windows" or not problem.pools)
    return OpenCpSat(v.model, terms, read, v.unit_ns, is_exact=is_exact)


def open_devices(problem: EveryMapping) -> OpenCpSat:
    budget, is_period = Budget(work=_UNLIMITED), problem.request.objective == "throughput"
    if is_period:
        place = [allowed[0] for allowed in problem.allowed]
        whole = ThroughputModel(LoadRule(problem), place, None, budget, 0, MAX_OBJECTIVE, problem.horizon_ns)
        assignment, value, unit_ns = whole.assignment, whole.period, whole.step_ns
    else:
        traffic = Traffic(problem)
        v = build_latency_model(traffic, link_details(traffic)[-1][0], problem.horizon_ns, budget)
        assignment, value, unit_ns = v.assignment, v.makespan, v.unit_ns
    model, on_device = assignment.model, [assignment.on_device[unit] for unit in problem.unit_of]

    def together(one: int, other: int) -> Literal:
        same = model.new_bool_var(f"together({len(model.proto.variables)})")
        for device, here in on_device[one].items():
            model.add(same == on_device[other].get(device, 0)).only_enforce_if(here)
        return same

    def read(solution: Solution) -> tuple[list[Plan], tuple[()]]:
        found = (
            [DeviceMapping(range(problem.size), assignment.read(solution))] if is_period else read_mappings(v, solution)
        )
        return [mapping.to_plan(problem) for mapping in found], ()

    return OpenCpSat(model, Terms(value * unit_ns, together, on_device=on_device), read, unit_ns, is_exact=is_period)
