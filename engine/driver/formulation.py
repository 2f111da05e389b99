"""Hands users the CP-SAT or MILP model of a request, and turns its solutions into checked plans."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

from streamplan.driver.constraint_obstacles import claim_on_any_devices, claim_on_one_device, require_plannable
from streamplan.driver.errors import NoPlanError
from streamplan.driver.results import result_of
from streamplan.driver.scoreboard import Entry, Scoreboard
from streamplan.driver.strategy.devices.choices import device_choices
from streamplan.formats.content import read_bytes
from streamplan.formats.documents import reading
from streamplan.formats.solver_solutions import values_in
from streamplan.formats.text import decode_text
from streamplan.heuristics.bounds.plain import StreamBounds
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.mapping.bounds import MappingBounds
from streamplan.heuristics.mapping.problem import MappingProblem
from streamplan.heuristics.structure.event_ids import with_event_ids
from streamplan.models.checker import check_plan
from streamplan.models.errors import InputError, InvalidPlanError, listing, quote, suggestion
from streamplan.models.fit import require_fit
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.plan import Plan
from streamplan.models.request import Request
from streamplan.models.targets import labelled_for
from streamplan.solvers.shared.open_model import Candidate, EveryMapping, Expression, OpenModel, readable_names
from streamplan.system.outputs import Outputs

SUFFIXES = {"milp": (".mps", ".lp"), "cpsat": (".pb", ".pbtxt", ".textproto", ".txt")}
MAX_OPS = {"free": 60, "fixed": 300, "latency": 300, "throughput": 5000}
"""By the order on one device, and by the objective on several. Under free order a model is cubic in the ops."""
Item = TypeVar("Item")


class Formulation:
    """The model of a request, for its largest caps. Its variables are the solver library's own, by op name."""

    def __init__(self, graph: Graph, hardware: Hardware, request: Request, outputs: Outputs) -> None:
        require_fit(graph, hardware)
        _refuse_unmodelled(request, graph)
        streams, devices = request.streams[-1] if request.devices[-1] == 1 else 1, request.devices[-1]
        self.graph, self.hardware, self._outputs = graph, hardware, outputs
        self.request = replace(request, streams=(streams,), devices=(devices,))
        self._labelled, self._uses_times = labelled_for(request.target, graph, streams), False
        board, backend = self._board(), import_module(f"streamplan.solvers.{request.method}.open_model")
        _refuse_contradictions(board)
        self._open: OpenModel
        self._device_ids: tuple[int, ...]
        if devices == 1:
            problem, cap = board.problem_on(0), min(board.usable_streams(), len(graph.ops))
            if problem.label_count > cap:
                raise InputError(f"the stream labels need {problem.label_count} streams; raise --streams")
            self._open, self._bound_ns = backend.open_streams(problem, cap), StreamBounds(problem).within(cap)
            self._number = {name: op for op, name in enumerate(problem.names)}
            self._readable, self._device_ids = readable_names(problem.names), (0,)
        else:
            everywhere = MappingProblem.of(self._labelled, board.hardware, self.request)
            self._device_ids = device_choices(everywhere, devices)[0][0]
            mapping = EveryMapping.of(self._labelled, board.hardware, self.request, self._device_ids)
            if not all(mapping.allowed):
                raise InputError(
                    f"some op fits none of the devices {listing(self._device_ids)}; check its pin and demand"
                )
            self._open, self._bound_ns = backend.open_devices(mapping), MappingBounds(everywhere).within(devices, 1)
            self._number = {op.name: at for at, op in enumerate(mapping.ops)}
            self._readable = readable_names(list(self._number), mapping.units)
        self.proved = False
        """After `solve`: no plan that keeps the added constraints is better."""

    @property
    def model(self) -> Any:
        """The `pulp.LpProblem` or the `CpModel`."""
        return self._open.native

    @property
    def is_exact(self) -> bool:
        """Whether the model's optimum is the best plan's simulated value. If not, the model relaxes some rule."""
        return self._open.is_exact

    @property
    def variable_names(self) -> list[str]:
        return list(map(self._readable, self._open.variable_names()))

    @property
    def stream_count(self) -> Expression:
        return self._on_one_device(self._open.terms.stream_count, "stream_count")

    @property
    def event_count(self) -> Expression:
        return self._on_one_device(self._open.terms.event_count, "event_count")

    def start_ns(self, op: str) -> Expression:
        self._uses_times = True
        return self._of(self._open.terms.start_ns, op, "start_ns")

    def end_ns(self, op: str) -> Expression:
        self._uses_times = True
        return self._of(self._open.terms.end_ns, op, "end_ns")

    def on_stream(self, op: str, stream: int) -> Expression:
        """1 if the op is on that stream. Labelled streams come first, and the rest are numbered by their first op."""
        return self._of(self._open.terms.on_stream, op, "on_stream").get(stream, 0)

    def in_mode(self, op: str, mode: int) -> Expression:
        """1 if the op runs in that mode. 0 is its own, and 1 the first of its `modes`."""
        return self._of(self._open.terms.in_mode, op, "in_mode").get(mode, 0)

    def on_device(self, op: str, device: int) -> Expression:
        """1 if the op is on that device."""
        choices = self._open.terms.on_device[self._find(op)] if self._open.terms.on_device else {0: 1}
        return choices.get(self._device_ids.index(device), 0) if device in self._device_ids else 0

    def together(self, op: str, other: str) -> Expression:
        """1 if the two ops share a stream. On several devices, each has one."""
        return 1 if op == other else self._open.terms.together(self._find(op), self._find(other))

    def add(self, *constraints: Any) -> None:
        """Add linear constraints, such as `model.together("a", "b") == 0`."""
        for constraint in constraints:
            self._open.add(constraint)

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write the model, in the format that the file's ending names."""
        if (suffix := Path(path).suffix.lower()) not in SUFFIXES[self.request.method]:
            raise InputError(f"{path}: end its name in {listing(SUFFIXES[self.request.method])} for this model")
        self._outputs.name(path)
        self._outputs.write({path: self._open.written(suffix, self._readable)})

    def solve(self) -> Plan:
        """Solve within the request's limit, and return the best checked plan that keeps the added constraints."""
        request, board, self.proved = self.request, self._board(), False
        for candidate in self._open.candidates(Budget(request.time_limit_s, request.work_limit, request.seed)):
            self._offer(board, candidate)
            if (best := board.best()) and best.value_ns <= candidate.value_ns + self._tolerance_ns(candidate):
                self.proved = candidate.is_best and self.is_exact
                break
        if (best := board.best()) is None:
            result = result_of(board, None, interrupted=False, streams_kept=False)
            if self._open.has_no_solution:
                result = replace(result, status="infeasible", reason="no plan keeps all of the model's constraints")
            raise NoPlanError(result)
        return self._plan(board, best)

    def read(self, solution: str | os.PathLike[str] | Mapping[str, float]) -> Plan:
        """Turn an outside solver's solution, a file or values by name, into a plan that is simulated and checked."""
        where, names = "the solution" if isinstance(solution, Mapping) else os.fspath(solution), self.variable_names
        if isinstance(solution, Mapping):
            text = "\n".join(f"{name} {float(value):.9f}" for name, value in solution.items())
        else:
            text = decode_text(read_bytes(solution), where)
        with reading(where):
            if (candidate := self._open.candidate_of(values_in(text, names))) is None:
                raise InputError(
                    "its values break the model's constraints; give the graph and the options with which it was written"
                )
        self._offer(board := self._board(), candidate)
        if (best := board.best()) is None:
            refusal = board.refusals.get(self.request.method, "the simulated times differ from the solution's")
            raise InvalidPlanError(f"{where} gives no valid plan: {refusal}")
        return self._plan(board, best)

    def _board(self) -> Scoreboard:
        return Scoreboard(self._labelled, self.hardware, self.request)

    def _offer(self, board: Scoreboard, candidate: Candidate) -> None:
        """Offer its plans. Where a constraint may name times, a plan counts only if it runs as the solution says."""
        for plan in candidate.plans:
            if not self._uses_times or self._keeps_times(plan, candidate):
                board.offer(plan, self.request.method, board.next_turn())

    def _keeps_times(self, plan: Plan, candidate: Candidate) -> bool:
        timeline = check_plan(self._labelled, self.hardware, plan, capacity="queue").timeline
        return timeline is not None and all(
            abs(timeline.start_ns[self.graph.index[name]] - start_ns) <= self._tolerance_ns(candidate)
            for name, start_ns in zip(self._number, candidate.start_ns, strict=True)
        )

    def _tolerance_ns(self, candidate: Candidate) -> float:
        return 0.5 + 1e-5 * candidate.value_ns * (self.request.method == "milp")

    def _plan(self, board: Scoreboard, best: Entry) -> Plan:
        """Add the result. Its bound is the request's own, since a plan file does not keep added constraints."""
        board.claim_bound(board.cells[-1], self._bound_ns)
        result = result_of(board, best, interrupted=False, streams_kept=False)
        if result.streams == 1 and result.status != "optimal":
            result = replace(result, reason="the model's solution has one")
        plan = with_event_ids(best.plan)
        return replace(
            plan, result=result, hardware=self.hardware, request=self.request, graph_digest=self.graph.digest
        )

    def _find(self, op: str) -> int:
        if op not in self._number:
            raise InputError(f"the graph has no op {quote(op)}; {suggestion(str(op), self._number, 'check its name')}")
        return self._number[op]

    def _of(self, family: Sequence[Item], op: str, name: str) -> Item:
        return self._on_one_device(family or None, name)[self._find(op)]

    def _on_one_device(self, terms: Item | None, name: str) -> Item:
        if terms is None:
            raise InputError(f"a model of several devices has no {name}; constrain on_device and together")
        return terms


def _refuse_contradictions(board: Scoreboard) -> None:
    """Refuse constraints that plainly leave no plan, since a model need not hold them all in that case."""
    if board.graph.constraints:
        require_plannable(board.graph, board.request)
        claim_on_any_devices(board)
        if board.request.devices == (1,):
            claim_on_one_device(board, board.problem_on(0))
        if board.obstacle(board.cells[-1]):
            raise NoPlanError(result_of(board, None, interrupted=False, streams_kept=False))


def _refuse_unmodelled(request: Request, graph: Graph) -> None:
    if request.method not in SUFFIXES:
        raise InputError(f"the method {quote(request.method)} has no model; use milp or cpsat")
    searches: Iterable[tuple[str, object]] = (
        *(("--fuse", request.fuse), ("--split-tensors", request.split_tensors), ("--robust", request.robust)),
        *(("--compression", request.compression), ("--min-devices", request.min_devices)),
        ("--within", request.within is not None),
        *(("--group-layers", request.group_layers), (f"--for {request.target}", request.target not in _TARGETS)),
    )
    if flag := next((flag for flag, is_given in searches if is_given), None):
        raise InputError(f"{flag} is a search around the model, and no part of it; leave it out")
    most = MAX_OPS[request.order if request.devices[-1] == 1 else request.objective]
    if not 0 < len(graph.ops) <= most:
        other = "--order fixed takes more, and " * (request.devices[-1] == 1 and request.order == "free")
        raise InputError(
            f"this model takes 1 to {most} ops, and the graph has {len(graph.ops)}; {other}`solve` takes any graph"
        )


_TARGETS = (None, "ge-pass", "torch", "launch-list", "onnx", "run")
