"""Builds the top of a live run's page: its latencies and pool use beside the prediction."""

from streamplan.models.values import counted
from streamplan.pipelines.live.result import LiveRun, Outcome
from streamplan.pipelines.live.tally import Latencies
from streamplan.reporting.html.lead import Chart, KeyFigure, Lead, Series, Summary

_PERCENTS = 1, 10, 25, 50, 75, 90, 95, 99, 100


def lead_of(name: str, run: LiveRun) -> Lead:
    frames, pools = run.frames, list(run.measured.use)
    outcomes = {"measured": run.measured, "simulated": run.predicted}
    percents = [f"p{percent}" for percent in _PERCENTS]
    latencies = [Series(label, "line", percents, _latencies_ms(outcome)) for label, outcome in outcomes.items()]
    deadline_ms = min(run.deadlines_ns) / 1e6
    latencies.append(Series("shortest deadline", "dashes", percents, [deadline_ms] * len(percents)))
    use = [Series(label, "bars", pools, [100 * one.use[pool] for pool in pools]) for label, one in outcomes.items()]
    measured, predicted = (one.latency_us()["p99"] for one in outcomes.values())
    figures = [
        KeyFigure("On time", f"{frames.done - frames.missed:,}", f"of {counted(frames.arrived, 'frame')}"),
        KeyFigure("Late", f"{frames.missed:,}", f"{frames.dropped:,} dropped, {frames.failed:,} failed"),
        KeyFigure("p99 latency", _in_ms(measured), f"measured; {_in_ms(predicted)} simulated"),
        KeyFigure("Restarts", f"{run.restarts:,}"),
    ]
    *sections, last = run.sections()
    *facts, verdict = map(str, last.parts)
    charts = [Chart("share of the frames done", "latency, ms", latencies), Chart("pool", "use, %", use)]
    return Lead(name, f"{run.seconds:.1f} s of live feeds", Summary(verdict, figures, [], facts), charts, sections)


def _latencies_ms(outcome: Outcome) -> list[float | None]:
    together = sum(outcome.latencies, Latencies())
    return [ns and ns / 1e6 for ns in map(together.percentile_ns, _PERCENTS)]


def _in_ms(microseconds: float | None) -> str:
    return "-" if microseconds is None else f"{microseconds / 1000:.2f} ms"
