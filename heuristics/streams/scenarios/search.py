"""Improves a schedule's mean makespan over scenarios, with the annealers that suit the problem."""

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.streams.scenarios.decoded import anneal_decoded
from streamplan.heuristics.streams.scenarios.keeper import Acceptor, Keeper
from streamplan.heuristics.streams.scenarios.samples import Scenarios
from streamplan.heuristics.streams.scenarios.simulated import anneal_simulated
from streamplan.heuristics.structure.schedule import Schedule

MAX_MODES = 200_000
"""With more modes of all ops together, the lanes would take hundreds of megabytes, and one pass the whole limit."""
DECODED = {"strict": 1.0, "windows": 0.85, "queue": 0.7}
DECODED_SHARING = 0.25
"""Under free order, the decoding annealer's share of the budget: by capacity, and where ops may share pools."""


def improve(scenarios: Scenarios, cap: int, start: Schedule, budget: Budget, accepts: Acceptor) -> Schedule:
    """Anneal from a valid schedule, and return the best one met that is accepted."""
    problem, keeper = scenarios.problem, Keeper(scenarios, start, budget, accepts)
    if problem.size < 2 or sum(map(len, problem.modes)) > MAX_MODES:
        return keeper.best
    if problem.order == "free":
        part = budget.part(DECODED_SHARING if problem.shared_pools else DECODED[problem.capacity])
        anneal_decoded(keeper, cap, part)
        budget.refund(part)
    if problem.capacity != "strict":
        anneal_simulated(keeper, cap, budget.part(1))
    return keeper.best
