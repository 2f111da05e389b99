"""The article's steps in a row, for one K. Trying each K and keeping the fastest is the driver's part."""

from collections.abc import Sequence

from streamplan.heuristics.baselines.article.capacity import Candidate, arrange, best_arrangement, best_of, in_time
from streamplan.heuristics.baselines.article.merging_back import merge_idle_streams
from streamplan.heuristics.baselines.article.physical import Strategy, labels_first, load_balance, main_stream
from streamplan.heuristics.baselines.article.weights import profile_weighted, structure_only
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.streams.draft import usable_streams
from streamplan.heuristics.structure.events import with_data_events
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Planner, Proposal, Schedule


def _best_merge(problem: Problem, cap: int, strategies: Sequence[Strategy], budget: Budget) -> Candidate:
    streams, tried = usable_streams(problem, cap), in_time(strategies, problem, budget)
    return best_of(best_arrangement(problem, strategy(problem, streams), budget) for strategy in tried)


def _weighted(*strategies: Strategy) -> Planner:
    def plan(problem: Problem, cap: int, start: Schedule | None, budget: Budget) -> Proposal:
        """The streams chosen without durations stay in the race, so the profile changes them only for the better."""
        known = profile_weighted(problem)
        best = _best_merge(known, cap, strategies, budget)
        if not budget.is_late(problem.size):
            blind = _best_merge(structure_only(problem), cap, strategies, budget).schedule
            best = best_of([best, arrange(known, blind.order, blind.stream, budget)])
        return Proposal(merge_idle_streams(known, best, budget).schedule)

    return plan


def _structure(*strategies: Strategy) -> Planner:
    def plan(problem: Problem, cap: int, start: Schedule | None, budget: Budget) -> Proposal:
        known = structure_only(problem)
        schedule = _best_merge(known, cap, strategies, budget).schedule
        return Proposal(with_data_events(known, schedule.order, schedule.stream))

    return plan


weighted = _weighted(main_stream, load_balance, labels_first)
weighted_labels_first = _weighted(labels_first)
weighted_load_balance = _weighted(load_balance)
weighted_main_stream = _weighted(main_stream)
structure = _structure(main_stream, load_balance, labels_first)
structure_labels_first = _structure(labels_first)
structure_load_balance = _structure(load_balance)
structure_main_stream = _structure(main_stream)
