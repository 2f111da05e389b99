"""The values of GE's option `ge.autoMultistreamParallelMode`, and the plan that GE makes under each.

Source: hicann/ge, compiler/graph/build/stream/stream_utils.cc and dag_stream_allocator_pass.cc.
"""

from collections.abc import Iterator
from typing import NamedTuple

from streamplan.heuristics.baselines import ge_load_balance, ge_main_stream, ge_weighted
from streamplan.heuristics.baselines.ge_engines import by_engine
from streamplan.heuristics.baselines.ge_merge import MAX_STREAMS
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Schedule
from streamplan.models.graph import Graph

WEIGHTED = "WeightedLoadBalance"
_STRATEGIES = {
    "LoadBalance": ("ge-load-balance", ge_load_balance.plan),
    "MainStream": ("ge-main-stream", ge_main_stream.plan),
    WEIGHTED: ("ge-weighted", ge_weighted.plan),
}


class Option(NamedTuple):
    strategy: str
    streams: int | None = None
    """GE's N. Labelled streams come on top of it."""

    def __str__(self) -> str:
        return self.strategy if self.streams is None else f"{self.strategy}:{self.streams}"

    @property
    def method(self) -> str:
        return _STRATEGIES[self.strategy][0] if self.strategy in _STRATEGIES else f"ge-{self.strategy}"


DEFAULT, CV = Option("default"), Option("cv")


def options_of(problem: Problem, graph: Graph, cap: int) -> Iterator[tuple[Option, Schedule | None]]:
    """Yield each value with GE's plan, or with None if an earlier value gave the same. The simplest values come first.

    `cap` limits N, together with the labels. `default` and `cv` know no cap.
    """
    seen: set[tuple[int, ...]] = set()
    for option, schedule in _schedules(problem, graph, cap):
        rank = {stream: at for at, stream in enumerate(sorted(set(schedule.stream)))}
        key = tuple(rank[stream] for stream in schedule.stream)
        yield option, None if key in seen else schedule
        seen.add(key)


def _schedules(problem: Problem, graph: Graph, cap: int) -> Iterator[tuple[Option, Schedule]]:
    yield DEFAULT, by_engine(problem, graph, cv=False)
    yield CV, by_engine(problem, graph, cv=True)
    labels = problem.label_count
    highest = dict.fromkeys(_STRATEGIES, MAX_STREAMS)
    counts = range(1, min(cap - labels, MAX_STREAMS) + 1)
    # Powers of two come early, so that a time limit which cuts the list short still leaves the whole range sampled.
    for count in sorted(counts, key=lambda count: count > 8 and count.bit_count() > 1):
        for strategy, (_, planner) in _STRATEGIES.items():
            if count <= highest[strategy]:
                schedule = planner(problem, count + labels, None, Budget(work=0)).schedule
                assert schedule is not None
                used = max(1, len({stream for stream in schedule.stream if stream >= labels}))
                if used < count:  # It never wanted another stream, so every N from `used` on gives this plan.
                    highest[strategy] = used - 1
                yield Option(strategy, used), schedule
