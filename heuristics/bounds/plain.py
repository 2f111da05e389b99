"""Lower bounds that need no solver. Each holds under every capacity promise and either order."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate

from streamplan.heuristics.structure.blocks import blocks
from streamplan.heuristics.structure.per_problem import per_problem
from streamplan.heuristics.structure.problem import NO_LABEL, NO_OP, Launch, Problem
from streamplan.heuristics.structure.stream_groups import fewest_streams
from streamplan.models.hardware import SLOWDOWN_SCALE


class StreamBounds:
    """Lower bounds on the makespan from longest paths and total work.

    Blocks run one after another, so their bounds add. A block needs its longest path, and room for its work.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        least = problem.least_ns
        heads = paths_with_events(problem, range(problem.size), problem.before, problem.launches)
        tails = paths_with_events(problem, range(problem.size)[::-1], problem.after)
        self.path_ns = max(map(sum, zip(heads, least, tails, strict=True)), default=0)
        latest_first = sorted(range(problem.size), key=lambda op: -heads[op]) if problem.launches else []
        later_work = accumulate(least[op] for op in latest_first)
        self._launched = [(heads[op], work_ns) for op, work_ns in zip(latest_first, later_work, strict=True)]
        """With a host: (a time, the work that cannot start before it)."""
        plain = problem.heads_ns
        self.cuts_ns = 0
        self.blocks: list[tuple[int, int]] = []
        """(the work in ns, the least time on any number of streams)"""
        for block in blocks(problem):
            if len(block) == 1:
                self.cuts_ns += least[block[0]]
                continue
            path_ns = max(plain[op] + least[op] for op in block) - plain[block[0]]
            self.blocks.append((sum(least[op] for op in block), max(path_ns, resource_bound_ns(problem, block))))
        self._most_useful = max((-(-work_ns // least_ns) for work_ns, least_ns in self.blocks if work_ns), default=1)
        """From this many streams on, every block is down to its least time."""
        self._blocks_ns: dict[int, int] = {}

    def on_exactly(self, streams: int) -> int:
        """The bound for plans that use this many streams."""
        if (useful := min(streams, self._most_useful)) not in self._blocks_ns:
            self._blocks_ns[useful] = sum(max(least_ns, -(-work_ns // useful)) for work_ns, least_ns in self.blocks)
        problem, grain = self.problem, self.problem.grain_ns
        launched_ns = max((head_ns - (-work_ns // streams) for head_ns, work_ns in self._launched), default=0)
        end_ns = -(-max(self.cuts_ns + self._blocks_ns[useful], self.path_ns, launched_ns) // grain) * grain
        end_ns = slowed_ns(problem, end_ns)
        if streams > 1 or problem.order == "free" or any(problem.least_ns[-1:]):
            end_ns -= problem.last_gap_ns
        return end_ns + problem.hardware.stream_overhead_ns * (streams - 1)

    def within(self, cap: int) -> int:
        """The bound for plans with at most `cap` streams."""
        fewest = fewest_streams(self.problem)
        most = max(fewest, min(cap, self.problem.size))
        best = floor = self.on_exactly(most)
        overhead_ns = self.problem.hardware.stream_overhead_ns
        floor -= overhead_ns * (most - 1)  # Fewer streams can save only their overhead.
        for streams in range(fewest, most):
            if floor + overhead_ns * (streams - 1) >= best:
                break
            best = min(best, self.on_exactly(streams))
        return best


def slowed_ns(problem: Problem, end_ns: int) -> int:
    """Raise a bound on the last end by the slow-down. To end that soon, the rest of the work must overlap."""
    slowdown = problem.hardware.scaled_slowdown * problem.is_exact
    return end_ns + (slowdown and slowdown * max(0, _in_turn_ns(problem) - end_ns) // SLOWDOWN_SCALE)


@per_problem
def _in_turn_ns(problem: Problem) -> int:
    """The least time in which no two kernels overlap. Other streams can hide all gaps but the last of each block."""
    kernels = (sum(problem.kernel_ns(problem.least_ns[op]) for op in block) for block in blocks(problem))
    return sum(work_ns + problem.gap_ns for work_ns in kernels if work_ns)


def resource_bound_ns(problem: Problem, ops: Sequence[int]) -> int:
    """The time that the fullest pool, or the busiest labelled stream, needs for these ops, with the last one's gap."""
    labelled: Counter[int] = Counter()
    for op in ops if problem.label_count else ():
        labelled[problem.labels[op]] += problem.least_ns[op]
    del labelled[NO_LABEL]
    needs, rows = list(labelled.values()), [problem.modes[op] for op in ops]
    gap_ns = problem.gap_ns
    for pool, size in enumerate(problem.pool_sizes):
        area = 0
        for modes in rows:
            if least := (modes[0].duration_ns - gap_ns) * modes[0].demand[pool]:
                for duration_ns, demand, _ in modes:
                    if (duration_ns - gap_ns) * demand[pool] < least:
                        least = (duration_ns - gap_ns) * demand[pool]
                area += least
        needs.append(-(-area // size) + gap_ns if area else 0)
    return max(needs, default=0)


def paths_with_events(
    problem: Problem, order: range, neighbours: Sequence[Sequence[int]], launches: Sequence[Launch] = ()
) -> list[int]:
    """For each op, the least time before it can start; or, on the reversed graph, after it ends.

    Each predecessor is either on the op's stream, where they run one after another, or on another, which costs a
    hand-over. The cheapest choice keeps on the stream those that end last.
    """
    least, hand_over = problem.least_ns, problem.hand_over_ns
    paths = [0] * problem.size
    for op in order:
        if len(near := neighbours[op]) < 2:
            paths[op] = paths[near[0]] + least[near[0]] if near else 0
        else:
            ends = sorted([(paths[other] + least[other], other) for other in near], reverse=True)
            best, first, work = math.inf, ends[0][0], 0
            for at, (_, other) in enumerate(ends, 1):
                first, work = min(first, paths[other]), work + least[other]
                best = min(best, max(first + work, ends[at][0] + hand_over if at < len(ends) else 0))
            paths[op] = int(max(ends[0][0], min(best, ends[0][0] + hand_over)))
        if launches:
            awaited, lag_ns = launches[op]
            paths[op] = max(paths[op], lag_ns + (0 if awaited == NO_OP else paths[awaited] + least[awaited]))
    return paths
