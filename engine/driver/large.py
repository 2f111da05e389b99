"""The strategy for a graph so large that the time limit has room to check only a few plans."""

from collections.abc import Sequence

from streamplan.driver.methods import AUTO
from streamplan.driver.rounds import Job, Rounds
from streamplan.heuristics.budget import LARGE_OPS

MAX_CHECKS = 40
EVENTS_FACTOR = 2.0
"""How much longer it takes to check a plan with events than the one-stream plan, which was timed."""
PASS_SHARE = 0.1
"""The most of the budget that one pass of list scheduling may take."""


def is_big(rounds: Rounds) -> bool:
    """Whether a step that cannot be cut short may take a good part of a time limit."""
    return rounds.timed and rounds.problem.size > LARGE_OPS


def is_large(rounds: Rounds, method: str) -> bool:
    return is_big(rounds) and method in (AUTO, "search", "greedy") and not rounds.affords(MAX_CHECKS)


def narrowed(rounds: Rounds, method: str, caps: Sequence[int]) -> Sequence[int]:
    """Without the caps that are too wide for our list scheduling to end in time. Their rows get narrower plans."""
    if not is_big(rounds) or method not in (AUTO, "search", "greedy", "dp", "lns"):
        return caps
    from streamplan.heuristics.streams.width import affordable_streams

    widest = affordable_streams(rounds.problem, caps[-1], rounds.budget.left * PASS_SHARE)
    return sorted({min(cap, widest) for cap in caps})


def plan_large(rounds: Rounds, method: str, caps: Sequence[int]) -> None:
    """One round, on the first few caps. A search goes on from the best plans, or else begins with the recipes."""
    planned = sorted((cap for cap in caps if cap > 1 and cap in rounds.found), key=lambda c: rounds.found[c].entry.rank)
    if not planned:
        rounds.check_ms *= EVENTS_FACTOR
    if method == AUTO and not rounds.affords(2):
        return
    most_events = rounds.problem.hardware.max_events
    is_short = most_events is not None and 2 * most_events < sum(map(len, rounds.problem.before))
    count = rounds.affordable(0.6) if method == "greedy" else min(rounds.lanes, rounds.affordable(0.3))
    if method != "greedy":
        method = "search-hasty" if rounds.problem.order == "free" else "search"
    # Where events run short, fewer streams often win. The hasty search tries them by itself, from the recipes.
    count = max(count, 2 if is_short and method != "search-hasty" else 1)
    if planned and not (is_short and method == "search-hasty"):
        rounds.run([Job(method, cap, rounds.found[cap].schedule) for cap in planned[:count]], 1)
    else:
        rounds.run([Job(method, cap) for cap in caps[:count]], 1)


def plan_in_turn(rounds: Rounds, method: str, caps: Sequence[int]) -> None:
    """A direct method on one cap after another, while there is time for another run as long as the last."""
    rounds.check_ms *= EVENTS_FACTOR
    took_ms = 0.0
    for at, cap in enumerate(caps):
        if at and (rounds.budget.exhausted or rounds.budget.left < 1.1 * took_ms):
            return
        left_ms = rounds.budget.left
        rounds.run([Job(method, cap)], 1 / min(2, len(caps) - at))
        took_ms = left_ms - rounds.budget.left
