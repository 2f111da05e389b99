"""Runs several methods on one graph, and scores them by one simulator against one bound."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from streamplan.costs.describe import describe_durations
from streamplan.costs.modes import was_solved_for
from streamplan.driver.errors import NoPlanError
from streamplan.driver.methods import (
    AUTO,
    EVEN_LAYERS,
    MAPPERS,
    METHODS,
    TENSOR_PARALLEL,
    is_baseline,
    require_known,
)
from streamplan.driver.scoreboard import Scoreboard
from streamplan.driver.solve import Progress, solve_graph
from streamplan.heuristics.budget import Budget
from streamplan.models.checker import Verdict, check_plan
from streamplan.models.difference import Difference
from streamplan.models.errors import StreamplanError, StreamplanWarning
from streamplan.models.fit import require_fit
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.plan import Plan, notebook_svg
from streamplan.models.request import Request
from streamplan.models.result import Result, Status
from streamplan.models.targets import stages_for
from streamplan.models.usage import OVER_MEMORY, overflow
from streamplan.solvers.shared.faults import SolverCrashWarning, SolverWarning

COMPILERS_ROW = "ge-dump"
"""The name of the row for the plan that a dump holds."""
STRUCTURE_ONLY, WEIGHTED = "article-structure", "article"


@dataclass(frozen=True, slots=True, kw_only=True)
class MethodRow:
    """One method's best plan over the sweep, or a plan of the user's own. All figures are simulated."""

    method: str
    status: str
    """`optimal` or `feasible`; with no plan, `infeasible`, `unknown`, `skipped`, `failed` or `invalid`. A given plan
    whose activations do not fit is `over-memory`."""
    devices: int | None = None
    streams: int | None = None
    makespan_ns: int | None = None
    period_ns: int | None = None
    """Under throughput, where the speed-up and the gap speak of it."""
    moved_bytes: int | None = None
    speedup: float | None = None
    events: int | None = None
    queued_ns: int | None = None
    gap: float | None = None
    """makespan / the comparison's bound - 1. Only a plan outside the request can be below 0."""
    seconds: float | None = None
    """Measured wall time of the solve."""
    reason: str | None = None
    plan: Plan | None = field(default=None, repr=False, compare=False)


@dataclass(frozen=True, slots=True, kw_only=True)
class Comparison:
    """The best plans of several methods for one graph, scored by one simulator."""

    methods: tuple[MethodRow, ...]
    lower_bound_ns: int
    """The best bound that any method proved for the request."""
    single_stream_ns: int
    durations: str
    structure_only_ns: int | None = None
    with_durations_ns: int | None = None
    """The article's method without and with durations. Both let ops queue, so that nothing else differs."""
    interrupted: bool = False
    differences: tuple[Difference, ...] = field(default=(), repr=False, compare=False)
    """Why each other plan is behind the fastest, the nearest first."""
    hardware: Hardware | None = field(default=None, repr=False, compare=False)
    """What every row was scored on."""

    def __getitem__(self, method: str) -> MethodRow:
        return {row.method: row for row in self.methods}[method]

    def _repr_svg_(self) -> str | None:
        return notebook_svg({row.method: row.plan for row in self.methods})

    @property
    def profile_gain(self) -> float | None:
        """How many times as fast the article's method gets by knowing durations, over knowing the structure alone."""
        blind, informed = self.structure_only_ns, self.with_durations_ns
        return blind / informed if blind and informed else None


def default_methods(request: Request) -> list[str]:
    """List the methods to compare: the baselines, the article's method, then ours."""
    if stages_for(request.target):
        return [EVEN_LAYERS, "dp", AUTO]
    if request.devices[-1] > 1:
        return [*sorted([*MAPPERS, TENSOR_PARALLEL], key=lambda name: not is_baseline(name)), AUTO]
    listed = [name for name, method in METHODS.items() if method.compared]
    article = [name for name in (STRUCTURE_ONLY, WEIGHTED) if name in listed]
    peers = [name for name in listed if METHODS[name].queues and name not in article]
    return [*peers, *article, *(name for name in listed if name not in peers + article), AUTO]


def compare_methods(
    graph: Graph,
    hardware: Hardware,
    requests: Sequence[Request],
    plans: Mapping[str, Plan],
    asked: Request,
    progress: Callable[[Progress], None] | None = None,
) -> Comparison:
    """Run one request for each method. Ctrl-C ends the comparison with the rows so far."""
    require_fit(graph, hardware)
    for request in requests:
        require_known(request.method)
    rows, interrupted = [_given_row(graph, hardware, name, plan, asked) for name, plan in plans.items()], False

    blind_ns = informed_ns = None

    def report(now: Progress) -> None:
        if progress:
            progress(replace(now, done=(len(rows) - len(plans) + now.done) / len(requests)))

    try:
        for request in requests:
            rows.append(_solved_row(graph, hardware, request, report))
            if request.method == STRUCTURE_ONLY and (blind_ns := rows[-1].makespan_ns):
                twin = replace(request, method=WEIGHTED, capacity="queue")
                informed_ns = _solved_row(graph, hardware, twin, lambda _: None).makespan_ns
    except KeyboardInterrupt:
        interrupted = True
    rows = rows[len(plans) :] + rows[: len(plans)]
    solved = [row.plan for row in rows[: len(rows) - len(plans)] if row.plan]
    proofs = [plan.result.lower_bound_ns or 0 for plan in solved if plan.result and _covers(plan.request, asked)]
    bound_ns = max(proofs) if proofs else _plain_bound_ns(graph, hardware, asked)
    single_ns = Scoreboard(graph, hardware, asked).single_stream_ns
    return Comparison(
        methods=tuple(_scored(row, bound_ns, single_ns) for row in rows),
        lower_bound_ns=bound_ns,
        single_stream_ns=single_ns,
        durations=describe_durations(graph),
        structure_only_ns=blind_ns,
        with_durations_ns=informed_ns,
        interrupted=interrupted,
        hardware=hardware,
    )


def _plain_bound_ns(graph: Graph, hardware: Hardware, asked: Request) -> int:
    """The lower bound that a solve proves with almost no work."""
    try:
        with warnings.catch_warnings(action="ignore", category=StreamplanWarning):
            result = solve_graph(
                graph,
                hardware,
                replace(asked, method="greedy", solver=None, within=None, time_limit_s=None, work_limit=1),
            ).result
    except NoPlanError as error:
        result = error.result
    return (result and result.lower_bound_ns) or 0


def _covers(request: Request | None, asked: Request) -> bool:
    """Whether a bound proved for `request` speaks of `asked`."""
    return (
        request is not None and replace(request, method=asked.method, solver=asked.solver, within=asked.within) == asked
    )


def _solved_row(graph: Graph, hardware: Hardware, request: Request, progress: Callable[[Progress], None]) -> MethodRow:
    method, began = request.method, Budget.now()
    try:
        with warnings.catch_warnings(record=True) as notes:
            warnings.simplefilter("always", StreamplanWarning)
            warnings.simplefilter("error", SolverCrashWarning)  # Another method's plan must not stand in its row.
            plan = solve_graph(graph, hardware, request, progress)
    except NoPlanError as error:
        return MethodRow(method=method, status=error.result.status, reason=error.result.reason)
    except StreamplanError as error:
        return MethodRow(method=method, status="skipped", reason=str(error))
    except Exception as error:  # noqa: BLE001 - A user's own method, or a solver, broke; the other rows still stand.
        return MethodRow(method=method, status="failed", reason=f"{type(error).__name__}: {error}")
    assert plan.result is not None
    reason = next((str(note.message) for note in notes if note.category in (StreamplanWarning, SolverWarning)), None)
    return replace(_scored_row(method, plan, plan.result, reason), seconds=Budget.now() - began)


def _given_row(graph: Graph, hardware: Hardware, name: str, plan: Plan, asked: Request) -> MethodRow:
    """Score a user's own plan, whose ops may queue as the baselines' do."""
    verdict = check_plan(graph, hardware, plan, objective=asked.objective, with_usage=True)
    if not verdict:
        return MethodRow(method=name, status="invalid", reason=verdict.reason)
    reason = None if was_solved_for(plan, graph) else "it was solved for another graph"
    excess = overflow(verdict.usage)
    row = _scored_row(name, plan, verdict, "; ".join(filter(None, (reason, excess))) or None)
    return replace(row, status=OVER_MEMORY) if excess and not asked.ignore_activations else row


def _scored_row(method: str, plan: Plan, score: Result | Verdict, reason: str | None) -> MethodRow:
    return MethodRow(
        method=method,
        status="feasible",
        devices=score.devices,
        period_ns=score.period_ns,
        moved_bytes=sum(use.sent_bytes for use in score.usage),
        streams=score.streams,
        makespan_ns=score.makespan_ns,
        events=score.events,
        queued_ns=score.queued_ns,
        reason=reason,
        plan=plan,
    )


def _scored(row: MethodRow, bound_ns: int, single_ns: int) -> MethodRow:
    if row.makespan_ns is None:
        return row
    value_ns = row.makespan_ns if row.period_ns is None else row.period_ns
    status: Status = "optimal" if value_ns == bound_ns else "feasible"
    result = Result(status=status, makespan_ns=value_ns, lower_bound_ns=bound_ns, single_stream_ns=single_ns)
    return replace(
        row, status=OVER_MEMORY if row.status == OVER_MEMORY else status, gap=result.gap, speedup=result.speedup
    )
