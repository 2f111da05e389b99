"""`article`: runs the article's steps for one number of streams. The driver tries each and keeps the fastest."""

from collections.abc import Sequence

from streamplan.heuristics.baselines.article.capacity import Candidate, arrange, best_arrangement, best_of, in_time
from streamplan.heuristics.baselines.article.merging_back import merge_idle_streams
from streamplan.heuristics.baselines.article.physical import Strategy, labels_first, load_balance, main_stream
from streamplan.heuristics.baselines.article.weights import profile_weighted, structure_only
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.streams.solution import usable_streams
from streamplan.heuristics.structure.events import with_data_events
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Proposal, Schedule

STRATEGIES = {"main-stream": main_stream, "load-balance": load_balance, "labels-first": labels_first}


def plan(
    problem: Problem,
    cap: int,
    start: Schedule | None,
    budget: Budget,
    strategy: str | None = None,
    profiled: bool = True,
) -> Proposal:
    """Plan with one of the `STRATEGIES`, or with the best of all three; with or without durations and demands.

    With a profile, the streams chosen without one still compete, so the profile changes them only for the better.
    """
    strategies = [STRATEGIES[strategy]] if strategy else list(STRATEGIES.values())
    if not profiled:
        first_run = _best_merge(structure_only(problem), cap, strategies, budget).schedule
        return Proposal(with_data_events(problem, first_run.order, first_run.stream))
    weighted = profile_weighted(problem)
    best = _best_merge(weighted, cap, strategies, budget)
    if not budget.is_late(problem.size):
        first_run = _best_merge(structure_only(problem), cap, strategies, budget).schedule
        best = best_of([best, arrange(weighted, first_run.order, first_run.stream, budget)])
    return Proposal(merge_idle_streams(weighted, best, budget).schedule)


def _best_merge(problem: Problem, cap: int, strategies: Sequence[Strategy], budget: Budget) -> Candidate:
    streams, tried = usable_streams(problem, cap), in_time(strategies, problem, budget)
    return best_of(best_arrangement(problem, strategy(problem, streams), budget) for strategy in tried)
