"""The loop, on a stand-in device whose true costs the graph does not know."""

from dataclasses import replace

import pytest

from streamplan import Edge, Graph, Hardware, Op, Request, RunError, Timing, check
from streamplan.running.costs import scaled
from streamplan.tuning import text
from streamplan.tuning.correction import corrected, simulated_ns
from streamplan.tuning.loop import tune_on
from streamplan.tuning.results import is_clearly_faster

BELIEVED = Hardware(event_latency_ns=100, event_wait_ns=100, stream_overhead_ns=100)
REQUEST = Request(streams="1-3", work_limit=30, workers=1)


def forks(*widths_ns):
    """A chain of diamonds, each with two branches of the given duration."""
    ops, edges = [Op("j0", 1000)], []
    for at, duration_ns in enumerate(widths_ns):
        ops += [Op(f"a{at}", duration_ns), Op(f"b{at}", duration_ns), Op(f"j{at + 1}", 1000)]
        edges += [Edge(*ends) for side in "ab" for ends in ((f"j{at}", f"{side}{at}"), (f"{side}{at}", f"j{at + 1}"))]
    return Graph(tuple(ops), tuple(edges), hardware=BELIEVED)


class Device:
    description = "on a stand-in"

    def __init__(self, graph, slowness=1, dearness=1, own=None, fails=lambda plan, calls: None):
        costs = dict.fromkeys(("event_latency_ns", "event_wait_ns", "stream_overhead_ns"), 100 * dearness)
        self.truth = replace(scaled(graph, slowness), hardware=Hardware(**costs))
        self.own, self.fails, self.calls = own or {}, fails, 0

    def measure(self, graph, plans, say):
        self.calls += 1
        times = {n: self.fails(p, self.calls) or Timing((simulated_ns(self.truth, p),)) for n, p in plans.items()}
        return times | {name: Timing(samples) for name, samples in self.own.items()}


def tuned(graph, device, request=REQUEST, rounds=2):
    return tune_on(device, graph, request, 3, rounds, lambda *_: None)


def test_corrected_costs_are_the_true_ones_and_give_a_faster_plan():
    """Forking the short diamonds pays at the believed costs, and loses at the true ones."""
    graph = forks(50_000, 1000, 1000, 1000)
    tuning = tuned(graph, Device(graph, slowness=2, dearness=30))
    first, second = tuning.trials[1:]
    assert (len(first.plan.events), len(second.plan.events)) == (8, 2)
    assert first.error < -0.5 and abs(second.error) < 0.01
    assert tuning.winner == second and second.timing.median_ns < first.timing.median_ns
    assert tuning.graph.hardware.event_wait_ns == pytest.approx(3000, rel=0.02)
    assert tuning.graph.ops[0].duration_ns == 2000
    assert check(tuning.graph, tuning.plan).makespan_ns == tuning.plan.result.makespan_ns


def test_one_stream_is_kept_when_the_plan_that_looked_faster_is_slower():
    graph = forks(1000)
    tuning = tuned(graph, Device(graph, dearness=50))
    assert tuning.trials[1].predicted_ns < tuning.trials[0].predicted_ns
    assert tuning.winner.name == "1 stream" and tuning.winner.is_baseline and len(tuning.plan.streams) == 1
    assert text.findings(tuning)[-1].startswith("Verdict: keep the baseline, 1 stream. 4 us measured; the best plan")


def test_the_runtimes_own_way_is_kept_when_it_wins():
    graph = forks(50_000)
    tuning = tuned(graph, Device(graph, own={"threads": (40_000,)}))
    assert (tuning.winner.name, tuning.winner.plan, tuning.speedup) == ("threads", None, 1)
    assert len(tuning.plan.streams) == 1


def test_a_lead_within_the_noise_does_not_displace_the_baseline():
    graph = forks(50_000)
    tuning = tuned(graph, Device(graph, own={"threads": (50_000, 54_000, 58_000)}))
    assert tuning.trials[1].timing.median_ns < 54_000
    assert tuning.winner.name == "threads" and "within the noise" in text.findings(tuning)[-1]


def test_medians_are_told_apart_in_spite_of_outliers():
    fast, slow = Timing((*range(100, 190), *[900] * 10)), Timing((*range(130, 230),))
    assert is_clearly_faster(fast, slow) and not is_clearly_faster(slow, fast) and not is_clearly_faster(fast, fast)


def test_a_plan_that_fails_is_named_and_never_wins():
    graph = forks(50_000)
    tuning = tuned(graph, Device(graph, fails=lambda plan, _: len(plan.streams) > 1 and "it hung"))
    assert tuning.winner.name == "1 stream" and "2 streams was left out: it hung." in text.findings(tuning)
    with pytest.raises(RunError, match="1 stream could not be measured: no driver"):
        tuned(graph, Device(graph, fails=lambda *_: "no driver"))


def test_ctrl_c_in_a_later_round_keeps_the_first_rounds_winner():
    def interrupt(_plan, calls):
        if calls == 2:
            raise KeyboardInterrupt

    graph = forks(50_000, 1000, 1000)
    tuning = tuned(graph, Device(graph, dearness=30, fails=interrupt))
    assert tuning.interrupted and tuning.winner.name == "2 streams"


def test_with_labels_the_baseline_has_the_fewest_streams_that_they_allow():
    graph = forks(50_000)
    graph = replace(graph, ops=tuple(replace(op, stream=op.name) if op.name[0] in "ab" else op for op in graph.ops))
    assert tuned(graph, Device(graph)).winner.name == "2 streams"


def test_one_run_says_nothing_of_events():
    graph = forks(1000)
    tuning = tuned(graph, Device(graph), Request(streams=1, work_limit=5))
    plan = tuning.plan
    assert "fitted" not in " ".join(text.findings(tuning))
    fitted = corrected(graph, [(plan, 12_000)])
    assert fitted.hardware == BELIEVED and simulated_ns(fitted, plan) == 12_000
