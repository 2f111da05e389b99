"""Chooses a few changes greedily, and has the checker pass and time the plan after each."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from streamplan.exporters.recipe.candidates import Candidates
from streamplan.exporters.recipe.changes import Change, Source
from streamplan.exporters.recipe.estimate import Estimator, Stretches
from streamplan.exporters.recipe.outline import Part
from streamplan.models.checker import Verdict
from streamplan.models.plan import Plan

MIN_WORTH = 0.001
"""The share of the unedited time that a change must save to be listed."""
MAX_STEP_WORK = 300_000
"""Ops timed in the screening for one change."""
MAX_RESTART_WORK = 600_000
"""The search starts again from another first change while it has timed fewer ops than this."""
MAX_FINALISTS = 8
MAX_SAMPLES = 3
"""The unlike repeats of a block that a change is screened in."""
_PLACE_COST = 0.01
"""A change must save this share more for each further place in the source that it touches."""


@dataclass(frozen=True, slots=True)
class Stage:
    """The source after some changes, as a plan that the checker has judged."""

    changes: tuple[Change, ...]
    source: Source
    plan: Plan
    verdict: Verdict

    @property
    def time_ns(self) -> int:
        return self.verdict.makespan_ns


Judge = Callable[[Source], tuple[Plan, Verdict]]


class Search:
    def __init__(self, start: Stage, candidates: Candidates, judge: Judge) -> None:
        self._start, self._candidates, self._judge = start, candidates, judge
        self._estimator = Estimator()
        self._least_ns = max(1, round(start.time_ns * MIN_WORTH))
        self._samples: dict[object, list[tuple[Part, float]]] = {}

    def best(self, max_changes: int) -> list[Stage]:
        """The unedited stage, and one for each change."""
        best = [self._start]
        for first in self._finalists(self._start):
            if len(best) > 1 and self._estimator.work > MAX_RESTART_WORK:
                break
            stages = self._extended([self._start], [first])
            while 1 < len(stages) <= max_changes:
                if (longer := self._extended(stages, self._finalists(stages[-1]))) is stages:
                    break
                stages = longer
            stages = self._ranked(stages)
            if self._cost_ns(stages[-1]) < self._cost_ns(best[-1]):
                best = stages
        return best

    def _cost_ns(self, stage: Stage) -> float:
        saved_ns = self._start.time_ns - stage.time_ns
        return stage.time_ns + saved_ns * _PLACE_COST / 4 * sum(change.size for change in stage.changes)

    def _extended(self, stages: list[Stage], changes: Sequence[Change]) -> list[Stage]:
        """With the first of these changes that the checker passes and that is worth listing; else the same list."""
        for change in changes:
            if stage := self._tried(stages[-1], change):
                return [*stages, stage]
        return stages

    def _tried(self, last: Stage, change: Change) -> Stage | None:
        if (source := last.source.changed(change)) is None:
            return None
        stage = Stage((*last.changes, change), source, *self._judge(source))
        self._estimator.work += 4 * source.problem.size
        return stage if stage.verdict and last.time_ns - stage.time_ns >= self._least_ns else None

    def _ranked(self, stages: list[Stage]) -> list[Stage]:
        """The same changes, each time the one that then saves most, unless that order ends in a slower plan."""
        ranked, left = [self._start], list(stages[-1].changes)
        while left:
            left.sort(key=lambda change: self._total_ns(ranked[-1].source, change))
            if (longer := self._extended(ranked, left)) is ranked:
                break
            ranked = longer
            left.remove(ranked[-1].changes[-1])
        return ranked if ranked[-1].time_ns < stages[-1].time_ns + self._least_ns else stages

    def _total_ns(self, source: Source, change: Change) -> float:
        changed = source.changed(change)
        return self._estimator.total_ns(changed) if changed else float("inf")

    def _finalists(self, stage: Stage) -> list[Change]:
        """The most promising next changes, the best first, each in just the blocks where it does no harm."""
        source, stretches, screened = stage.source, Stretches(stage.source), []
        limit = self._estimator.work + MAX_STEP_WORK
        used, overhead_ns = set(source.stream), source.problem.hardware.stream_overhead_ns
        for change in self._candidates.for_source(source, stretches):
            gains = ((self._gain_ns(source, stretches, change, block), times) for block, times in self._sampled(change))
            gain_ns = sum(max(0, gain or 0) * times for gain, times in gains)
            opened = {stream for edit in change.edits for stream in edit.moved().values()} - used
            if (gain_ns := gain_ns - len(opened) * overhead_ns) > 0:
                screened.append((_merit(gain_ns, change), change))
            if self._estimator.work > limit:
                break
        screened.sort(key=lambda pair: -pair[0])
        gaining: Iterator[Change] = (self._where_it_gains(source, stretches, change) for _, change in screened)
        if source.problem.capacity == "strict":  # The screening knows nothing of that, and most changes break it.
            tries = islice(gaining, max(MAX_FINALISTS, MAX_STEP_WORK // (20 * source.problem.size)))
            gaining = (change for change in tries if self._tried(stage, change))
        gaining = islice(gaining, MAX_FINALISTS)
        merits = {change: _merit(stage.time_ns - self._total_ns(source, change), change) for change in gaining}
        return sorted((change for change, merit in merits.items() if merit > 0), key=lambda change: -merits[change])

    def _where_it_gains(self, source: Source, stretches: Stretches, change: Change) -> Change:
        """Leave out the blocks where the change cannot be made, and those where it loses enough for an exception."""
        gains = {block: self._gain_ns(source, stretches, change, block) for block in change.blocks}
        able = {block: gain for block, gain in gains.items() if gain is not None}
        everywhere = replace(change, blocks=tuple(able))
        choosy = replace(change, blocks=tuple(block for block, gain in able.items() if gain >= 0))
        is_better = self._total_ns(source, choosy) + self._least_ns <= self._total_ns(source, everywhere)
        return choosy if is_better else everywhere

    def _sampled(self, change: Change) -> list[tuple[Part, float]]:
        """A few of the change's blocks, each with the number of blocks that it stands for."""
        if change.home.shape not in self._samples:
            alike: dict[object, list[Part]] = {}
            for block in change.blocks:
                modes = self._start.source.problem.modes
                alike.setdefault(tuple(modes[op][0][:2] for op in block.ops), []).append(block)
            groups = list(alike.values())
            groups = groups[:: -(-len(groups) // MAX_SAMPLES)]
            scale = len(change.blocks) / sum(map(len, groups))
            self._samples[change.home.shape] = [(group[len(group) // 2], len(group) * scale) for group in groups]
        samples = self._samples[change.home.shape]
        return samples if any(change.edits_in(block) for block, _ in samples) else [(change.home, 1)]

    def _gain_ns(self, source: Source, stretches: Stretches, change: Change, block: Part) -> int | None:
        """What the change saves if it is made in one block. None if it cannot be made there."""
        self._estimator.work += 5 + source.problem.size // 100
        edits = change.edits_in(block)
        if edits is None or (edited := source.edited(edits)) is None:
            return None
        stretch = stretches.around(op for edit in edits for part in edit.parts for op in part.ops)
        return self._estimator.time_ns(source, stretch) - self._estimator.time_ns(edited, stretch)


def _merit(gain_ns: float, change: Change) -> float:
    return gain_ns * (1 - _PLACE_COST * change.size)
