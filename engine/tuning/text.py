"""Presents a tuning as a table, in words and as JSON."""

from typing import Any

from streamplan.models.values import show_us, to_us
from streamplan.reporting.sections import Section, Table, untitled
from streamplan.reporting.text import in_us, times
from streamplan.tuning.results import Trial, Tuning


def sections(tuning: Tuning) -> list[Section]:
    return [untitled(trials_table(tuning), *findings(tuning))]


def trials_table(tuning: Tuning) -> Table:
    header = ["way", "events", "measured us", "p5", "p95", "speed-up", "predicted", "predicted us", "error"]
    plain = tuning.trials[0].timing
    assert plain is not None
    rows = [
        [
            trial.name,
            str(len(trial.plan.events)) if trial.plan else "-",
            *(map(in_us, (ran.median_ns, ran.p5_ns, ran.p95_ns)) if (ran := trial.timing) else ("failed", "-", "-")),
            times(plain.median_ns / ran.median_ns if ran else None),
            times(trial.predicted_speedup),
            in_us(trial.predicted_ns),
            "-" if trial.error is None else f"{trial.error:+.1%}",
        ]
        for trial in tuning.trials
    ]
    return Table([header, *rows], header[1:], tuning.trials.index(tuning.winner))


def findings(tuning: Tuning) -> list[str]:
    hardware, winner = tuning.graph.hardware, tuning.winner
    assert hardware is not None and winner.timing is not None
    is_fitted = sum(bool(trial.plan and trial.timing) for trial in tuning.trials) > 1
    costs = "Costs fitted to these runs" if is_fitted else "Costs, which the runs of one plan cannot correct"
    lines = [
        f"Measured {tuning.measured_by}. Predicted is simulated before a plan first ran.",
        f"{costs}: an event takes {show_us(hardware.event_latency_ns)} and "
        f"{show_us(hardware.event_wait_ns)} to wait, and a stream {show_us(hardware.stream_overhead_ns)}.",
        *(f"{trial.name} was left out: {trial.failure}." for trial in tuning.trials if trial.failure),
    ]
    time = f"{show_us(winner.timing.median_ns)} measured"
    rivals = [(trial.timing.median_ns, trial.name) for trial in tuning.trials if trial.timing and not trial.is_baseline]
    if not winner.is_baseline:
        gain = f"{times(tuning.speedup)} as fast as the best baseline, {tuning.baseline.name}"
        verdict = f"use {winner.name}. {time}, {gain}"
    elif not rivals:
        failed = any(trial.failure for trial in tuning.trials)
        why = "no other plan could be measured" if failed else "no plan on more streams was simulated to be faster"
        verdict = f"keep the baseline, {winner.name}. {time}; {why}"
    else:
        rival_ns, rival = min(rivals)
        close = ", which is within the noise" if rival_ns < winner.timing.median_ns else ""
        verdict = f"keep the baseline, {winner.name}. {time}; the best plan, {rival}, took {show_us(rival_ns)}{close}"
    return [*lines, f"Verdict{' so far' if tuning.interrupted else ''}: {verdict}."]


def to_json(tuning: Tuning) -> dict[str, Any]:
    return {
        "winner": tuning.winner.name,
        "kept_baseline": tuning.winner.is_baseline,
        "best_baseline": tuning.baseline.name,
        "speedup": tuning.speedup,
        "measured_by": tuning.measured_by,
        "interrupted": tuning.interrupted,
        "trials": [_trial_to_json(trial) for trial in tuning.trials],
    }


def _trial_to_json(trial: Trial) -> dict[str, Any]:
    ran, result = trial.timing, trial.plan and trial.plan.result
    spans = {
        "measured_us": ran.median_ns if ran else None,
        "p5_us": ran.p5_ns if ran else None,
        "p95_us": ran.p95_ns if ran else None,
        "predicted_us": trial.predicted_ns,
        "corrected_us": trial.corrected_ns,
    }
    return {
        "name": trial.name,
        "baseline": trial.is_baseline,
        "round": trial.round,
        **{size: getattr(result, size, None) for size in ("devices", "streams", "events")},
        **{name: None if span is None else to_us(span) for name, span in spans.items()},
        "error": trial.error,
        "predicted_speedup": trial.predicted_speedup,
        "failure": trial.failure,
    }
