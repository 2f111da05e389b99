"""The `stages` kind of pipeline: plans the stages as given, and with other depths of their buffers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from streamplan.catalog.presets import preset
from streamplan.formats.documents import reading
from streamplan.formats.pipeline_json import pipeline_from_json
from streamplan.models.errors import InputError
from streamplan.models.graph import Graph
from streamplan.models.pipeline import MAX_DISTANCE, Pipeline
from streamplan.models.plan import Plan
from streamplan.models.values import show_us
from streamplan.pipelines import text
from streamplan.pipelines.answer import Question, phase
from streamplan.pipelines.periodic import Periodic, plan_pipeline
from streamplan.reporting.sections import Section, Table
from streamplan.reporting.text import in_us, speed_up

DEPTHS, ORDINALS = (1, 2, 3, 4), {2: "second", 3: "third", 4: "fourth"}
WORK_PER_OP = 0.05


@dataclass(frozen=True, slots=True)
class StagesAnswer:
    planned: Periodic
    serial: Periodic
    """With one item in flight."""
    depths: Mapping[int, Periodic]
    """With every buffer that deep, whether or not they would fit. The limit may leave some out."""

    @property
    def failure(self) -> str | None:
        deadline_ns, worst_ns = self.planned.pipeline.deadline_ns, self.planned.worst_latency_ns
        if deadline_ns is None or worst_ns <= deadline_ns:
            return None
        return f"an item takes {show_us(worst_ns)}, and misses the deadline of {show_us(deadline_ns)}"

    @property
    def meets_deadline(self) -> bool | None:
        """Whether every item meets the deadline. None if there is none, or only some items are known to meet it."""
        if self.failure:
            return False
        return True if self.planned.pipeline.deadline_ns and self.planned.worst_latency_is_exact else None

    def unrolled(self) -> tuple[Graph, Plan]:
        return self.planned.unrolled()

    def sections(self) -> Sequence[Section]:
        found, cases = self.planned, {"one item in flight": self.serial}
        cases |= {f"depth {depth}": row for depth, row in self.depths.items()} | {"as given": found}
        header = ["buffers", "period us", "total us", "speed-up", "worst latency us", "status"]
        rows = [
            [
                name,
                in_us(round(row.period_ns)),
                in_us(row.makespan_ns),
                speed_up(self.serial.makespan_ns, row.makespan_ns),
                in_us(row.worst_latency_ns),
                row.pipeline.overflow() or row.status,
            ]
            for name, row in cases.items()
        ]
        deadline = " Every item meets the deadline." if self.meets_deadline else ""
        period = show_us(round(found.period_ns))
        verdict = f"Verdict: one item every {period}, simulated; the bottleneck is {found.bottleneck}."
        return [
            Section("Buffering", [Table([header, *rows], header[1:-1], len(rows) - 1), *self._enough()]),
            Section("As given", [text.loads_table(found), *text.findings(found), verdict + deadline]),
        ]

    def to_json(self) -> dict[str, Any]:
        depths = [
            {"depth": depth, "fits": not row.pipeline.overflow()} | text.to_json(row)
            for depth, row in self.depths.items()
        ]
        return text.to_json(self.planned) | {
            "kind": "stages",
            "meets_deadline": self.meets_deadline,
            "one_in_flight": text.to_json(self.serial),
            "depths": depths,
            "useful_depth": self.useful_depth,
        }

    @property
    def useful_depth(self) -> int | None:
        """The least buffer depth from which no deeper one that was tried gains anything."""
        rows = [(depth, row.period_ns, row.makespan_ns) for depth, row in self.depths.items()]
        gains = [
            deeper[0] for shallower, deeper in pairwise(rows) if deeper[1] < shallower[1] or deeper[2] < shallower[2]
        ]
        return max(gains, default=rows[0][0]) if rows else None

    def _enough(self) -> list[str]:
        is_cut = len(self.depths) < len(_depths(self.planned.pipeline))
        cut = ["The time or work limit left out other depths."] * is_cut
        if len(self.depths) < 2 or (depth := self.useful_depth) is None:
            return cut
        if depth == max(self.depths):
            advice = f"; try more with --dim depth={min(MAX_DISTANCE, 2 * depth)}" * (depth < MAX_DISTANCE)
            return cut or [f"A depth of {depth} still gains{advice}."]
        deeper = min(other for other in self.depths if other > depth)
        more = f"A {ORDINALS[deeper]} buffer between stages" if deeper in ORDINALS else f"A depth of {deeper}"
        how = "" if self.depths[deeper].is_settled else " in the plans that were found"
        return [f"{more} gains nothing{how}.", *cut]


def answer(document: Any, where: str, question: Question) -> StagesAnswer:
    pipeline = pipeline_from_json(document, where, question.dims, preset)
    with reading(where):
        return answer_for(pipeline, question)


def answer_for(pipeline: Pipeline, question: Question) -> StagesAnswer:
    pipeline = replace(pipeline, hardware=question.hardware or pipeline.hardware)
    if overflow := pipeline.overflow():
        raise InputError(f"{overflow}; lower a depth, or give --dim depth=1")
    serial = replace(pipeline, in_flight=1)
    deeper = {depth: pipeline.with_depth(depth) for depth in _depths(pipeline)}
    wanted = [pipeline, *(other for other in (serial, *deeper.values()) if other != pipeline)]
    budget, found = question.budget(), []
    for at, one in enumerate(wanted):
        if budget.exhausted and one not in (pipeline, serial):
            break
        question.progress(at / len(wanted), "planning")
        with phase(budget, budget.left / min(2 + 2 * at, len(wanted) - at)) as portion:
            found.append(plan_pipeline(one, portion))
        budget.spend(found[-1].simulated_items * len(one.stages) * WORK_PER_OP)
    found[0].unrolled(found[0].simulated_items)  # The checker passes it before anyone sees it.
    depths = {depth: found[wanted.index(one)] for depth, one in deeper.items() if one in wanted[: len(found)]}
    return StagesAnswer(found[0], found[wanted.index(serial)], depths)


def _depths(pipeline: Pipeline) -> list[int]:
    """List the buffer depths to try: the first few, the deepest that is given, and one more."""
    given = max((buffer.depth for buffer in pipeline.buffers), default=0)
    return sorted({*DEPTHS, given, min(MAX_DISTANCE, given + 1)}) if given else []
