"""Estimates how many streams list scheduling has time for. Where cores are short, its time grows as their cube."""

import time

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.streams.priority_rules import priority_rules
from streamplan.heuristics.streams.solution import StreamSolution, usable_streams
from streamplan.heuristics.structure.problem import Problem

ALWAYS_AFFORDABLE = 8
SLICE_OPS, SAMPLE_SHARE = 128, 0.1


def affordable_streams(problem: Problem, cap: int, most_ms: float) -> int:
    """The cap, or fewer streams if a sample says that one pass over the graph would take longer than that."""
    fewest, streams = max(ALWAYS_AFFORDABLE, problem.label_count), cap
    while streams > fewest and not _is_quick(problem, streams, most_ms):
        streams = max(fewest, usable_streams(problem, streams) * 2 // 3)
    return streams


def _is_quick(problem: Problem, streams: int, most_ms: float) -> bool:
    """Whether decoding a sample says that a whole pass would end within `most_ms`.

    The first ops meet empty streams and are placed sooner, so each half of the sample must keep pace.
    """
    solution, sample = StreamSolution(problem, streams, Budget(work=0)), max(2, round(problem.size * SAMPLE_SHARE))
    solution.take(*priority_rules(problem)[0])
    solution.decode(0, 0)  # Loading the decoder must not count as its pace.
    for ends in (range(sample // 2), range(sample // 2, sample)):
        deadline = time.thread_time() + most_ms / 1000 * len(ends) / problem.size
        for begin in ends[::SLICE_OPS]:
            solution.decode(begin, min(ends.stop, begin + SLICE_OPS))
            if time.thread_time() > deadline:
                return False
    return True
