"""Simulates plans under noisy durations: to report a plan's spread, and to choose the most robust plan."""

from streamplan.driver.scoreboard import Entry, Scoreboard
from streamplan.heuristics.budget import Budget
from streamplan.models.noise import spread_of
from streamplan.models.request import Request
from streamplan.models.result import Spread

DEFAULT_NOISE = 0.1
MAX_OPS_UNASKED = 5000
"""On larger graphs the spread takes seconds, and is given only on request."""
MS_PER_OP = 0.004
"""About what the simulator takes."""


def samples_for(request: Request, op_count: int) -> int:
    """The number of noisy runs behind the reported spread; 0 if there is to be none."""
    asked = request.robust or request.noise is not None
    if request.noise == 0 or not op_count or (op_count > MAX_OPS_UNASKED and not asked):
        return 0
    return max(12, min(200, (200_000 if asked else 20_000) // op_count))


def reported_spread(board: Scoreboard, entry: Entry) -> Spread | None:
    """The plan's spread, on other noise than it was chosen on, so that the choice does not flatter it."""
    samples = samples_for(board.request, len(entry.graph.ops))
    return _spread(board, entry, samples, 2 * board.request.seed + 1) if samples else None


def most_robust(board: Scoreboard, budget: Budget) -> Entry | None:
    """Of the plans met, the one with the least mean value under noise. The worse half drops out after each round."""
    field = board.contenders()
    ops, seed = len(board.graph.ops) + 20, 2 * board.request.seed
    per_round_ms = budget.left / max(1, len(field).bit_length())
    field = field[: max(2, int(per_round_ms / (8 * ops * MS_PER_OP)))]
    while len(field) > 1 and not budget.cancelled:
        samples = max(8, min(1000, int(per_round_ms / (len(field) * ops * MS_PER_OP))))
        seed += 2 * 10**6
        field.sort(key=lambda entry: (_spread(board, entry, samples, seed).mean_ns, entry.rank))
        del field[(len(field) + 1) // 2 :]
    return field[0] if field else None


def _spread(board: Scoreboard, entry: Entry, samples: int, seed: int) -> Spread:
    noise = board.request.noise or DEFAULT_NOISE
    return spread_of(entry.graph, board.hardware, entry.plan, noise, samples, seed, board.request.objective)
