"""Presents a measured run as a table, in words and as JSON."""

from typing import Any

from streamplan.models.errors import listing, quote
from streamplan.models.values import counted, to_us
from streamplan.reporting.sections import Section, Table, untitled
from streamplan.reporting.text import times
from streamplan.running.outputs import Agreement, describe_mismatch
from streamplan.running.result import PLANNED, Run
from streamplan.running.timing import Timing


def sections(run: Run) -> list[Section]:
    return [untitled(timing_table(run), *findings(run))]


def timing_table(run: Run) -> Table:
    timings = {PLANNED: run.measured, **run.baselines}
    header = ["measured", "median us", "5% us", "95% us", "predicted us", "plan's speed-up"]
    rows = [
        [
            name,
            *map(_in_us, (timing.median_ns, timing.p5_ns, timing.p95_ns)),
            _in_us(run.predicted_ns) if name == PLANNED else "-",
            times(run.speedups.get(name)),
        ]
        for name, timing in timings.items()
    ]
    return Table([header, *rows], header[1:], list(timings).index(run.fastest))


def findings(run: Run) -> list[str]:
    where = f"{counted(run.streams, 'stream')}{f' in {run.devices} processes' if run.devices > 1 else ''}"
    if run.device != "cpu":
        where = f"{counted(run.streams, 'stream')} of {counted(run.devices, 'device')}"
    repeats = counted(len(run.measured.samples_ns), "repeat")
    source = "the given profile" if run.predicted_from == "profile" else "what was measured on this machine beforehand"
    side = "above" if run.prediction_error >= 0 else "below"
    return [
        f"Measured: {run.model} on {run.device}, {where}; {repeats} after {counted(run.warmups, 'warm-up')}.",
        f"Predicted: {abs(run.prediction_error):.1%} {side} the measured median; simulated on {source}, "
        f"with hardware {run.hardware}.",
        f"Outputs: {outputs_in_words(run.agreement)}.",
        _verdict(run),
    ]


def outputs_in_words(agreement: Agreement) -> str:
    if not agreement:
        return describe_mismatch(agreement)
    close = f"within tolerance; the largest relative error is {agreement.largest_error:.2g}, in "
    words = "identical to the plain model's" if agreement.identical else close + quote(agreement.output)
    if agreement.skipped:
        return f"{listing(agreement.skipped)} not compared, as the plain model varies; any others {words}"
    return words


def _verdict(run: Run) -> str:
    if not run.agreement:
        return "Verdict: do not use this plan, as its outputs differ."
    if not run.baselines:
        return "Verdict: none, as there is no baseline."
    best = min(run.speedups, key=run.speedups.__getitem__)
    rival, ours = run.baselines[best], run.measured
    doubt = ", but their middle halves overlap" if ours.p25_ns <= rival.p75_ns and rival.p25_ns <= ours.p75_ns else ""
    if run.fastest == PLANNED:
        return f"Verdict: the plan is fastest, {times(run.speedups[best])} as fast as {quote(best)}{doubt}."
    ratio = ours.median_ns / max(1, rival.median_ns)
    return f"Verdict: the baseline {quote(best)} is fastest, {times(ratio)} as fast as the plan{doubt}."


def to_json(run: Run) -> dict[str, Any]:
    return {
        "model": run.model,
        "device": run.device,
        "devices": run.devices,
        "streams": run.streams,
        "cores": run.cores,
        "warmups": run.warmups,
        "repeats": len(run.measured.samples_ns),
        "outputs": agreement_to_json(run.agreement),
        "predicted_us": to_us(run.predicted_ns),
        "predicted_from": run.predicted_from,
        "hardware": run.hardware,
        "durations": run.durations,
        "prediction_error": run.prediction_error,
        "fastest": run.fastest,
        "measured": timing_to_json(run.measured),
        "baselines": [
            {"name": name, "speedup": run.speedups[name], **timing_to_json(timing)}
            for name, timing in run.baselines.items()
        ],
    }


def agreement_to_json(agreement: Agreement) -> dict[str, Any]:
    return {
        "agree": bool(agreement),
        "identical": agreement.identical,
        "largest_error": agreement.largest_error,
        "output": agreement.output,
        "mismatch": agreement.mismatch,
        "skipped": list(agreement.skipped),
    }


def timing_to_json(timing: Timing) -> dict[str, Any]:
    figures = {f"{name}_us": to_us(getattr(timing, f"{name}_ns")) for name in ("median", "p5", "p25", "p75", "p95")}
    return {**figures, "samples_us": list(map(to_us, timing.samples_ns))}


def _in_us(nanoseconds: int) -> str:
    return f"{nanoseconds / 1000:.1f}"
