"""Builds the pages: on a plan, on a comparison, under another command's lead, and a batch's index."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from streamplan.analysis.drift import Drift
from streamplan.analysis.explanation import Explanation
from streamplan.analysis.playback import Playback
from streamplan.driver.comparison import Comparison
from streamplan.models.difference import Difference
from streamplan.models.graph import Graph
from streamplan.models.result import Result
from streamplan.models.values import counted, show_us
from streamplan.reporting import comparison, devices, difference, drift, explanation, glance, text, trade_off, waits
from streamplan.reporting.html import data
from streamplan.reporting.html.lead import KeyFigure, Lead, Span, Summary
from streamplan.reporting.html.page import fill
from streamplan.reporting.html.summary import current_result, summarise
from streamplan.reporting.result import introduce, sweep_table
from streamplan.reporting.sections import Section, Table, TaskName


class BatchPlace(NamedTuple):
    """Where a report stands in a batch."""

    job: str
    index_path: str
    """The path from the report to the batch's index."""


def plan_page(
    playback: Playback, explained: Explanation, measured: Drift | None, files: tuple[str, str], batch: BatchPlace | None
) -> bytes:
    """Build a plan's page. `files` are the names of its graph and its plan, for the next command."""
    graph, current = playback.graph, current_result(playback)
    runs = [data.run(playback, f"Predicted: {show_us(measured.predicted_ns)} simulated" if measured else "")]
    if measured:
        runs.append(data.measured_run(runs[0], measured))
    return fill(
        "report.html",
        title=batch.job if batch else graph.name,
        subtitle=introduce(graph) if batch and batch.job != graph.name else _subtitle(graph),
        batch=batch,
        summary=summarise(playback, current, explained, measured, files),
        drift=drift.sections(measured) if measured else (),
        sweep=_sweep(current),
        **_plan_parts(playback, explained, runs, sweeps=data.sweeps(current) if current else []),
    )


def lead_page(
    lead: Lead, plan: tuple[Playback, Explanation] | None = None, recorded: Mapping[int, Span] | None = None
) -> bytes:
    """Build another command's page, with its plan below if it has one. `recorded` has the measured times of its ops."""
    charts = list(map(data.chart, lead.charts))
    parts: dict[str, Any] = {"data": {"charts": charts}}
    if plan:
        runs = [data.run(plan[0], f"Simulated: {show_us(plan[0].timeline.makespan_ns)}" if recorded else "")]
        runs += [data.recorded_run(runs[0], recorded)] if recorded else []
        parts = _plan_parts(*plan, runs, charts=charts)
    return fill("report.html", title=lead.title, subtitle=lead.subtitle, summary=lead.summary, lead=lead, **parts)


def _plan_parts(playback: Playback, explained: Explanation, runs: list[data.Json], **charts: Any) -> dict[str, Any]:
    graph, usage, several = playback.graph, playback.verdict.usage, playback.verdict.devices > 1
    return {
        "devices": glance.sections(playback) if several else (),
        "late": waits.late_section(explained.late_ops),
        "explanation": [section for section in explanation.sections(explained) if section.title != waits.LATE_OPS],
        "memory": Section("Memory by device", [] if several else [devices.usage_table(usage)]) if usage else None,
        "data": {
            "graphs": [data.ops(graph)],
            "runs": runs,
            "drawing": data.drawing(graph),
            "memory": data.memory(playback) if any(use.peak_bytes for use in usage) else [],
            **charts,
        },
    }


def comparison_page(graph: Graph, compared: Comparison, playbacks: Mapping[str, Playback]) -> bytes:
    """Build the page of a comparison. `playbacks` are those of the rows that have a plan, the fastest first."""
    graphs = {id(playback.graph): playback.graph for playback in playbacks.values()}  # Sharding makes its own.
    runs = [
        data.run(playback, f"{name}: {_score(playback)}", graph=[*graphs].index(id(playback.graph)), with_levels=False)
        | {"name": name}
        for name, playback in playbacks.items()
    ]
    place = {name: at for at, name in enumerate(playbacks)}
    behind = [one for one in compared.differences if one.method in place]
    ranking = {
        "names": list(playbacks),
        "values": [playback.value_ns for playback in playbacks.values()],
        "bound": compared.lower_bound_ns,
    }
    return fill(
        "report.html",
        title=graph.name,
        subtitle=_subtitle(graph),
        summary=_winner(compared, playbacks),
        methods=Section("Methods", [comparison.table(compared)]),
        overview=difference.overview(behind) if behind else None,
        differences=[_difference(one, place[one.method], playbacks[one.method].graph) for one in behind],
        data={
            "graphs": [data.ops(each) for each in graphs.values()],
            "runs": runs,
            "ranking": ranking,
            "lags": [data.lag(one, place[one.method], playbacks[one.method].graph) for one in behind],
        },
    )


def index_page(title: str, table: Table, links: Sequence[str | None], note: str) -> bytes:
    """Build a batch's index. `links` has a relative path, or None, for each row after the header."""
    return fill("index.html", title=title, table=table, links=links, note=note)


def _difference(one: Difference, run: int, graph: Graph) -> Section:
    places = [difference.by_place(one, lambda name: TaskName.of(name, graph.index[name], run))] if one.blocks else []
    return Section(one.method, [difference.sentence(one), *places, difference.by_cause(one)])


def _subtitle(graph: Graph) -> str:
    return introduce(graph).removeprefix(f"{graph.name}: ")


def _score(playback: Playback) -> str:
    return "a period of " * (playback.verdict.period_ns is not None) + show_us(playback.value_ns)


def _sweep(result: Result | None) -> Section:
    if result is None or not result.sweep:
        return Section("Sweep", ["There is no sweep for this plan. `streamplan solve` makes one, with a proven bound."])
    if result.devices_worth_having is None:
        return Section("Sweep", [sweep_table(result), *trade_off.tables(result)])
    return Section("Sweep", [devices.sweep_table(result), *trade_off.tables(result), *devices.findings(result)])


def _winner(compared: Comparison, playbacks: Mapping[str, Playback]) -> Summary:
    notes = comparison.summary(compared) + ["Interrupted: some methods did not run."] * compared.interrupted
    if not playbacks:
        return Summary("No method has a plan.", [], notes)
    best = compared[next(iter(playbacks))]
    first = playbacks[best.method]
    ties = sum(playback.value_ns == first.value_ns for playback in playbacks.values()) - 1
    tied = f", level with {counted(ties, 'other')}" if ties else ""
    gain = f"{text.times(best.speedup)} as fast as one stream"
    figures = [
        KeyFigure("Fastest", best.method, f"of {counted(len(playbacks), 'plan')}{tied}"),
        KeyFigure("Makespan" if best.period_ns is None else "Period", show_us(first.value_ns), "simulated"),
        KeyFigure("Speed-up", text.times(best.speedup), f"one stream takes {show_us(compared.single_stream_ns)}"),
        KeyFigure("Gap", text.percent(best.gap), f"the bound is {show_us(compared.lower_bound_ns)}"),
    ]
    return Summary(f"Verdict: {best.method} is the fastest{tied}: {_score(first)} simulated, {gain}.", figures, notes)
