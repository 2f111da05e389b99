"""One solve, from a graph and a request to a checked plan with its result."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace

from streamplan.driver.devices.sweep import plan_devices
from streamplan.driver.errors import Interrupted, NoPlanError
from streamplan.driver.fusing.account import account_of
from streamplan.driver.fusing.search import plan_fused
from streamplan.driver.fusing.trials import Trials
from streamplan.driver.kept_streams import place_events, request_to_keep
from streamplan.driver.methods import adapted, is_anytime
from streamplan.driver.results import result_of
from streamplan.driver.robust import MS_PER_OP, most_robust, samples_for
from streamplan.driver.scoreboard import Entry, Scoreboard
from streamplan.driver.threads import supervise, usable_cores
from streamplan.driver.watch import Watch, running
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.structure.event_ids import with_event_ids
from streamplan.models.errors import StreamplanWarning
from streamplan.models.fit import require_fit
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.plan import Plan
from streamplan.models.request import Request
from streamplan.models.targets import labelled_for
from streamplan.models.usage import overflow
from streamplan.system.collector import collector_relaxed


@dataclass(frozen=True, slots=True)
class Progress:
    """How a solve is going."""

    done: float
    """The share of the budget that is spent."""
    best_ns: int | None
    bound_ns: int
    starting: bool = False
    """The planners are being loaded, or on the first run compiled. That is not charged to the budget."""
    method: str = "auto"


def solve_graph(
    graph: Graph,
    hardware: Hardware,
    request: Request,
    progress: Callable[[Progress], None] | None = None,
    kept: Plan | None = None,
) -> Plan:
    with collector_relaxed(len(graph.ops)):
        return _solve(graph, hardware, request, progress, kept)


def _solve(
    graph: Graph, hardware: Hardware, request: Request, progress: Callable[[Progress], None] | None, kept: Plan | None
) -> Plan:
    request = adapted(request, len(graph.ops)) if kept is None else request_to_keep(request, kept)
    require_fit(graph, hardware)
    budget = Budget(request.time_limit_s, request.work_limit, request.seed, request.workers or usable_cores())
    labelled = labelled_for(request.target, graph, request.streams[-1])
    board = Scoreboard(_grouped(labelled, request), hardware, request)
    trials = Trials(board) if request.fuse else None

    watch = Watch(board, budget)

    def tick() -> bool:
        if progress:
            best = board.best()
            best_ns = best.value_ns if best else None
            progress(Progress(budget.used, best_ns, board.bound_ns(), budget.is_paused, request.method))
        return watch.look()

    chosen: list[Entry | None] = []

    def work() -> None:
        """What is not the planners' is for choosing under noise, and for the figures that follow."""
        after_ms = len(graph.ops) * MS_PER_OP * (samples_for(request, len(graph.ops)) + 4) if budget.work is None else 0
        usable = budget.left - min(after_ms, budget.left / 3)
        planning = budget.portion(usable * (0.7 if request.robust else 1))
        if not watch.restore():
            with running(request.method, is_job=False):
                if trials:
                    plan_fused(trials, planning)
                elif kept is None:
                    plan_devices(board, planning)
                else:
                    place_events(board, planning, kept)
        if watch.has_crash and kept is None and is_anytime(request.method) and not budget.cancelled:
            with running("greedy", is_job=False):
                _fall_back(board, budget)
        if request.robust:
            chosen.append(most_robust(board, budget.portion(usable * 0.3)))

    with watch.keeping() as faults:
        interrupted = supervise(work, budget, tick)
    for fault in faults.copy():
        warnings.warn(fault, stacklevel=4)
    best = chosen[0] if chosen else board.best()
    try:
        result = result_of(board, best, interrupted, streams_kept=kept is not None)
    except KeyboardInterrupt:  # Its figures can take seconds, and an interrupted result does without those.
        result = result_of(board, best, interrupted := True, streams_kept=kept is not None)
    if best is None:
        raise KeyboardInterrupt if interrupted else NoPlanError(result)
    result = replace(result, fusion=account_of(trials, best) if trials else None)
    refusal = board.refusals.get(request.method) if best.method == "single" else None
    for message in filter(None, (refusal, overflow(result.usage))):
        warnings.warn(message, StreamplanWarning, stacklevel=4)
    derived = None if best.graph is board.graph else best.graph
    plan = replace(
        with_event_ids(best.plan),
        result=result,
        hardware=hardware,
        request=request,
        graph_digest=(derived or graph).digest,
        graph=derived,
    )
    if interrupted:
        raise Interrupted(plan)
    return plan


def _fall_back(board: Scoreboard, budget: Budget) -> None:
    """A method that crashed may have taken with it the greedy plan that it started from."""
    request = replace(board.request, method="greedy", solver=None, robust=False)
    request = replace(request, devices=tuple(sorted({cell.devices for cell in board.cells})))
    seconds, work = budget.seconds and budget.seconds / 20, budget.work and budget.work / 20
    own = Scoreboard(board.graph, board.hardware, request, board)
    plan_devices(own, Budget(seconds, work, budget.seed, budget.workers, parent=budget))
    for cell in own.cells if not request.may_derive else ():
        board.claim_bound(cell, own.bound_ns(cell))


def _grouped(graph: Graph, request: Request) -> Graph:
    if not request.group_layers:
        return graph
    from streamplan.transforms.layers import group_layers

    return group_layers(graph)
