"""Builds the tops of the pages of `replay` and `layouts`."""

from collections.abc import Sequence

from streamplan.analysis.replay import Replay, ReplayedStep
from streamplan.driver.layouts.results import LayoutRow, Layouts
from streamplan.models.values import counted, show_us
from streamplan.reporting import layouts, replay
from streamplan.reporting.html.lead import Chart, KeyFigure, Lead, Series, Style, Summary
from streamplan.reporting.sections import Section


def replay_lead(name: str, replayed: Replay, shown: ReplayedStep) -> Lead:
    steps, (listed, explained) = replayed.steps, replay.sections(replayed, shown)
    rows: list[float | str] = list(map(str, range(1, len(steps) + 1)))
    series = [
        Series("measured", "bars", rows, [step.measured_ns / 1000 for step in steps]),
        Series("simulated", "bars", rows, [step.simulated_ns / 1000 for step in steps]),
        Series("simulated with no host", "bars", rows, [step.device_only_ns / 1000 for step in steps]),
    ]
    figures = [
        KeyFigure("Measured", show_us(shown.measured_ns), explained.title.lower()),
        KeyFigure("Simulated", show_us(shown.simulated_ns), f"{shown.error:+.1%}"),
        KeyFigure("With no host", show_us(shown.device_only_ns), "simulated"),
        KeyFigure("Limit", "the host" if shown.host_bound else "the device"),
    ]
    verdict = f"Verdict: the simulation is {replayed.median_error:.1%} off the recording, in the median step."
    deciding, *details = explained.parts
    summary = Summary(verdict, figures, [], [str(deciding)])
    sections = [Section("Steps", listed.parts), Section(explained.title, details)]
    return Lead(name, counted(len(steps), "recorded step"), summary, [Chart("row", "us", series)], sections)


def layouts_lead(found: Layouts, export_command: str) -> Lead:
    series = [
        _layouts("each layout at its largest batch", "points", found.rows),
        _layouts("frontier", "line", found.frontier),
        _layouts("best within the limits", "mark", [found.best] if found.best else []),
    ]
    if (limit_ns := found.workload.max_token_ns) and found.rows:
        rates = [row.tokens_per_s_per_device for row in (*found.rows, *found.frontier)]
        series.append(Series("limit", "dashes", [limit_ns / 1e6] * 2, [min(rates), max(rates)]))
    figures = []
    if best := found.best:
        figures = [
            KeyFigure("Layout", layouts.short_name(best.layout), f"batch {best.batch}"),
            KeyFigure("First token", f"{best.first_token_ns / 1e6:.2f} ms", "simulated"),
            KeyFigure("Each token", f"{best.token_ns / 1e6:.2f} ms", "simulated"),
            KeyFigure("Tokens/s a device", f"{best.tokens_per_s_per_device:,.0f}", "simulated"),
        ]
    notes = [layouts.assumed(found), *["The timeline is the best layout's decode step."] * bool(best)]
    summary = Summary(layouts.verdict(found), figures, notes, next_step=f"run `{export_command}`." if best else "")
    charts = [Chart("simulated time a token, ms", "tokens/s a device", series, True)] if found.rows else []
    sections = [section for section in layouts.sections(found) if section.title in ("Layouts", "Refused")]
    return Lead(found.model, f"layouts on {found.hardware}", summary, charts, sections)


def _layouts(name: str, style: Style, rows: Sequence[LayoutRow]) -> Series:
    labels = [f"{layouts.short_name(row.layout)}, batch {row.batch}" for row in rows]
    times, rates = [row.token_ns / 1e6 for row in rows], [row.tokens_per_s_per_device for row in rows]
    return Series(name, style, times, rates, labels)
