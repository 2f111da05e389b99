"""`heft`: by falling upward rank, each op goes where it finishes first, which may be a gap between two others.

Source: Topcuoglu, Hariri and Wu, IEEE TPDS 13(3), 2002, the paper that mackncheesiest/heft implements. A processor
is a stream, and an edge between two costs one event's latency and wait.
"""

from bisect import bisect_left
from collections.abc import Sequence

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.structure.events import with_data_events
from streamplan.heuristics.structure.per_problem import per_problem
from streamplan.heuristics.structure.problem import NO_LABEL, NO_OP, Problem
from streamplan.heuristics.structure.schedule import Proposal, Schedule


class _StreamGaps:
    """One stream's end, and its gaps in order of time. Gaps that no op fits are forgotten."""

    def __init__(self, shortest_ns: int) -> None:
        self.shortest_ns, self.end_ns, self.widest_ns = shortest_ns, 0, -1
        self.gaps: list[tuple[int, int]] = []
        """(end, start)"""

    def earliest(self, ready_ns: int, duration_ns: int) -> int:
        if ready_ns < self.end_ns and duration_ns <= self.widest_ns:
            first, gaps = bisect_left(self.gaps, (ready_ns + duration_ns, 0)), self.gaps
            for at in range(first, len(gaps)):
                if gaps[at][0] - gaps[at][1] >= duration_ns:
                    return max(ready_ns, gaps[at][1])
            if not first:
                self.widest_ns = duration_ns - 1
        return max(ready_ns, self.end_ns)

    def take(self, start_ns: int, finish_ns: int) -> None:
        if start_ns >= self.end_ns:
            at, left = len(self.gaps), [(start_ns, self.end_ns)]
            self.end_ns = finish_ns
        else:
            at = bisect_left(self.gaps, (finish_ns, 0))
            left = [(start_ns, self.gaps[at][1]), (self.gaps[at][0], finish_ns)]
        self.gaps[at : at + 1] = [(end, start) for end, start in left if end - start >= self.shortest_ns]
        self.widest_ns = max(self.widest_ns, *(end - start for end, start in left))


def plan(problem: Problem, cap: int, start: Schedule | None, budget: Budget) -> Proposal:
    durations, lag_ns = [modes[0].duration_ns for modes in problem.modes], problem.hand_over_ns
    shortest_ns = min(filter(None, durations), default=1)
    gaps = [_StreamGaps(shortest_ns) for _ in range(min(cap, problem.size))]
    stream, finish, used = [0] * problem.size, [0] * problem.size, problem.label_count
    for op in _by_upward_rank(problem):
        latest: dict[int, int] = {}
        for other in problem.before[op]:
            latest[stream[other]] = max(latest.get(stream[other], 0), finish[other])
        arrivals = sorted([(end_ns + lag_ns, number) for number, end_ns in latest.items()], reverse=True)[:2]
        (last_ns, last_stream), (other_ns, _), *_ = *arrivals, (0, -1), (0, -1)
        local_ns, label, duration_ns = max(last_ns - lag_ns, other_ns), problem.labels[op], durations[op]
        if problem.launches:
            awaited, launch_ns = problem.launches[op]
            launch_ns += 0 if awaited == NO_OP else finish[awaited]
            local_ns, last_ns = max(local_ns, launch_ns), max(last_ns, launch_ns)
        start_ns, stream[op] = min(
            (gaps[number].earliest(local_ns if number == last_stream else last_ns, duration_ns), number)
            for number in (range(min(used + 1, len(gaps))) if label == NO_LABEL else [label])
        )
        finish[op], used = start_ns + duration_ns, max(used, stream[op] + 1)
        gaps[stream[op]].take(start_ns, finish[op])
    order = sorted(range(problem.size), key=lambda op: (finish[op] - durations[op], finish[op]))
    return Proposal(with_data_events(problem, order, stream))


@per_problem
def _by_upward_rank(problem: Problem) -> Sequence[int]:
    rank, lag_ns = [0] * problem.size, problem.hand_over_ns
    for op in reversed(range(problem.size)):
        rank[op] = problem.modes[op][0].duration_ns + max([lag_ns + rank[to] for to in problem.after[op]], default=0)
    return problem.launchable(sorted(range(problem.size), key=lambda op: -rank[op]))
