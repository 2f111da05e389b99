"""Measures each stage alone in a worker: its fixed and per-frame cost, its spread, and its share of a core."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, linear_regression, median, pstdev
from typing import NamedTuple

from streamplan.models.errors import StreamplanError, quote, warn
from streamplan.models.feeds import Feeds, FeedStage
from streamplan.pipelines.live.crew import Crew
from streamplan.pipelines.live.watchdog import Patience

MAX_FAILURES_IN_A_ROW = 4
_POST, _STAGE_S, _FEWEST_ROUNDS, _MOST_ROUNDS = (0, "all"), 1.0, 4, 60


@dataclass(frozen=True, slots=True)
class StageCost:
    submit_ns: int
    frame_ns: int
    jitter: float
    cpu_share: float
    """The CPU time of its process, over its duration, in the call that other programs disturbed least."""
    handoff_ns: int
    """What a submission of one frame takes outside the stage."""


class _Sample(NamedTuple):
    frames: int
    spent_ns: int
    cpu_ns: int
    round_trip_ns: int


def measure_stages(
    feeds: Feeds, file: Path, frames: Sequence[bytes], progress: Callable[[float, str], None]
) -> dict[str, StageCost]:
    """Time each stage at a few batch sizes, on what the stages before it make of `frames`."""
    costs, made = {}, dict[str, list[bytes]]()
    with closing(Crew(file, [stage.name for stage in feeds.stages], {_POST: 1}, spares=0)) as crew:
        crew.open()
        for at, stage in enumerate(feeds.stages):
            progress(at / len(feeds.stages), f"measuring {stage.name}")
            names = feeds.inputs[stage.name]
            columns = [made[name] for name in names] or [list(frames)]
            bench = _Bench(crew, stage, names, columns)
            costs[stage.name] = _fit(bench.samples())
            made[stage.name] = [bench.results[row] for row in sorted(bench.results)]
    return costs


class _Bench:
    """Calls one stage over and over. A call that fails is left out."""

    def __init__(self, crew: Crew, stage: FeedStage, names: Sequence[str], inputs: list[list[bytes]]) -> None:
        self._crew, self._stage, self._names, self._inputs = crew, stage, names, inputs
        self._patience = Patience(stage.submit_ns + stage.max_batch * stage.frame_ns)
        self._next_row, self._is_first, self._errors = 0, True, list[str]()
        self.results: dict[int, bytes] = {}

    def samples(self) -> list[_Sample]:
        largest = self._stage.max_batch
        sizes = sorted({1, (largest + 1) // 2, largest})
        for size in sizes:
            self._sample(size)
        samples, end_s = list[_Sample](), time.monotonic() + _STAGE_S
        for turn in range(_MOST_ROUNDS):
            if turn < _FEWEST_ROUNDS or time.monotonic() < end_s:
                samples += map(self._sample, sizes)
        if self._errors:
            warn(f"{len(self._errors)} calls were left out of the measurement; in the last, {self._errors[-1]}")
        return samples

    def _sample(self, size: int) -> _Sample:
        for _ in range(MAX_FAILURES_IN_A_ROW):
            if isinstance(outcome := self._call(size), _Sample):
                return outcome
            self._errors.append(outcome)
        raise StreamplanError(f"{self._errors[-1]}; it failed {MAX_FAILURES_IN_A_ROW} times, and cannot be measured")

    def _call(self, size: int) -> _Sample | str:
        crew, is_first, this = self._crew, self._is_first, f"stage {quote(self._stage.name)}"
        crew.fill()
        rows = [(self._next_row + at) % min(map(len, self._inputs)) for at in range(size)]
        self._next_row += size
        member, limit_ns = crew.idle[_POST][0], self._patience.limit_ns(is_first_call=is_first)
        inputs = [[column[row] for row in rows] for column in self._inputs]
        began_ns = time.perf_counter_ns()
        member.connection.send(([self._stage.name], self._names, inputs, True))
        answers = list(crew.replies(limit_ns / 1e9))
        round_trip_ns = time.perf_counter_ns() - began_ns
        if not answers or (reply := answers[0][1]) is None:
            self._is_first = True
            crew.replace(member)
            if answers:
                return f"the process of {this} died"
            self._patience.expired(limit_ns)
            return f"{this} gave no answer in {limit_ns / 1e9:.1f} s"
        error, results, spent_ns, cpu_ns = reply
        if error:
            return error
        self._patience.answered(round_trip_ns, is_first_call=is_first)
        self._is_first = False
        self.results.update(zip(rows, results, strict=True))
        return _Sample(size, spent_ns, cpu_ns, round_trip_ns)


def _fit(samples: Sequence[_Sample]) -> StageCost:
    """Fit a line to the median time of each batch size. With one size, all of it counts as the frame's."""
    sizes = sorted({sample.frames for sample in samples})
    times = [median(sample.spent_ns for sample in samples if sample.frames == size) for size in sizes]
    slope, fixed = linear_regression(sizes, times) if len(sizes) > 1 else (times[0], 0.0)
    if slope < 0:
        slope, fixed = 0.0, fmean(times)
    elif fixed < 0:
        slope, fixed = sum(times) / sum(sizes), 0.0
    ratios = [max(1, sample.spent_ns) / max(1, fixed + slope * sample.frames) for sample in samples]
    return StageCost(
        round(fixed),
        round(slope),
        pstdev(ratios) / fmean(ratios),
        min(1, max(sample.cpu_ns / max(1, sample.spent_ns) for sample in samples)),
        round(median(sample.round_trip_ns - sample.spent_ns for sample in samples if sample.frames == 1)),
    )
