"""Builds the verdict and key figures at the top of a plan's report.

Its figures are simulated anew; a stored result adds only its bound and its sweep.
"""

from dataclasses import replace

from streamplan.analysis.drift import Drift
from streamplan.analysis.playback import Playback
from streamplan.costs.describe import describe_durations
from streamplan.driver.scoreboard import Scoreboard
from streamplan.models.request import Request
from streamplan.models.result import Result
from streamplan.models.usage import overflow
from streamplan.models.values import counted, show_us
from streamplan.reporting import drift, text, uncertainty
from streamplan.reporting.html.page import KeyFigure, Summary
from streamplan.reporting.result import notes, verdict


def current_result(playback: Playback) -> Result | None:
    """Return the plan's stored result with its figures simulated anew, or None if it no longer applies."""
    if (stored := playback.stored_result) is None:
        return None
    now = _simulated(playback)
    return replace(
        stored,
        status="optimal" if stored.lower_bound_ns == now.value_ns else "feasible",
        devices=now.devices,
        streams=now.streams,
        events=now.events,
        durations=now.durations,
        single_stream_ns=playback.original_single_stream_ns or now.single_stream_ns,
    )


def summarise(playback: Playback, current: Result | None, measured: Drift | None) -> Summary:
    result = current or _simulated(playback)
    lines = uncertainty.first_line(result) + notes(result) + ([drift.verdict(measured)] if measured else [])
    if result.period_ns is not None:
        lines.append("The timeline shows one pass. Passes overlap, and the busiest device or link sets their period.")
    if current is None and playback.plan.result is not None and not playback.breaks_memory:
        lines.append(
            "The bound and the sweep that the plan stores are left out: they are for another graph, "
            "other durations, other hardware, or the plan before an edit."
        )
    lines += [f"Warning: {message}." for message in filter(None, [overflow(playback.verdict.usage)])]
    headline = verdict(current) if current and (current.reason or current.streams != 1) else _verdict(result)
    if playback.broken_promise:
        headline = f"Verdict: the plan runs, but breaks its own promise: {playback.broken_promise}."
    return Summary(headline, _figures(result, playback.verdict.queued_ns), lines)


def _simulated(playback: Playback) -> Result:
    checked, request = playback.verdict, playback.plan.request or Request()
    return Result(
        status="feasible",
        makespan_ns=checked.makespan_ns,
        period_ns=checked.period_ns,
        devices=checked.devices,
        streams=checked.streams,
        events=checked.events,
        durations=describe_durations(playback.graph),
        single_stream_ns=Scoreboard(playback.graph, playback.hardware, request).single_stream_ns,
    )


def _verdict(result: Result) -> str:
    if result.devices_worth_having is not None:
        return verdict(result)
    time = f"{'has a period of' if result.period_ns is not None else 'takes'} {show_us(result.value_ns or 0)} simulated"
    gain = f"{text.times(result.speedup)} as fast as one stream ({show_us(result.single_stream_ns or 0)})"
    return f"Verdict: the plan is valid and {time}, {gain}."


def _figures(result: Result, queued_ns: int) -> list[KeyFigure]:
    value = "Makespan" if result.period_ns is None else "Period"
    latency = "" if result.period_ns is None else f"; one pass takes {show_us(result.makespan_ns or 0)}"
    bound = "no bound is known" if result.lower_bound_ns is None else f"the bound is {show_us(result.lower_bound_ns)}"
    size = counted(result.streams or 0, "stream")
    if (result.devices or 0) > 1:
        size = counted(result.devices or 0, "device")
    each = f"up to {counted(result.streams or 0, 'stream')} each, " * ((result.devices or 0) > 1)
    gap = uncertainty.status(result, "optimal") if result.status == "optimal" else text.percent(result.gap)
    return [
        KeyFigure(value, show_us(result.value_ns or 0), f"simulated{latency}"),
        KeyFigure(
            "Speed-up",
            uncertainty.speedup_range(result) or text.times(result.speedup),
            f"one stream takes {show_us(result.single_stream_ns or 0)}",
        ),
        KeyFigure("Gap", gap, bound),
        KeyFigure("Plan", size, f"{each}{counted(result.events or 0, 'event')}, {show_us(queued_ns)} queued"),
    ]
