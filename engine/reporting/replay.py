"""Describes a replay, in sentences and as JSON."""

from collections.abc import Iterator
from typing import Any

from streamplan.analysis.replay import EARLIER_STEP, EVENT, GAP, LAUNCH, OTHER_END, Replay, ReplayedStep
from streamplan.models.values import counted, show_us, to_us
from streamplan.reporting.sections import Section, Table, untitled
from streamplan.reporting.text import in_us, share, signed_us, speed_up

MAX_ROWS = 40
NOTABLE = 0.05
UNEXPLAINED = 0.8
"""A simulation shorter than this share of its recording lacks some work."""
_PLACES = {
    GAP: "between two tasks of one stream",
    EVENT: "where a task waits for another stream",
    LAUNCH: "where a task waits for the host",
    EARLIER_STEP: "behind the step before",
    OTHER_END: "another task ends last",
}


def to_json(replay: Replay, shown: ReplayedStep) -> dict[str, Any]:
    return {
        "hardware": shown.plan.hardware and shown.plan.hardware.name,
        "median_error": replay.median_error,
        "row": _row_of(replay, shown),
        "steps": [_step_to_json(step) for step in replay.steps],
    }


def _step_to_json(step: ReplayedStep) -> dict[str, Any]:
    return {
        "rank": step.rank or None,
        "step": step.name or None,
        "measured_us": to_us(step.measured_ns),
        "simulated_us": to_us(step.simulated_ns),
        "device_only_us": to_us(step.device_only_ns),
        "host_bound": step.host_bound,
        "error": step.error,
        "idle_us": to_us(step.idle_ns),
        "tasks": step.tasks,
        "launches": step.launches,
        "guessed_waits": step.guessed_waits,
        "unrecorded_us": to_us(step.unrecorded_ns),
        "longer_waits_us": to_us(step.longer_waits_ns),
        "difference_us": {cause: ns / 1000 for cause, ns in step.difference_ns.items()},
    }


def sections(replay: Replay, shown: ReplayedStep) -> list[Section]:
    """List the steps, and say where one of them differs from its recording."""
    hardware, steps, row = shown.plan.hardware, replay.steps, _row_of(replay, shown)
    assert hardware is not None
    header = ["row", "rank", "step", "tasks", "measured us", "simulated us", "error", "device only us", "limit"]
    rows = [header, *(_cells(number, step) for number, step in enumerate(steps[:MAX_ROWS], 1))]
    if not any(step.rank for step in steps):
        rows = [[cell for title, cell in zip(header, cells, strict=True) if title != "rank"] for cells in rows]
    return [
        untitled(
            f"Replayed {counted(len(steps), 'step')} on {hardware.name}. Median error: {replay.median_error:.1%}.",
            Table(rows, header[3:-1], marked=row - 1),
            *[f"--json lists the other {len(steps) - MAX_ROWS:,}."] * (len(steps) > MAX_ROWS),
        ),
        Section(f"Row {row}", [*_findings(shown), *_difference(shown)]),
    ]


def _row_of(replay: Replay, shown: ReplayedStep) -> int:
    return next(number for number, step in enumerate(replay.steps, 1) if step is shown)


def _cells(number: int, step: ReplayedStep) -> list[str]:
    times = in_us(step.measured_ns), in_us(step.simulated_ns), f"{step.error:+.1%}", in_us(step.device_only_ns)
    return [
        str(number),
        step.rank,
        step.name or "-",
        f"{step.tasks:,}",
        *times,
        "host" if step.host_bound else "device",
    ]


def _findings(step: ReplayedStep) -> Iterator[str]:
    idle = f"None of its tasks runs for {share(step.idle_ns, step.measured_ns)} of the recorded step."
    gain = speed_up(step.simulated_ns, step.device_only_ns)
    if step.unrecorded_ns > NOTABLE * step.measured_ns:
        yield (
            f"Its captured graphs pause for {show_us(step.unrecorded_ns)}, so the trace seems to lack some of their "
            f"kernels, and the simulation does too. {idle} Record it again without capturing, or with a newer profiler."
        )
    elif not step.launches:
        advice = " For the host's part, give a trace that has them, such as trace_view.json." * step.host_bound
        yield f"The recording has no launches, so only the device is simulated. {idle}{advice}"
    elif step.simulated_ns < UNEXPLAINED * step.measured_ns:
        yield (
            f"The device waited for something that the trace does not show. {idle} "
            "That may be work launched before the profiler started, or another process's; record some more steps."
        )
    elif step.host_bound:
        yield (
            f"The host is the limit. With no host, as in a captured graph, the step would take "
            f"{show_us(step.device_only_ns)} (simulated), a gain of {gain}. "
            "Capture it before you plan its streams."
        )
    elif step.error > NOTABLE > step.device_only_ns / max(1, step.measured_ns) - 1:
        yield (
            "The device is the limit, and the host was further ahead than the trace shows. The device may have been "
            "busy with work from before the recording; compare the time without the host, or record more steps."
        )
    else:
        yield f"The device is the limit: capturing would gain {gain} (simulated)."
    if step.longer_waits_ns > NOTABLE * step.measured_ns:
        yield f"The host waited {show_us(step.longer_waits_ns)} longer for the device than the recorded tasks explain."
    if 0 < step.launches < step.tasks:
        yield f"The trace lacks the launch of {counted(step.tasks - step.launches, 'task')}."
    if step.guessed_waits:
        yield f"Guessed from the timing: {counted(step.guessed_waits, 'wait')} between streams."


def _difference(step: ReplayedStep) -> Iterator[str | Table]:
    if not step.difference_ns:
        yield "The simulation equals the recording."
        return
    causes = sorted(step.difference_ns.items(), key=lambda item: -abs(item[1]))
    yield Table(
        [["where", "us"], *([_PLACES[cause], signed_us(ns)] for cause, ns in causes)],
        ["us"],
        caption=f"The recording differs by {signed_us(step.measured_ns - step.simulated_ns)} us, on the critical path:",
    )
    if step.slips:
        rows = ([slip.op, _PLACES[slip.cause], signed_us(slip.later_ns)] for slip in step.slips)
        yield Table([["task", "where", "us"], *rows], ["us"], caption="The largest single differences:")
