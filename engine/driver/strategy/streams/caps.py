"""Plans one device at each cap on streams, by the method that was asked for."""

from collections.abc import Sequence

from streamplan.driver.constraint_obstacles import claim_on_one_device
from streamplan.driver.execution.runner import Round, Strategy
from streamplan.driver.execution.start_up import load_planners
from streamplan.driver.methods import AUTO, METHODS
from streamplan.driver.reasons import claim_obstacles
from streamplan.driver.robust import DEFAULT_NOISE, searches_scenarios
from streamplan.driver.scoreboard import Cell, Scoreboard
from streamplan.driver.strategy import shares
from streamplan.driver.strategy.streams import large_graphs
from streamplan.driver.strategy.streams.baselines import QUICK, SLOW, baseline_rounds
from streamplan.driver.strategy.streams.memory import within_memory
from streamplan.driver.strategy.streams.race import Race, prove_bounds
from streamplan.driver.strategy.streams.search import StreamSearch
from streamplan.heuristics.bounds.plain import StreamBounds
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.structure.schedule import one_stream
from streamplan.solvers.shared.faults import contained

SHORT_LIMIT_MS = 3000
"""Under a shorter time limit, `auto` keeps most of it for the search, unless the graph is tiny."""


def plan_streams(board: Scoreboard, budget: Budget, device: int) -> Strategy:
    """Claim what is plain about each row, and run the method on the rows that stay open."""
    problem, widest = board.problem_on(device), Cell(1, board.request.streams[-1])
    claim_obstacles(board, problem)
    if problem.constraints:
        claim_on_one_device(board, problem)
    if board.obstacle(widest):
        return
    method = board.request.method if board.request.method in (AUTO, *METHODS) else "greedy"
    most, search = board.usable_streams(), StreamSearch(problem, board, device)
    if problem.label_count <= 1:
        search.offer(one_stream(problem), "single", 1)
    with contained("the bounds", budget):
        bounds = StreamBounds(problem)
        for cap in board.request.streams:
            board.claim_bound(Cell(1, cap), bounds.within(min(cap, most)))

    def plan(search: StreamSearch, budget: Budget, caps: Sequence[int]) -> Strategy:
        load_planners(method)
        if searches_scenarios(board.request):
            yield from _run_robust(search, budget, method, caps)
        else:
            yield from _run_method(search, budget, method, caps)

    yield from within_memory(search, budget, method, plan)
    board.claim_bound(widest, board.bound_ns(Cell(1, most)))
    if reason := board.obstacle(Cell(1, most)):
        board.claim_impossible(widest, reason)


def _run_method(search: StreamSearch, budget: Budget, method: str, caps: Sequence[int]) -> Strategy:
    kind = "search" if method == AUTO else METHODS[method].kind
    caps = large_graphs.affordable_caps(search, budget, method, caps)
    has_few_checks = large_graphs.has_few_checks(search, budget, method)
    if method == AUTO:
        yield from _run_direct_methods(search, budget, caps, has_few_checks)
    if method == "greedy" and large_graphs.is_very_large(search):
        yield from large_graphs.one_plan(search, budget, search.open_caps(caps))
        return
    if kind == "exact":
        yield from prove_bounds(search, budget, caps)
        yield from _run_exact(search, budget, method, caps)
    elif has_few_checks:
        yield from large_graphs.one_round(search, budget, method, search.open_caps(caps))
    elif kind == "direct":
        tried = caps[::-1] if METHODS[method].picks_streams else search.open_caps(caps)
        if large_graphs.has_slow_passes(search, budget) and method != "greedy":
            yield from large_graphs.cap_by_cap(search, budget, method, tried)
        else:
            yield Round(search, [search.job(method, cap) for cap in tried], budget, 1)
    else:
        yield from Race(search, budget, method, caps).rounds()
    is_rushed = has_few_checks and large_graphs.is_very_large(search)
    if (method in (AUTO, "greedy", "dp") or kind != "direct") and not is_rushed:
        with contained("merge-back", budget):
            _merge_back(search, budget, caps[-1])


def _run_robust(search: StreamSearch, budget: Budget, method: str, caps: Sequence[int]) -> Strategy:
    """Plan for the given durations, and go on from those plans under noise."""
    from streamplan.driver.strategy.streams.scenarios import search_under_noise

    yield from _run_method(search, part := budget.part(shares.ROBUST_SWEEP[search.problem.order]), method, caps)
    budget.refund(part)
    yield from search_under_noise(search, budget.part(1), caps[-1], search.board.request.noise or DEFAULT_NOISE)


def _run_direct_methods(search: StreamSearch, budget: Budget, caps: Sequence[int], has_few_checks: bool) -> Strategy:
    """Begin `auto` with the very sweeps of `greedy` and `dp`, and with the baselines, so that it loses to none."""
    work = budget.left

    def lent(share: shares.Included) -> Budget:
        return budget.lend(share.of_time, work, share.charged_work)

    is_short = budget.is_timed and budget.left < SHORT_LIMIT_MS and not search.checks.affords(budget, 1000)
    dp, quick = shares.DP, shares.QUICK_BASELINES
    if has_few_checks:
        dp, quick = shares.DP_FEW_CHECKS, shares.QUICK_BASELINES_FEW_CHECKS
    elif is_short:  # They would leave the search no time. A baseline's plan is seldom valid unless ops may queue.
        may_queue = search.problem.capacity == "queue"
        dp, quick = shares.DP_SHORT, shares.QUICK_BASELINES_SHORT_QUEUE if may_queue else shares.QUICK_BASELINES_SHORT
    yield from _include(search, lent(shares.GREEDY), "greedy", caps)
    if has_few_checks and large_graphs.is_very_large(search) and search.problem.capacity != "queue":
        return  # One pass of `dp` or of a baseline would take the search's time, and the latter's ops would queue.
    if not budget.is_timed or search.checks.affords(budget, 8):
        yield from _include(search, lent(dp), "dp", caps)
    yield from baseline_rounds(search, lent(quick), QUICK, search.open_caps(caps))
    if not (is_short or large_graphs.has_slow_passes(search, budget) or search.is_settled(caps[-1])):
        yield from baseline_rounds(search, lent(shares.SLOW_BASELINES), SLOW, search.open_caps(caps))


def _include(search: StreamSearch, budget: Budget, method: str, caps: Sequence[int]) -> Strategy:
    """Run a method that sees no other's plans, as when it is asked for by name, and keep what it finds."""
    alone = StreamSearch(search.problem, search.board, search.device, search.checks)
    yield from _run_method(alone, budget, method, caps)
    for cap, found in alone.found.items():
        search.keep(found, cap)


def _run_exact(search: StreamSearch, budget: Budget, method: str, caps: Sequence[int]) -> Strategy:
    """Solve the largest cap first, since its model covers all plans and its bound holds for every row."""
    for at, cap in enumerate(reversed(caps)):
        if not search.is_settled(cap):
            lower = sum(not search.is_settled(other) for other in caps if other < cap)
            found = search.best_within(cap)
            start = found.schedule if found and found.schedule.stream_count > 1 else None
            share = shares.WIDEST_PROOF if lower and not at else 1 / (lower + 1)
            yield Round(search, [search.job(method, cap, start)], budget, shares.LAST * share)


def _merge_back(search: StreamSearch, budget: Budget, cap: int) -> None:
    """Offer the best plan without the streams that do not pay for themselves."""
    found, is_free = search.best_within(cap), search.problem.order == "free"
    if found and is_free and found.schedule.stream_count > 1 and search.checks.affords(budget, 3):
        from streamplan.heuristics.streams.merge_back import merge_back

        rest = budget.portion(budget.left - 2 * search.checks.ms)
        merged = merge_back(search.problem, found.schedule, found.entry.value_ns, rest)
        if merged is not found.schedule:
            search.offer(merged, found.entry.method, merged.stream_count)
