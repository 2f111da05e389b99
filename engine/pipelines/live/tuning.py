"""`tune_feeds`, which measures the stages of some feeds, and plans on those times."""

import os
import pickle
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import cycle, islice
from pathlib import Path
from types import ModuleType
from typing import Any

from streamplan.formats.hardware_json import hardware_to_json
from streamplan.formats.json_text import dump_json
from streamplan.heuristics.budget import Budget
from streamplan.loading.sources import load_hardware
from streamplan.models.errors import InputError, StreamplanError, warn
from streamplan.models.feeds import Feeds, FeedStage
from streamplan.models.hardware import Hardware
from streamplan.models.request import Request
from streamplan.models.values import count, to_us
from streamplan.pipelines.answer import Question
from streamplan.pipelines.feeds.answer import FeedsAnswer
from streamplan.pipelines.feeds.bounds import least_cards
from streamplan.pipelines.feeds.capacity import most_feeds
from streamplan.pipelines.feeds.designs import all_designs
from streamplan.pipelines.feeds.room import MAX_LOST, recommend
from streamplan.pipelines.feeds.search import answer_for
from streamplan.pipelines.feeds.simulation import frames_in_round
from streamplan.pipelines.live import planning
from streamplan.pipelines.live.measuring import StageCost, measure_stages
from streamplan.pipelines.live.running import PlannedFeeds, outputs_beside
from streamplan.pipelines.live.sources import Sources
from streamplan.pipelines.live.tally import NodeTimes
from streamplan.reporting.sections import Section, Table
from streamplan.system.outputs import FilePath

HOST_POOL = "host_cores"
MAX_JITTER = 2
_SAMPLE_FRAMES, _TRIAL_S, _FEWEST_CALLS, _COMPUTING_SHARE = 16, 2.0, 8, 0.4
_TRIAL_WORK, _FINAL_WORK, _AMPLE_LOAD = 1200, 4000, 0.5


@dataclass(frozen=True, slots=True)
class FeedsTuning:
    """The stages' times alone and under load, and the answer of `pipeline` for the latter."""

    alone: Mapping[str, StageCost]
    answer: FeedsAnswer

    @property
    def recommended_feeds(self) -> int:
        return self.answer.recommended.feeds

    def to_json(self) -> dict[str, Any]:
        feeds = self.answer.feeds
        stages = [
            {"name": stage.name, **_times(stage), "alone": _times(cost) | {"cpu_share": round(cost.cpu_share, 2)}}
            for stage, cost in zip(feeds.stages, self.alone.values(), strict=True)
        ]
        return {"stages": stages, "handoff_us": to_us(feeds.handoff_ns or 0), **self.answer.to_json()}

    def sections(self) -> Sequence[Section]:
        feeds, header = self.answer.feeds, ["stage", "measured", "us a submission", "us a frame", "jitter"]
        rows = [
            [stage.name, how, f"{t.submit_ns / 1000:,.0f}", f"{t.frame_ns / 1000:,.0f}", f"{t.jitter or 0:.0%}"]
            for stage in feeds.stages
            for how, t in (("alone", self.alone[stage.name]), ("under load", stage))
        ]
        notes = [f"The plan is on the times under load. A hand-off takes {(feeds.handoff_ns or 0) / 1000:,.0f} us."]
        if HOST_POOL in feeds.pools:
            notes.append(f"The stages that compute share this machine's cores, as the pool {HOST_POOL}.")
        return [Section("The stages", [Table([header, *rows], header[2:]), *notes]), *self.answer.sections()]


def tune_feeds(
    feeds: FilePath,
    stages: FilePath | ModuleType,
    output: FilePath | None = None,
    *,
    frames: Iterable[object] | None = None,
    dims: Mapping[str, int] | None = None,
    hardware: Hardware | FilePath | None = None,
    rounds: int = 2,
    time_limit_s: float | None = None,
    work_limit: int | None = None,
    seed: int = 0,
    progress: Callable[[float, str], None] | None = None,
) -> FeedsTuning:
    """Measure each stage alone, correct its times by `rounds` short runs at the recommended load, and plan on them.

    `frames` are samples of what the feeds send; by default the file's sources give them. `output` names a copy of the
    feeds file with the measured times. The limits are for the last plan.
    """
    show = progress or (lambda _share, _text: None)
    count(rounds, "the number of rounds", 0, 100)
    work_limit = _FINAL_WORK if time_limit_s is None and work_limit is None else work_limit
    limits = Request(time_limit_s=time_limit_s, work_limit=work_limit, seed=seed)
    document, file = _with_any_times(planning.read_document(feeds)), planning.stages_file(stages)
    given = planning.live_feeds(document, feeds, dims, None if hardware is None else load_hardware(hardware))
    (outputs := outputs_beside(given, feeds, file, hardware)).name(output)
    samples = None if frames is None else list(islice(frames, _SAMPLE_FRAMES))
    if samples == []:
        raise InputError("frames is empty; give at least one")
    pickles = _first_frames(given) if samples is None else [pickle.dumps(frame) for frame in samples]
    alone = measure_stages(given, file, pickles, lambda share, text: show(share * 0.3, text))
    tuned = _on_host_cores(_measured(given, alone), alone)
    for turn in range(rounds):
        show(0.3 + 0.5 * turn / rounds, "running at the recommended load")
        tuned = _under_load(tuned, alone, file, samples, seed)
    answer = answer_for(tuned, Question(None, {}, limits, lambda share, text: show(0.8 + share * 0.2, text)))
    if output is not None:
        outputs.write({output: dump_json(_tuned_document(document, tuned, Path(output).parent))})
    return FeedsTuning(alone, answer)


def _with_any_times(document: dict[str, Any]) -> dict[str, Any]:
    """Give a time to each stage that lacks one, since it is about to be measured."""
    for stage in stages if isinstance(stages := document.get("stages"), list) else ():
        if isinstance(stage, dict) and stage.get("frame_us", 0) == 0:
            stage["frame_us"] = 1
    return document


def _first_frames(feeds: Feeds) -> list[bytes]:
    one, frames = next((one for one in feeds.classes if one.video), feeds.classes[0]), list[bytes]()
    with closing(Sources()) as sources:
        source = sources.open(f"{one.name}[0]", one.video)
        while len(frames) < _SAMPLE_FRAMES and not source.has_ended:
            if frame := source.take():
                frames.append(frame)
            else:
                time.sleep(0.001)
    return frames


def _measured(feeds: Feeds, costs: Mapping[str, StageCost]) -> Feeds:
    stages = tuple(
        replace(stage, submit_ns=cost.submit_ns, frame_ns=max(1, cost.frame_ns), jitter=min(MAX_JITTER, cost.jitter))
        for stage, cost in zip(feeds.stages, costs.values(), strict=True)
    )
    return replace(feeds, stages=stages, handoff_ns=min(cost.handoff_ns for cost in costs.values()))


def _on_host_cores(feeds: Feeds, costs: Mapping[str, StageCost]) -> Feeds:
    """Make the stages that compute demand a core each, if the file's pools would let more run than there are cores.

    More cards bring no more cores, so their number is then pinned. Nothing changes if the cores have ample room.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    computing = [stage for stage in feeds.stages if costs[stage.name].cpu_share > _COMPUTING_SHARE]
    frames = frames_in_round(feeds, feeds.given)
    core_ns = sum(stage.frame_ns + stage.submit_ns / stage.max_batch for stage in computing) / cores
    load = frames * core_ns / feeds.round_ns
    card_share = min(1.0, float(least_cards(feeds, feeds.given)))
    if load / card_share < _AMPLE_LOAD:  # With the given feeds, or with a full card.
        return feeds
    cards, slots = feeds.cards or 1, dict[str, int]()
    for stage in computing:
        number, pool = min((feeds.pools[pool] // wanted, pool) for pool, wanted in stage.demand.items())
        slots[pool] = max(slots.get(pool, 0), number)
    if sum(slots.values()) * cards <= cores:
        return replace(feeds, cards=cards)
    stages = tuple(replace(s, demand={**s.demand, HOST_POOL: 1}) if s in computing else s for s in feeds.stages)
    hardware = replace(feeds.hardware, resources={**feeds.whole_pools, HOST_POOL: max(1, cores // cards)})
    return replace(feeds, stages=stages, hardware=hardware, cards=cards)


def _under_load(
    feeds: Feeds, alone: Mapping[str, StageCost], file: Path, samples: Sequence[object] | None, seed: int
) -> Feeds:
    """Run one card with the recommended feeds, and give each stage the time and the jitter of its node there.

    That takes in what a stage alone does not meet: copies of frames, the scheduler, and neighbours on the cores.
    """
    search = Budget(work=_TRIAL_WORK, seed=seed)
    found = recommend(feeds, most_feeds(feeds, all_designs(feeds), search.part(0.5)), search)
    fastest = max(one.fps for one in feeds.classes)
    total = max(1, min(found.feeds, int(planning.MAX_FRAME_RATE / fastest)))
    tried = replace(feeds, total=total, cards=1)
    (card,) = planning.plan_cards(tried, seed)
    names = [f"{one.name}[{at}]" for one, size in zip(feeds.classes, card.counts, strict=True) for at in range(size)]
    sources = None if samples is None else {name: cycle(samples) for name in names}
    run = PlannedFeeds(tried, [card], file, seconds=_TRIAL_S, sources=sources, seed=seed).run()
    if run.interrupted:
        raise KeyboardInterrupt
    if run.faults and not run.frames.done:
        raise StreamplanError(f"no frame got through a trial run: {run.faults[-1].message}")
    if (absent := run.frames.absent) > MAX_LOST * run.frames.arrived:
        share = absent / (absent + run.frames.arrived)
        warn(f"the sources of {total} feeds fell {share:.0%} short, and the plan leaves them out; decode in a stage")
    stages = {stage.name: stage for stage in feeds.stages}
    for node, times in run.nodes.items():
        if times.calls >= _FEWEST_CALLS:
            stages |= {stage.name: stage for stage in _corrected([stages[name] for name in node], alone, times)}
    return replace(feeds, stages=tuple(stages.values()))


def _corrected(stages: Sequence[FeedStage], alone: Mapping[str, StageCost], times: NodeTimes) -> Iterator[FeedStage]:
    """Fit a node's stages to its measured time. Computing slows in proportion, but a wait only ends late."""
    costs = [alone[stage.name] for stage in stages]
    cpu_ns = sum(cost.cpu_share * (times.calls * cost.submit_ns + times.frames * cost.frame_ns) for cost in costs)
    idle_ns = sum(times.calls * cost.submit_ns + times.frames * cost.frame_ns for cost in costs) - cpu_ns
    is_computing = cpu_ns > idle_ns + times.calls * min(cost.handoff_ns for cost in alone.values())
    factor = times.slowdown if is_computing else 1
    late_ns = 0 if is_computing else (times.spent_ns - times.planned_ns) / times.calls / len(stages)
    for stage in stages:
        submit_ns, frame_ns = max(0, round(stage.submit_ns * factor + late_ns)), max(1, round(stage.frame_ns * factor))
        yield replace(stage, submit_ns=submit_ns, frame_ns=frame_ns, jitter=min(MAX_JITTER, times.jitter))


def _times(stage: FeedStage | StageCost) -> dict[str, Any]:
    jitter = round(stage.jitter or 0, 4)
    return {"submit_us": to_us(stage.submit_ns), "frame_us": to_us(stage.frame_ns), "jitter": jitter}


def _tuned_document(document: Mapping[str, Any], feeds: Feeds, folder: Path) -> dict[str, Any]:
    stages = [
        written | _times(stage) | {"demand": dict(stage.demand)}
        for written, stage in zip(document["stages"], feeds.stages, strict=True)
    ]
    classes = [
        written | ({"video": os.path.relpath(one.video, folder)} if one.video else {})
        for written, one in zip(document["feeds"], feeds.classes, strict=True)
    ]
    return {
        **document,
        "stages": stages,
        "feeds": classes,
        "hardware": hardware_to_json(feeds.hardware),
        "handoff_us": to_us(feeds.handoff_ns or 0),
        **{pin: value for pin, value in (("cards", feeds.cards), ("batch", feeds.batch)) if value},
    }
