"""Merging: the three strategies that put M logical streams on K physical ones. Each gives every op's stream.

In all of them a labelled op stays on its label's stream.
"""

import heapq
from collections.abc import Callable

from streamplan.heuristics.baselines.article.logical import logical_streams
from streamplan.heuristics.baselines.article.occupancy import Occupancy
from streamplan.heuristics.structure.problem import NO_LABEL, Problem

Strategy = Callable[[Problem, int], list[int]]


def labels_first(problem: Problem, streams: int) -> list[int]:
    """A label draws its whole logical stream along. The others go, heaviest first, to the stream with least work."""
    stream, total_ns, weights = list(problem.labels), [0] * streams, problem.least_ns
    unlabelled = []
    for path in logical_streams(problem):
        label = next((stream[op] for op in path if stream[op] != NO_LABEL), NO_LABEL)
        if label == NO_LABEL:
            unlabelled.append((sum(weights[op] for op in path), path))
            continue
        for op in path:
            label = stream[op] = label if stream[op] == NO_LABEL else stream[op]
            total_ns[label] += weights[op]
    lightest = sorted(zip(total_ns, range(streams), strict=True))
    for weight_ns, path in sorted(unlabelled, key=lambda entry: -entry[0]):
        load_ns, chosen = lightest[0]
        heapq.heapreplace(lightest, (load_ns + weight_ns, chosen))
        for op in path:
            stream[op] = chosen
    return stream


def load_balance(problem: Problem, streams: int) -> list[int]:
    """Each logical stream joins the one with least work while it runs, and of those the one with least in all."""
    occupancy = Occupancy(problem, streams)
    for path in occupancy.paths:
        *_, chosen = min(zip(occupancy.overlaps_ns(path), occupancy.total_ns, range(streams), strict=True))
        occupancy.place(path, chosen)
    return occupancy.stream


def main_stream(problem: Problem, streams: int) -> list[int]:
    """The heaviest logical stream is the main one. Others fill its idle windows, unless leaving is worth the events.

    The auxiliary streams are filled likewise, so a further one is opened only when it is needed.
    """
    occupancy, hand_over_ns = Occupancy(problem, streams), problem.hand_over_ns
    for path in occupancy.paths:
        costs_ns = occupancy.overlaps_ns(path)
        for op in path.ops:
            for other in (*problem.before[op], *problem.after[op]):
                if occupancy.stream[other] != NO_LABEL:
                    costs_ns[occupancy.stream[other]] -= hand_over_ns
        occupancy.place(path, costs_ns.index(min(costs_ns)))
    return occupancy.stream
