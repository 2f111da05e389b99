"""Simulates plans under noisy durations: to report a plan's spread, and to choose between plans."""

from dataclasses import replace

from streamplan.driver.methods import AUTO
from streamplan.driver.scoreboard import Entry, Scoreboard
from streamplan.heuristics.budget import Budget
from streamplan.models.noise import spread_of
from streamplan.models.request import Request
from streamplan.models.result import Spread
from streamplan.models.targets import stages_for

DEFAULT_NOISE = 0.1
MAX_OPS_UNASKED = 5000
"""On larger graphs the spread takes seconds, and is given only on request."""
MS_PER_OP = 0.004
"""About what the simulator takes."""
TIE_OPS = 8000
"""The most ops that are simulated to break a tie."""
TIE_MARGIN = 1.001


def samples_for(request: Request, op_count: int) -> int:
    """The number of noisy runs behind the reported spread; 0 if there is to be none."""
    asked = request.robust or request.noise is not None
    if request.noise == 0 or not op_count or (op_count > MAX_OPS_UNASKED and not asked):
        return 0
    return max(12, min(200, (200_000 if asked else 20_000) // op_count))


def reported_spread(board: Scoreboard, entry: Entry) -> Spread | None:
    """The plan's spread, on other noise than it was chosen on, so that the choice does not flatter it."""
    samples = samples_for(board.request, entry.graph.op_count)
    return _spread(board, entry, samples, 2 * board.request.seed + 1) if samples else None


def searches_scenarios(request: Request) -> bool:
    """Whether the streams of one device are searched for the least mean makespan under noise."""
    is_searched = request.method in (AUTO, "search") and not stages_for(request.target)
    return request.robust and is_searched and request.objective == "latency"


def most_robust(board: Scoreboard, budget: Budget) -> Entry | None:
    """The plan with the least mean value under noise. The worse half drops out after each round.

    The search on scenarios has already ranked the one-device plans of its graph, so only its winner stands for them.
    """
    nominees = sorted(board.nominees, key=lambda entry: entry.rank)
    searched = {id(entry.graph) for entry in nominees}
    field = nominees + [one for one in board.contenders() if one.verdict.devices > 1 or id(one.graph) not in searched]
    ops, seed = len(board.graph.ops) + 20, 2 * board.request.seed
    per_round_ms = budget.left / max(1, len(field).bit_length())
    field = field[: max(2, int(per_round_ms / (8 * ops * MS_PER_OP)))]
    while len(field) > 1 and not budget.cancelled:
        samples = max(8, min(1000, int(per_round_ms / (len(field) * ops * MS_PER_OP))))
        seed += 2 * 10**6
        field.sort(key=lambda entry: (_spread(board, entry, samples, seed).mean_ns, entry.rank))
        del field[(len(field) + 1) // 2 :]
    return field[0] if field else None


def break_tie(board: Scoreboard) -> None:
    """Of plans that are as fast and as simple as the best, put first the one with the least mean under noise."""
    tied, request = board.tied_for_best(), board.request
    if len(tied) < 2 or request.noise == 0 or request.devices != (1,):
        return
    if (samples := min(24, TIE_OPS // (len(tied) * len(board.graph.ops)))) >= 8:
        means = [_spread(board, entry, samples, 2 * request.seed).mean_ns for entry in tied]
        if min(means) * TIE_MARGIN < means[0]:
            board.keep(replace(tied[means.index(min(means))], turn=-1))


def _spread(board: Scoreboard, entry: Entry, samples: int, seed: int) -> Spread:
    noise = board.request.noise or DEFAULT_NOISE
    return spread_of(entry.graph, board.hardware, entry.plan, noise, samples, seed, board.request.objective)
