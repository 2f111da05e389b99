"""The result for micro-batches, described as sections with a timeline, and as JSON."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from streamplan.analysis.playback import Playback
from streamplan.costs.describe import describe_durations
from streamplan.models.graph import Graph
from streamplan.models.plan import Plan
from streamplan.models.values import show_us, to_us
from streamplan.pipelines.answer import scored
from streamplan.pipelines.micro_batches.runs import Bubble, MicroBatchRow, MicroBatchRun
from streamplan.reporting.sections import Section, Table
from streamplan.reporting.terminal import timeline_lines
from streamplan.reporting.text import in_bytes, in_us, optimality


@dataclass(frozen=True, slots=True)
class MicroBatchesAnswer:
    rows: Sequence[MicroBatchRow]
    """By ascending count."""
    period_ns: Fraction
    """From one micro-batch to the next, in the long run."""
    period_is_exact: bool
    """Where ops may queue for cores, it is estimated from two simulated runs."""
    period_bound_ns: Fraction
    """The work of the `bottleneck`."""
    bottleneck: str
    plan_period_ns: int
    """What the throughput objective gives the plan."""
    failure: None = None

    @property
    def longest_run(self) -> MicroBatchRun:
        """The longest run that was simulated."""
        return max((row.run for row in self.rows), key=lambda run: run.count)

    def unrolled(self) -> tuple[Graph, Plan]:
        run = self.longest_run
        plan = scored(run.graph, run.plan, None, "queue" if run.timeline.queued_ns else "windows")
        return run.graph, plan

    def sections(self) -> Sequence[Section]:
        run, last = self.longest_run, self.rows[-1]
        assert run.graph.hardware is not None
        width = shutil.get_terminal_size((100, 24)).columns
        picture = timeline_lines(Playback(run.graph, run.graph.hardware, run.plan), width)
        bubble = "" if last.bubble is None else f", with a bubble of {last.bubble:.1%}"
        how = (
            "but it overflows the memory"
            if last.overflows
            else f"{optimality(last.makespan_ns, last.bound_ns)} for this plan"
        )
        verdict = (
            f"Verdict: {show_us(last.makespan_ns)} simulated for {_batches(last.count)}{bubble}, "
            f"{how}. The bottleneck is {self.bottleneck}."
        )
        return [
            Section("Micro-batches", [self._counts(), *self._caveats()]),
            Section(f"Timeline of {_batches(run.count)}", picture),
            Section(f"Idle time with {_batches(last.count)}", [_devices(last), *self._findings(), verdict]),
        ]

    def to_json(self) -> dict[str, Any]:
        return {
            "kind": "micro-batches",
            "period_us": float(self.period_ns / 1000),
            "period_is_exact": self.period_is_exact,
            "period_bound_us": float(self.period_bound_ns / 1000),
            "plan_period_us": to_us(self.plan_period_ns),
            "bottleneck": self.bottleneck,
            "durations": describe_durations(self.longest_run.graph),
            "sweep": [_row_json(row) for row in self.rows],
        }

    def _counts(self) -> Table:
        header = ["count", "total us", "a second", "bubble", "peak activations", "bound us", "order", "status"]
        rows = [
            [
                f"{row.count:,}",
                in_us(row.makespan_ns),
                "-" if row.per_second is None else f"{row.per_second:,.2f}",
                "-" if row.bubble is None else f"{row.bubble:.1%}",
                in_bytes(row.peak_activation_bytes),
                in_us(row.bound_ns),
                row.run.order.name,
                row.status,
            ]
            for row in self.rows
        ]
        return Table([header, *rows], header[:-2])

    def _caveats(self) -> list[str]:
        lines = []
        if carried := [row.count for row in self.rows if row.count > row.run.count]:
            lines.append(f"From {carried[0]:,} on, times are carried on exactly from a short run; memory is not.")
        if queued := [row for row in self.rows if row.run.timeline.queued_ns]:
            lines.append(
                f"With {_batches(queued[-1].count)}, ops queue for cores for "
                f"{show_us(queued[-1].run.timeline.queued_ns)} in all, so the runtime must let them."
            )
        full = [(row, one) for row in self.rows for one in row.devices if one.overflows]
        for row, one in full[:1]:
            lines.append(
                f"Warning: with {_batches(row.count)}, activations take device {one.device} past its "
                f"{in_bytes(one.memory_bytes)} of memory."
            )
        return lines

    def _findings(self) -> list[str]:
        period, bound = self.period_ns, self.period_bound_ns
        how = optimality(period, bound) if self.period_is_exact else "estimated, as ops or sends may queue"
        return [
            f"Steady period: {show_us(round(period))}, {how}. Its bound is {show_us(round(bound))}, and the "
            f"plan's period under the throughput objective is {show_us(self.plan_period_ns)}.",
            f"Durations: {describe_durations(self.longest_run.graph)}.",
        ]


def _batches(count: int) -> str:
    return f"{count:,} micro-batch{'' if count == 1 else 'es'}"


def _devices(row: MicroBatchRow) -> Table:
    header = ["device", "filling us", "steady us", "draining us", "idle", "weights and state", "peak activations"]
    rows = [
        [
            str(one.device),
            *map(in_us, (one.filling_ns, one.steady_ns, one.draining_ns)),
            "-" if one.idle_ns is None else f"{one.idle_ns / max(1, row.makespan_ns):.1%}",
            *map(in_bytes, (one.resident_bytes, one.peak_activation_bytes)),
        ]
        for one in row.devices
    ]
    return Table([header, *rows], header)


def _row_json(row: MicroBatchRow) -> dict[str, Any]:
    return {
        "micro_batches": row.count,
        "simulated_micro_batches": row.run.count,
        "makespan_us": to_us(row.makespan_ns),
        "lower_bound_us": to_us(row.bound_ns),
        "status": row.status,
        "order": row.run.order.name,
        "per_second": row.per_second,
        "bubble": row.bubble,
        "queued_us": to_us(row.run.timeline.queued_ns),
        "peak_activation_bytes": row.peak_activation_bytes,
        "devices": [_device_json(one) for one in row.devices],
    }


def _device_json(one: Bubble) -> dict[str, Any]:
    return {
        "device": one.device,
        "filling_us": to_us(one.filling_ns),
        "steady_idle_us": None if one.steady_ns is None else to_us(one.steady_ns),
        "draining_us": to_us(one.draining_ns),
        "resident_bytes": one.resident_bytes,
        "peak_activation_bytes": one.peak_activation_bytes,
        "over_memory": one.overflows,
    }
