"""Builds the verdict and key figures at the top of a plan's report.

Its figures are simulated anew; a stored result adds only its bound and its sweep.
"""

import shlex
from dataclasses import replace

from streamplan.analysis.drift import Drift
from streamplan.analysis.explanation import Explanation
from streamplan.analysis.playback import Playback
from streamplan.costs.describe import describe_durations
from streamplan.driver.scoreboard import Scoreboard
from streamplan.models.request import Request
from streamplan.models.result import Result
from streamplan.models.targets import GE_OPTION
from streamplan.models.usage import overflow
from streamplan.models.values import counted, show_us
from streamplan.reporting import devices, drift, explanation, text, uncertainty
from streamplan.reporting.html.lead import KeyFigure, Summary
from streamplan.reporting.result import capture_advice, notes, verdict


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


def summarise(
    playback: Playback, current: Result | None, explained: Explanation, measured: Drift | None, files: tuple[str, str]
) -> Summary:
    """Put first the fact that decides: a broken promise, else what was measured, else the simulated verdict."""
    result = current or _simulated(playback)
    facts = [verdict(current) if current and (current.reason or current.streams != 1) else _verdict(result)]
    if measured:
        facts = [f"Verdict: {_lowered(drift.verdict(measured))}", facts[0].replace("Verdict:", "The prediction:", 1)]
    if playback.broken_promise:
        facts = [f"Verdict: the plan runs, but breaks its own promise: {playback.broken_promise}."]
        facts += [drift.verdict(measured)] if measured else []
    facts += [f"Warning: {message}." for message in filter(None, [overflow(playback.verdict.usage)])]
    facts += capture_advice(result.capture)[:1] if result.capture else []
    facts += [explanation.limited_by(explained.limit)] if explained.limit else []
    lines = [line for line in uncertainty.first_line(result) + notes(result) if line not in facts]
    if result.period_ns is not None:
        lines.append("The timeline shows one pass. Passes overlap, and the busiest device or link sets their period.")
    if current is None and playback.plan.result is not None and not playback.breaks_memory:
        lines.append(
            "The bound and the sweep that the plan stores are left out: they are for another graph, "
            "other durations, other hardware, or the plan before an edit."
        )
    figures = _figures(result, playback.verdict.queued_ns)
    if measured:
        figures.insert(0, KeyFigure("Measured", show_us(measured.makespan_ns), "one typical step"))
    step = _lowered(drift.advice(measured)[0]) if measured else _next_step(playback, result, files)
    return Summary(facts[0], figures, lines, facts[1:], step)


def _lowered(sentence: str) -> str:
    return sentence[:1].lower() + sentence[1:]


def _next_step(playback: Playback, result: Result, files: tuple[str, str]) -> str:
    pair, target = shlex.join(files), playback.plan.request and playback.plan.request.target
    if playback.broken_promise or playback.breaks_memory:
        return f"solve again, with `streamplan solve {shlex.quote(files[0])}`."
    if copies := devices.better_replicas(result):
        return f"solve again with `--devices {copies.devices}`, for the plan to copy."
    if result.uncertainty and result.uncertainty.needs_profile:
        return "profile one run, and solve again with `--profile PROFILE`."
    if target == GE_OPTION:
        return "compile the model with that value, and time it against the default."
    if target == "run":
        return f"measure it, with `streamplan run {pair}`."
    if result.streams == result.devices == 1 and not playback.plan.core_limits:
        return f"there is nothing to apply. `streamplan explain {pair}` says what would help."
    if target:
        return f"apply it, with `streamplan export {pair} --to {target} -o OUTPUT`."
    return "solve again with `--for TARGET`, for the runtime that will apply it; `streamplan export --help` lists them."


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
