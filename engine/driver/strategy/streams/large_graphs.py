"""The strategies for a graph so large that a time limit has room to check only a few plans."""

from collections.abc import Sequence

from streamplan.driver.execution.runner import Round, Strategy, slots_of
from streamplan.driver.methods import AUTO
from streamplan.driver.strategy import shares
from streamplan.driver.strategy.streams.search import StreamSearch
from streamplan.heuristics.budget import LARGE_OPS, Budget

FEW_CHECKS = 40
MANY_CHECKS = 200
"""With time for fewer, a very large graph is searched in one round. Its compiled checks cost less than a pass."""
VERY_LARGE_OPS = 30_000
EVENTS_FACTOR = 2.0
"""How much longer it takes to check a plan with events than the one-stream plan, which was timed."""


def has_slow_passes(search: StreamSearch, budget: Budget) -> bool:
    """Whether one pass over the graph, which cannot be cut short, may take a good part of a time limit."""
    return budget.is_timed and search.problem.size > LARGE_OPS


def has_few_checks(search: StreamSearch, budget: Budget, method: str) -> bool:
    """Whether the time limit holds too few checks of a plan for the method's usual rounds."""
    is_ours = method in (AUTO, "search", "greedy")
    needed = MANY_CHECKS if is_very_large(search) else FEW_CHECKS
    return is_ours and has_slow_passes(search, budget) and not search.checks.affords(budget, needed)


def is_very_large(search: StreamSearch) -> bool:
    """Whether `greedy` makes one plan in a few passes, and not one for each cap by every rule."""
    problem = search.problem
    return problem.size > VERY_LARGE_OPS and problem.order == "free" and not problem.constraints


def affordable_caps(search: StreamSearch, budget: Budget, method: str, caps: Sequence[int]) -> Sequence[int]:
    """Lower the caps that are too wide for our list scheduling to end in time. Their rows get narrower plans."""
    if not has_slow_passes(search, budget) or method not in (AUTO, "search", "greedy", "dp", "lns"):
        return caps
    from streamplan.heuristics.streams.width import affordable_streams

    widest = affordable_streams(search.problem, caps[-1], budget.left * shares.ONE_PASS)
    return sorted({min(cap, widest) for cap in caps})


def one_plan(search: StreamSearch, budget: Budget, caps: Sequence[int]) -> Strategy:
    """Plan the widest cap in a few passes, and narrower ones only until the checker takes a plan."""
    for cap in sorted(caps, reverse=True):
        yield Round(search, [search.job("greedy-large", cap)], budget, shares.ONE_PLAN)
        if cap in search.found or budget.exhausted:
            return


def one_round(search: StreamSearch, budget: Budget, method: str, caps: Sequence[int]) -> Strategy:
    """Plan the first few caps once. A search goes on from the best plans, or else begins with list scheduling."""
    checks, found = search.checks, search.found
    planned = sorted((cap for cap in caps if cap > 1 and cap in found), key=lambda cap: found[cap].entry.rank)
    if not planned:
        checks.record(checks.ms * EVENTS_FACTOR)
    if method == AUTO and not checks.affords(budget, 2):
        return
    if planned and is_very_large(search):  # Fewer streams decode sooner, so one worker tries that.
        start = found[planned[0]].schedule
        widths = [start.stream_count, max(2, search.problem.label_count, start.stream_count * 2 // 3)]
        widths = list(dict.fromkeys(widths))[: slots_of(budget)]
        yield Round(search, [search.job("search-large", width, start) for width in widths], budget, 1)
        return
    most_events = search.problem.hardware.max_events
    lacks_events = most_events is not None and 2 * most_events < sum(map(len, search.problem.before))
    count = checks.affordable(budget, shares.LARGE_GREEDY_CHECKS)
    if method != "greedy":
        count = min(slots_of(budget), checks.affordable(budget, shares.LARGE_SEARCH_CHECKS))
        method = "search-large" if search.problem.order == "free" else "search"
    # Where events run short, fewer streams often win. The large-graph search tries them itself, if it has no start.
    count = max(count, 2 if lacks_events and method != "search-large" else 1)
    if planned and not (lacks_events and method == "search-large"):
        yield Round(search, [search.job(method, cap, found[cap].schedule) for cap in planned[:count]], budget, 1)
    else:
        yield Round(search, [search.job(method, cap) for cap in caps[:count]], budget, 1)


def cap_by_cap(search: StreamSearch, budget: Budget, method: str, caps: Sequence[int]) -> Strategy:
    """Run a direct method on one cap after another, while there is time for another run as long as the last."""
    search.checks.record(search.checks.ms * EVENTS_FACTOR)
    took_ms = 0.0
    for at, cap in enumerate(caps):
        if at and (budget.exhausted or budget.left < 1.1 * took_ms):
            return
        left_ms = budget.left
        yield Round(search, [search.job(method, cap)], budget, 1 / min(2, len(caps) - at))
        took_ms = left_ms - budget.left
