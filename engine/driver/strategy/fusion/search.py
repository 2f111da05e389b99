"""Chooses which merges to try, and shares the budget between them and the unfused graph."""

from collections import deque
from collections.abc import Generator
from dataclasses import replace
from itertools import combinations

from streamplan.driver.execution.runner import Round, Strategy
from streamplan.driver.methods import is_anytime
from streamplan.driver.strategy import shares
from streamplan.driver.strategy.fusion.claims import claim_proved, claim_relaxed
from streamplan.driver.strategy.fusion.trials import NONE, Choice, Trials
from streamplan.driver.strategy.sweep import sweep
from streamplan.heuristics.budget import Budget
from streamplan.models.request import Request

SMALL_OPS, FEW_JOINTS = 40, 4
"""Up to both, every choice is solved as it was asked for."""
SOLVE_MS_PER_OP = 0.1
"""About the least that it takes to build a graph, and to make and check one plan for it."""
ACCOUNT_MS_PER_JOINT = 0.04
"""Kept back for listing the merges."""


def plan_fused(trials: Trials, budget: Budget) -> Strategy:
    board, request = trials.board, trials.board.request
    least_ms = 2 + len(board.graph.ops) * SOLVE_MS_PER_OP * (3 if request.devices[-1] > 1 else 1)
    if not trials.all:
        yield from sweep(board, budget)
        return
    if budget.is_timed:
        budget = budget.portion(
            budget.left - min(len(trials.all) * ACCOUNT_MS_PER_JOINT, budget.left * shares.FUSION_ACCOUNT)
        )
    claim_relaxed(trials, budget.part(shares.FUSION_BOUNDS) if budget.left >= 4 * least_ms else None)
    if len(board.graph.ops) <= SMALL_OPS and len(trials.all) <= FEW_JOINTS:
        yield from _try_all(trials, budget)
    elif budget.left * shares.FUSION_TRIALS < 4 * least_ms:
        yield from _try_two(trials, budget, least_ms)
    else:
        if request.min_devices:
            yield from trials.run(NONE, request, budget.part(shares.EACH_MINIMUM))
        choice = yield from _choose(trials, budget.part(shares.FUSION_TRIALS), least_ms)
        # The less that fusing seems to win, the likelier it is that a search on the unfused graph makes up for it.
        share = shares.FUSED_CLEAR_GAIN if trials.rank(choice) < 0.95 * trials.rank(NONE) else shares.FUSED
        if choice and not budget.cancelled:
            yield from trials.run(choice, request, budget.part(share))
        if not (budget.cancelled or trials.is_settled(NONE)):
            yield from trials.run(NONE, request, budget.portion(budget.left))
    claim_proved(trials)


def _try_all(trials: Trials, budget: Budget) -> Strategy:
    """Solve every choice, and give the rest of the budget to the best and to the unfused graph, if they are open."""
    request, joints = trials.board.request, sorted(trials.all)
    choices = [frozenset(some) for size in range(len(joints), 0, -1) for some in combinations(joints, size)]
    half = budget.part(shares.EVERY_CHOICE)
    for at, choice in enumerate([NONE, *choices]):
        if at < 2 or not budget.exhausted:
            yield from trials.run(choice, request, half.portion(half.left / (len(choices) + 1 - at)))
    leaders = dict.fromkeys([min(trials.values_ns, key=trials.rank), NONE])
    for at, choice in enumerate(leaders):
        if not (budget.exhausted or trials.is_settled(choice)):
            yield from trials.run(choice, request, budget.portion(budget.left / (len(leaders) - at)))


def _try_two(trials: Trials, budget: Budget, least_ms: float) -> Strategy:
    """Solve with no merge and with the safest ones, where there is time for two solves at most."""
    request = trials.board.request
    has_room = not budget.is_timed or budget.left >= 2 * least_ms
    yield from trials.run(NONE, request, budget.part(shares.UNFUSED_OF_TWO if has_room else 1))
    if has_room and not budget.cancelled and (not budget.is_timed or budget.left >= least_ms):
        yield from trials.run(trials.chains.in_line() or trials.all, request, budget.portion(budget.left))


def _choose(trials: Trials, budget: Budget, least_ms: float) -> Generator[Round, None, Choice]:
    """Pick the merges by local search: flip groups of joints between like op types, then their halves, down to one."""
    request, ops = _quick(trials), trials.board.graph.ops
    each = max(2 * least_ms, budget.left / (2 * len(trials.all) + 2))

    scores: dict[Choice, float] = {}

    def best_of(*choices: Choice) -> Generator[Round, None, Choice]:
        for choice in choices:
            if choice not in scores:
                yield from trials.run(choice, request, budget.portion(each))
                scores[choice] = trials.rank(choice)
        return min(choices, key=scores.__getitem__)

    in_line = trials.chains.in_line()
    yield from best_of(NONE)
    chosen = yield from best_of(trials.all, in_line, NONE)
    alike: dict[object, list[int]] = {}
    for at, joint in enumerate(trials.chains.joints):
        alike.setdefault((at in in_line, ops[joint[0]].type, ops[joint[-1]].type), []).append(at)
    blocks = deque(alike.values())
    while blocks and budget.left >= least_ms:
        block = blocks.popleft()
        flipped = chosen.difference(block) if chosen.issuperset(block) else chosen.union(block)
        chosen = yield from best_of(chosen, flipped)
        if len(block) > 1:
            blocks += [block[: len(block) // 2], block[len(block) // 2 :]]
    return chosen


def _quick(trials: Trials) -> Request:
    """The request for a quick trial: only the widest row, by a method that does not search."""
    request, widest = trials.board.request, trials.board.cells[-1]
    method = "greedy" if is_anytime(request.method) else request.method
    return replace(request, method=method, streams=(widest.streams,), devices=(widest.devices,), min_devices=False)
