"""Chooses the value of GE's multi-stream option, by simulating the plan that GE makes under each."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import fields, replace

from streamplan.catalog.ascend import supports_ge_option
from streamplan.costs.describe import describe_durations
from streamplan.driver.errors import Interrupted, NoPlanError
from streamplan.driver.execution.recovery import Recovery
from streamplan.driver.scoreboard import Entry, Scoreboard
from streamplan.driver.solve import Progress, solve_graph
from streamplan.heuristics.baselines.ge_options import DEFAULT, Option, options_of
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.structure.event_ids import with_event_ids
from streamplan.models.errors import StreamplanWarning, warn
from streamplan.models.fit import require_fit
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.plan import Plan
from streamplan.models.request import Request
from streamplan.models.result import GeCandidate, GeChoice, Result, Score, SweepRow
from streamplan.models.targets import labelled_for, loose_collectives
from streamplan.models.usage import overflow
from streamplan.solvers.shared.faults import SolverWarning

OPTIONS_SHARE = 0.8
"""Of a time limit, the most that GE's plans may take. The rest goes to the search for a pass."""
CLOSE = 1.02
"""A plan on fewer streams is worth measuring if it comes this close to the best."""

OnProgress = Callable[[Progress], None] | None


def solve_ge_option(
    graph: Graph, hardware: Hardware, request: Request, progress: OnProgress = None, recovery: Recovery | None = None
) -> Plan:
    """Return the best of GE's own plans. The request's method searches for a pass, which also proves the bound."""
    require_fit(graph, hardware)
    board, budget = Scoreboard(graph, hardware, request), Budget(request.time_limit_s, request.work_limit)
    simulated: dict[Option, Entry] = {}
    complete, interrupted, pass_ns = False, False, None
    try:
        complete = _simulate(board, budget, simulated, progress)
        if board.best():
            pass_ns = _solve_for_pass(board, budget, progress, recovery)
    except KeyboardInterrupt:
        interrupted = True
    within_caps = (item for item in simulated.items() if item[1].verdict.streams <= request.streams[-1])
    ranked, result = sorted(within_caps, key=lambda item: item[1].rank), _result_of(board, interrupted)
    if not ranked:
        raise KeyboardInterrupt if interrupted else NoPlanError(result)
    option, best = ranked[0]
    choice = GeChoice(
        candidates=_worth_measuring(ranked, simulated.get(DEFAULT)),
        plans=len({_partition(entry) for _, entry in ranked}),
        complete=complete,
        pass_ns=None if pass_ns is None else min(pass_ns, best.value_ns),  # A pass can copy GE's plan.
        chip_supported=supports_ge_option(hardware.name),
    )
    if choice.chip_supported is False and option != DEFAULT:
        message = f"{hardware.name} does not support GE's multi-stream option, by ATC's manual; {option} may not apply"
        warn(message)
    if excess := overflow(result.usage):
        warn(excess)
    result = replace(result, ge_option=str(option), ge_choice=choice)
    plan = replace(
        with_event_ids(best.plan), result=result, hardware=hardware, request=request, graph_digest=graph.digest
    )
    if interrupted:
        raise Interrupted(plan)
    return plan


def _simulate(board: Scoreboard, budget: Budget, simulated: dict[Option, Entry], progress: OnProgress) -> bool:
    """Offer each of GE's distinct plans to the board. Return whether there was time for all of them."""
    graph, request = board.graph, board.request
    device = next((op.device for op in graph.ops if op.device is not None), 0)
    problem = board.problem_on(device)
    has_collectives = any(op.collective for op in graph.ops)
    for option, schedule in options_of(problem, graph, request.streams[-1]):
        if budget.used > OPTIONS_SHARE and board.best():
            return False
        if schedule is None:
            continue
        plan = schedule.to_plan(problem, device)
        if has_collectives and any(loose_collectives(graph, (stream.ops for stream in plan.streams))):
            board.refusals[option.method] = f"under {option}, GE would not keep the collectives in order"
        elif entry := board.offer(plan, option.method, board.next_turn()):
            simulated[option] = entry
        if progress:
            best = board.best()
            progress(Progress(budget.used, best.value_ns if best else None, 0, method=str(option)))
    return True


def _solve_for_pass(board: Scoreboard, budget: Budget, progress: OnProgress, recovery: Recovery | None) -> int | None:
    """Return the makespan of the best plan found for a pass, and give the board the bounds that were proved."""
    graph, request = board.graph, replace(board.request, target="ge-pass", noise=0)
    if request.time_limit_s:
        request = replace(request, time_limit_s=max(budget.left / 1000, request.time_limit_s / 20))

    def solved(asked: Request, recovery: Recovery | None = None) -> Result | None:
        """Silence the warnings about its plan, which nobody gets, but not those about a solver's faults."""
        try:
            with warnings.catch_warnings(action="ignore", category=StreamplanWarning):
                warnings.simplefilter("default", SolverWarning)
                return solve_graph(graph, board.given_hardware, asked, progress, None, recovery).result
        except NoPlanError:
            return None

    for_pass = proof = solved(request, recovery)
    if request.group_layers or labelled_for(request.target, graph, request.streams[-1]) is not graph:
        # That bound holds only under a rule which GE's own plans need not keep.
        plain = replace(request, target=None, group_layers=False, method="greedy", solver=None)
        proof = solved(replace(plain, time_limit_s=None, work_limit=1))
    for cell, row in zip(board.cells, proof.sweep if proof else (), strict=False):
        board.claim_bound(cell, row.lower_bound_ns or 0)
    return for_pass.makespan_ns if for_pass else None


def _result_of(board: Scoreboard, interrupted: bool) -> Result:
    def explained(row: SweepRow) -> SweepRow:
        if row.makespan_ns is not None or board.fastest_overflow_ns is not None:
            return row
        why = "GE's option makes no plan on so few streams, as each label takes one of its own; raise --streams"
        return replace(row, reason=board.refusals[min(board.refusals)] if board.refusals else why)

    rows, best = [explained(board.row(cell)) for cell in board.cells], board.best()
    score = {field.name: getattr(rows[-1], field.name) for field in fields(Score)}
    if rows[-1].streams_used == 1:
        score["reason"] = "no value of GE's option that was simulated is faster"
    return Result(
        **score,
        devices=rows[-1].devices_used,
        streams=rows[-1].streams_used,
        single_stream_ns=board.single_stream_ns,
        durations=describe_durations(board.graph),
        interrupted=interrupted,
        usage=best.verdict.usage if best else (),
        sweep=tuple(rows),
    )


def _partition(entry: Entry) -> frozenset[tuple[str, ...]]:
    return frozenset(stream.ops for stream in entry.plan.streams)


def _worth_measuring(ranked: Sequence[tuple[Option, Entry]], default: Entry | None) -> tuple[GeCandidate, ...]:
    """Pick each strategy's best plan, the leanest of those close to the best, and the default to measure them against.

    A plan is left out if it does not beat the default, or has the streams of a better one.
    """
    best = ranked[0]
    faster = [item for item in ranked if default is None or item[1].value_ns < default.value_ns]
    picks = [best, *{option.strategy: (option, entry) for option, entry in reversed(faster)}.values()]
    if close := [item for item in faster if item[1].value_ns <= CLOSE * best[1].value_ns]:
        picks.append(min(close, key=lambda item: item[1].verdict.streams))
    distinct: dict[frozenset[tuple[str, ...]], tuple[Option, Entry]] = {}
    for option, entry in sorted(picks, key=lambda item: item[1].rank):
        distinct.setdefault(_partition(entry), (option, entry))
    chosen = dict(distinct.values()) | ({DEFAULT: default} if default else {})
    return tuple(
        GeCandidate(str(option), entry.value_ns, entry.verdict.streams, entry.verdict.events)
        for option, entry in chosen.items()
    )
