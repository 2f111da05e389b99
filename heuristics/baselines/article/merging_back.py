"""Merging back: an auxiliary stream that gains nothing joins another, whole."""

from collections import Counter

from streamplan.heuristics.baselines.article.capacity import Candidate, arrange
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.structure.problem import NO_LABEL, Problem


def merge_idle_streams(problem: Problem, best: Candidate, budget: Budget) -> Candidate:
    """Merge whole streams wherever the plan gets no slower.

    Lightest first, each unlabelled stream tries the heaviest and the two lightest others.
    """
    order, stream = best.schedule.order, best.schedule.stream
    load_ns: Counter[int] = Counter()
    for number, weight_ns in zip(stream, problem.least_ns, strict=True):
        load_ns[number] += weight_ns
    labelled = {number for number, label in zip(stream, problem.labels, strict=True) if label != NO_LABEL}
    for source in sorted(load_ns.keys() - labelled, key=load_ns.__getitem__):
        others = sorted(load_ns.keys() - {source}, key=load_ns.__getitem__)
        for target in dict.fromkeys(others[-1:] + others[:2]):
            if budget.exhausted:
                return best
            merged = [target if number == source else number for number in stream]
            if (trial := arrange(problem, order, merged, budget)).score < best.score:
                best, stream = trial, merged
                load_ns[target] += load_ns.pop(source)
                break
    return best
