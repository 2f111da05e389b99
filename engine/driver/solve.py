"""Runs one solve, from a graph and a request to a checked plan with its result."""

import warnings
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial

from streamplan.driver.capture import CaptureAdvice
from streamplan.driver.constraint_obstacles import require_plannable
from streamplan.driver.errors import Interrupted, NoPlanError
from streamplan.driver.execution.monitor import Monitor
from streamplan.driver.execution.recovery import Recovery
from streamplan.driver.execution.runner import JobRunner, Strategy
from streamplan.driver.execution.threads import supervise, usable_cores
from streamplan.driver.methods import adapted, is_anytime
from streamplan.driver.queue_advice import QueueAdvice
from streamplan.driver.results import result_of
from streamplan.driver.robust import MS_PER_OP, break_tie, most_robust, samples_for, searches_scenarios
from streamplan.driver.scoreboard import Entry, Scoreboard
from streamplan.driver.strategy import shares
from streamplan.driver.strategy.conflicts import ConflictSearch
from streamplan.driver.strategy.fusion.account import account_of
from streamplan.driver.strategy.fusion.search import plan_fused
from streamplan.driver.strategy.fusion.trials import Trials
from streamplan.driver.strategy.pruning import prune
from streamplan.driver.strategy.simplifying import simplify
from streamplan.driver.strategy.streams.kept import place_events, request_to_keep
from streamplan.driver.strategy.sweep import sweep
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.mapping.stages.units import grouped, units_of
from streamplan.heuristics.structure.event_ids import with_event_ids
from streamplan.models.checker import load_checker
from streamplan.models.errors import StreamplanWarning
from streamplan.models.fit import require_fit
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.plan import Plan
from streamplan.models.request import Request
from streamplan.models.targets import labelled_for, stages_for
from streamplan.models.usage import overflow
from streamplan.system.collector import collector_relaxed
from streamplan.transforms.sharding.ranks import as_laid_out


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
    recovery: Recovery | None = None,
) -> Plan:
    """Run the request's strategy under supervision, and return the scoreboard's best plan with its result."""
    request = adapted(request, graph.op_count) if kept is None else request_to_keep(request, kept)
    with collector_relaxed(graph.op_count):
        require_fit(graph, hardware)
        require_plannable(graph, request)
        faults: list[Warning] = []
        workers = request.workers or usable_cores()
        budget = Budget(request.time_limit_s, request.work_limit, request.seed, workers, faults=faults)
        labelled = labelled_for(request.target, graph, request.streams[-1])
        solve = _Solve(Scoreboard(_grouped(labelled, request), hardware, request), budget, kept, recovery)
        with closing(solve.monitor):
            interrupted = supervise(solve.run, budget, partial(solve.tick, progress))
        for fault in faults.copy():
            warnings.warn(fault, stacklevel=4)
        return solve.best_plan(graph, interrupted)


class _Solve:
    def __init__(self, board: Scoreboard, budget: Budget, kept: Plan | None, recovery: Recovery | None) -> None:
        self.board, self.budget, self.kept, self.request = board, budget, kept, board.request
        self.monitor = Monitor(board, budget, recovery)
        self.trials = Trials(board) if board.request.fuse else None
        self.capture, self.queueing = CaptureAdvice(board), QueueAdvice(board)
        self.conflicts = ConflictSearch(board)
        self.most_robust: Entry | None = None

    def run(self) -> None:
        """Run the planners, keeping part of the budget for the noise samples."""
        board, budget, request, runner = self.board, self.budget, self.request, JobRunner(self.monitor)
        size = board.graph.op_count
        after_ms = size * MS_PER_OP * (samples_for(request, size) + 4) if budget.is_timed else 0
        usable = budget.left - min(after_ms, budget.left * shares.AFTERWARDS)
        is_searched = self.kept is None and is_anytime(request.method)
        simplifies = board.trade_off is not None and not stages_for(request.target)
        for_simplicity = self._kept_for_simplicity(usable, simplifies, is_searched and not request.robust)
        usable -= for_simplicity * budget.is_timed
        for_capture = usable * shares.CAPTURED * (is_searched and self.capture.is_eager and self.capture.is_host_bound)
        for_queueing = usable * shares.WITH_QUEUEING * (is_searched and self.queueing.applies)
        usable -= for_capture + for_queueing * budget.is_timed
        is_ranked = searches_scenarios(request) and self.kept is None and request.devices == (1,) and not request.fuse
        planning = budget.portion(usable * (1 - shares.ROBUST_CHOICE * (request.robust and not is_ranked)))
        with Budget.paused():
            load_checker(board.graph)
        if not self.monitor.restore():
            with self.monitor.containing(request.method):
                runner.run(self._strategy(planning))
                if not (request.robust or budget.cancelled):
                    break_tie(board)
                self._advise(runner, for_capture, for_queueing)
        if self.monitor.has_crash and is_searched and not budget.cancelled:
            with self.monitor.containing("greedy"):
                runner.run(_greedy_after_crash(board, budget))
        if board.graph.constraints and self.kept is None:
            with self.monitor.containing("the search for a conflict"):
                runner.run(self.conflicts.narrow(budget))
        if for_simplicity and not budget.cancelled:
            spare = max(0, budget.left - after_ms, min(budget.left, for_simplicity))
            self._simplify(runner, self._set_aside(spare if budget.is_timed else for_simplicity), simplifies)
        if request.robust:
            self.most_robust = most_robust(board, budget.portion(usable * shares.ROBUST_CHOICE))

    def _set_aside(self, amount: float) -> Budget:
        """A budget for a step after the search. Under a work limit it is extra."""
        return self.budget.portion(amount) if self.budget.is_timed else self.budget.lend(0, amount, 0)

    def _advise(self, runner: JobRunner, for_capture: float, for_queueing: float) -> None:
        """Find what capturing the graph, and what letting ops queue, would gain."""
        if for_capture and self.board.best() and not self.budget.cancelled:
            runner.run(self.capture.plan_captured(self.budget.portion(for_capture)))
        if for_queueing and not self.budget.cancelled:
            runner.run(self.queueing.plan(self._set_aside(for_queueing)))

    def _simplify(self, runner: JobRunner, budget: Budget, searches: bool) -> None:
        with self.monitor.containing("search"):
            if searches and self.board.trade_off:
                runner.run(simplify(self.board, self.board.trade_off, budget))
            elif chosen := self.board.chosen():
                prune(self.board, chosen, budget)

    def _kept_for_simplicity(self, usable: float, simplifies: bool, prunes: bool) -> float:
        """The budget for the search of `--within`, or else for pruning the best plan."""
        if simplifies:
            return usable * shares.SIMPLIFYING if self.budget.is_timed else max(usable, shares.PRUNING_WORK)
        least = 0 if self.budget.is_timed else shares.PRUNING_WORK
        return max(usable * shares.PRUNING, least) * (prunes and not stages_for(self.request.target))

    def _strategy(self, budget: Budget) -> Strategy:
        if self.trials:
            return plan_fused(self.trials, budget)
        return sweep(self.board, budget) if self.kept is None else place_events(self.board, budget, self.kept)

    def tick(self, progress: Callable[[Progress], None] | None) -> bool:
        """Report progress. Returns whether to give the planners up."""
        if progress:
            best, budget = self.board.best(), self.budget
            best_ns = best.value_ns if best else None
            progress(Progress(budget.used, best_ns, self.board.bound_ns(), budget.is_paused, self.request.method))
        return self.monitor.should_give_up()

    def best_plan(self, given: Graph, interrupted: bool) -> Plan:
        board, best = self.board, self.most_robust or self.board.chosen()
        try:
            result = result_of(board, best, interrupted, streams_kept=self.kept is not None)
        except KeyboardInterrupt:  # Its figures can take seconds, and an interrupted result does without those.
            result = result_of(board, best, interrupted := True, streams_kept=self.kept is not None)
        if best is None:
            result = replace(result, reason=self.conflicts.reason or result.reason, conflict=self.conflicts.conflict)
            raise KeyboardInterrupt if interrupted else NoPlanError(result)
        refusal = board.refusals.get(self.request.method) if best.method == "single" else None
        for message in filter(None, (refusal, overflow(result.usage))):
            warnings.warn(message, StreamplanWarning, stacklevel=5)
        derived = None if best.graph is board.graph or best.plan.layout else best.graph
        capture = None if interrupted else self.capture.figures(best)
        result = replace(result, with_queueing_ns=self.queueing.value_ns(board.best() or best))
        plan = replace(
            with_event_ids(best.plan),
            result=replace(result, fusion=account_of(self.trials, best) if self.trials else None, capture=capture),
            hardware=board.given_hardware,
            request=self.request,
            graph_digest=(derived or as_laid_out(given, board.given_hardware, best.plan)).digest,
            graph=derived,
        )
        if interrupted:
            raise Interrupted(plan)
        return plan


def _greedy_after_crash(board: Scoreboard, budget: Budget) -> Strategy:
    """Sweep with `greedy`, since a method that crashed may have taken with it the plan that it started from."""
    devices, share = tuple(sorted({cell.devices for cell in board.cells})), shares.AFTER_CRASH
    own = board.child(request=replace(board.request, method="greedy", solver=None, robust=False, devices=devices))
    seconds, work = budget.seconds and budget.seconds * share, budget.work and budget.work * share
    yield from sweep(own, Budget(seconds, work, budget.seed, budget.workers, parent=budget))
    for cell in own.cells if not own.request.may_derive else ():
        board.claim_bound(cell, own.bound_ns(cell))


def _grouped(graph: Graph, request: Request) -> Graph:
    if request.target and stages_for(request.target):
        return grouped(graph, units_of(graph, request.target))
    if not request.group_layers:
        return graph
    from streamplan.transforms.layers import group_layers

    return group_layers(graph)
