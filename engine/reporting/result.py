"""Describes the result of a solve, and of a check, in tables and sentences."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from streamplan.costs.describe import describe_durations
from streamplan.models.checker import Verdict
from streamplan.models.graph import Graph
from streamplan.models.limits import MAX_CAP
from streamplan.models.result import Capture, Result
from streamplan.models.usage import overflow
from streamplan.models.values import counted, show_us
from streamplan.reporting import devices, fusion, ge_option, trade_off, uncertainty
from streamplan.reporting.sections import Section, Table, untitled
from streamplan.reporting.text import in_us, optimality, percent, speed_up, times

if TYPE_CHECKING:
    from streamplan.driver.solve import Progress

NOTABLE_GAIN = 0.005


def sections(result: Result, timeline: Sequence[str] = ()) -> list[Section]:
    """What `solve` prints: the sweep, the lines of a timeline if given, the notes, and last the verdict."""
    if result.devices_worth_having is None:
        tables, findings = [sweep_table(result)], []
    else:
        tables, findings = [devices.sweep_table(result), devices.usage_table(result.usage)], devices.findings(result)
    return [
        untitled(*uncertainty.first_line(result)),
        untitled(*tables, *trade_off.tables(result), *fusion.tables(result), *ge_option.tables(result)),
        untitled(*timeline),
        untitled(*findings, *fusion.left_out(result), *notes(result), *ge_option.findings(result), verdict(result)),
    ]


def introduce(graph: Graph) -> str:
    assert graph.hardware is not None
    pools = ", ".join(f"{size} {pool}" for pool, size in graph.hardware.resources.items())
    size = f"{counted(graph.op_count, 'op')}, {counted(len(graph.edge_table), 'edge')}"
    return f"{graph.name}: {size}; hardware {graph.hardware.name}{f' ({pools})' if pools else ''}"


def progress_line(now: "Progress") -> str:
    if now.starting:
        return "loading the planners"
    return "" if now.best_ns is None else f"{now.method}: best {show_us(now.best_ns)}, bound {show_us(now.bound_ns)}"


def sweep_table(result: Result) -> Table:
    value = "makespan us" if result.period_ns is None else "period us"
    header = ["max streams", "used", value, "speed-up", "events", "bound us", "gap", "status"]
    rows = [
        [
            "any" if row.streams == MAX_CAP else str(row.streams),
            str(row.streams_used or "-"),
            in_us(row.value_ns),
            times(result.speedup_of(row)),
            "-" if row.events is None else str(row.events),
            in_us(row.lower_bound_ns),
            percent(row.gap),
            uncertainty.status(result, row.status),
        ]
        for row in result.sweep
    ]
    best = next((at for at, row in enumerate(result.sweep) if row.value_ns == result.value_ns), None)
    return Table([header, *rows], header[:-1], best)


def notes(result: Result) -> list[str]:
    lines = [f"Durations: {result.durations}."]
    if result.fusion:
        lines.append(fusion.summary(result.fusion))
    if spread := result.spread:
        lines.append(
            f"With {spread.noise:.0%} noise on each: mean {show_us(spread.mean_ns)}, and 9 in 10 of "
            f"{spread.samples} simulated runs from {show_us(spread.p5_ns)} to {show_us(spread.p95_ns)}."
        )
    if result.trade_off:
        lines.append(trade_off.summary(result))
    elif result.sweep and (fastest := result.sweep[-1].value_ns) is not None and fastest != result.value_ns:
        lines.append(f"The robust plan is not the fastest without noise, which takes {show_us(fastest)}.")
    return [*lines, *queueing_advice(result), *(capture_advice(result.capture) if result.capture else ())]


def queueing_advice(result: Result, least_gain: float = NOTABLE_GAIN) -> list[str]:
    """Say what `--capacity queue` would gain, if that is at least `least_gain`."""
    own_ns, queued_ns = result.value_ns, result.with_queueing_ns
    if not own_ns or not queued_ns or own_ns < queued_ns * (1 + least_gain):
        return []
    return [
        f"With --capacity queue, a short search found a plan of {show_us(queued_ns)} simulated "
        f"({speed_up(own_ns, queued_ns)} more). On this chip an op can start on the cores left free, "
        "which the default capacity forbids."
    ]


def capture_advice(capture: Capture) -> list[str]:
    """Say that capturing the graph comes before streams, and what each is worth."""
    eager_ns, one_ns, planned_ns = capture.eager_ns, capture.one_stream_ns, capture.planned_ns
    eager, basis = ("as measured", "the captured times are") if capture.measured else ("eager on one stream", "all")
    streams = f"and {show_us(planned_ns)} with the best plan found ({speed_up(one_ns, planned_ns)} more)"
    return [
        f"An eager run is host-bound, so capture the graph first: {show_us(eager_ns)} {eager}, "
        f"{show_us(one_ns)} captured ({speed_up(eager_ns, one_ns)}), "
        f"{streams if planned_ns < one_ns else 'and no plan that was found adds to that'}; {basis} simulated.",
        "The plan and its figures are for the captured graph."
        if capture.assumed
        else 'This plan is for the eager run. For the captured one, put "captured": true in the hardware file.',
    ]


def verdict(result: Result) -> str:
    """Say in one line which plan to use, what it gains, how far it is from the bound, and how sure that is."""
    line = _choice(result)
    if drawn := uncertainty.speedup_range(result):
        line += f" Within the estimates' error it is {drawn} as fast as one stream."
    if result.uncertainty and result.uncertainty.needs_profile:
        line += " A profile is needed to decide."
    return line


def _choice(result: Result) -> str:
    assert result.makespan_ns is not None
    if result.ge_option and result.ge_choice:
        return ge_option.verdict(result)
    time = f"{show_us(result.makespan_ns)} simulated"
    if result.period_ns is not None:
        time = f"a period of {show_us(result.period_ns)} simulated"
    if result.devices_worth_having is not None:
        size = f"{counted(result.devices or 0, 'device')} with {counted(result.streams or 0, 'stream')} at most on each"
        gain = f"{times(result.speedup)} as fast as one stream of one device"
        choice = f"use {size}"
        if copies := devices.better_replicas(result):
            choice = (
                f"replicas do better. {copies.copies} copies of the plan for {counted(copies.devices, 'device')} "
                f"give a period of {show_us(copies.period_ns)} together. This plan, the best single one, uses {size}"
            )
        return f"Verdict{' so far' if result.interrupted else ''}: {choice}; {time}, {gain}, {_distance(result)}."
    if result.interrupted and result.streams == 1 and result.status != "optimal":
        return f"No verdict: interrupted before any plan on more streams beat one stream's {time}."
    if result.streams_kept:
        events, speedup = counted(result.events or 0, "event"), times(result.speedup)
        return f"Verdict: use {events}. {time}, {speedup} as fast as one stream, {_distance(result)} for these streams."
    if result.streams == 1:
        return f"Verdict: keep one stream, as {result.reason}. {time}, {_distance(result)}."
    plan = f"{counted(result.streams or 0, 'stream')} and {counted(result.events or 0, 'event')}"
    gain = f"{times(result.speedup)} as fast as one stream ({show_us(result.single_stream_ns or 0)})"
    if (result.speedup or 1) < 1:
        plan += ", as the stream labels demand"
    return f"Verdict{' so far' if result.interrupted else ''}: use {plan}. {time}, {gain}, {_distance(result)}."


def _distance(result: Result) -> str:
    distance = "optimal" if result.status == "optimal" else optimality(result.value_ns or 0, result.lower_bound_ns)
    return f"{distance} for these estimates" if result.uncertainty else distance


def check_section(checked: Verdict, graph: Graph) -> Section:
    if not checked.valid:
        return untitled(f"Not valid: {checked.reason}.")
    period = "" if checked.period_ns is None else f", period {show_us(checked.period_ns)}"
    size = ", ".join(map(counted, (checked.devices, checked.streams, checked.events), ("device", "stream", "event")))
    return untitled(
        *([devices.usage_table(checked.usage)] if checked.devices > 1 else []),
        f"Durations: {describe_durations(graph)}.",
        *(f"Warning: {message}." for message in filter(None, [overflow(checked.usage)])),
        f"Valid: {show_us(checked.makespan_ns)} simulated{period}, {show_us(checked.queued_ns)} queued; {size}.",
    )
