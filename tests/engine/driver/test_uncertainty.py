"""A verdict on estimated durations gives a range, and says when only a profile can decide."""

from dataclasses import replace

import pytest

import streamplan
from streamplan import Edge, Graph, Hardware, Op
from streamplan.models.costs import EstimateError, Roofline
from streamplan.reporting.result import sections, verdict


def solved(durations_us, *, cores=1, edges=(), timing="estimated", error=0.3, cores_error=0.0, **options):
    rates = Roofline(1, 1, 1, error=EstimateError(error, error / 2, error / 2, cores_error))
    hardware = Hardware("chip", {"aic": 24}, event_latency_ns=500, stream_overhead_ns=1000, roofline=rates)
    ops = [Op(f"op{at}", 1000 * us, {"aic": cores}, timing=timing) for at, us in enumerate(durations_us)]
    graph = Graph(tuple(ops), tuple(Edge(f"op{first}", f"op{second}") for first, second in edges), hardware=hardware)
    return streamplan.solve(graph, work_limit=5, workers=1, **options)


def first_line(plan):
    return next(section.parts[0] for section in sections(plan.result) if section.parts)


@pytest.mark.parametrize("timing", ["given", "measured"])
def test_known_durations_get_no_range(timing):
    plan = solved([100, 101], timing=timing)
    assert plan.result.uncertainty is None
    assert verdict(plan.result).endswith(", optimal.")


def test_the_range_holds_the_speed_up_and_widens_with_the_error():
    exact, near, far = (solved([100, 80], error=error).result for error in (0, 0.1, 0.5))
    assert exact.uncertainty.speedup_low == exact.uncertainty.speedup_high == pytest.approx(180 / 101)
    assert far.uncertainty.speedup_low < near.uncertainty.speedup_low < near.speedup < near.uncertainty.speedup_high


def test_a_sure_gain_needs_no_profile_but_is_optimal_only_for_the_estimates():
    plan = solved([100, 101])
    assert plan.result.status == "optimal"
    assert "stays faster than one stream" in first_line(plan)
    assert "optimal for these estimates" in verdict(plan.result)
    assert f"{plan.result.uncertainty.speedup_low:.2f}x to " in verdict(plan.result)


@pytest.mark.parametrize(("cores", "streams"), [(12, 2), (13, 1)])
def test_a_verdict_that_hangs_on_the_guessed_cores_needs_a_profile(cores, streams):
    plan = solved([100, 101], cores=cores, cores_error=0.5)
    assert plan.result.streams == streams
    assert first_line(plan).startswith("A profile is needed to decide")
    assert plan.result.uncertainty.potential > 1.5


@pytest.mark.parametrize("options", [{"edges": [(0, 1)]}, {"cores": 24}, {"streams": 1}, {"cores": 1}])
def test_no_profile_is_asked_for_where_no_error_could_change_the_verdict(options):
    assert not solved([100, 101], cores_error=0.5, **options).result.uncertainty.needs_profile


def test_hardware_with_no_measured_error_says_that_one_is_assumed():
    graph = streamplan.load_graph("zoo:multi-tower")
    hardware = replace(graph.hardware, roofline=replace(graph.hardware.roofline, error=None))
    assert "an assumed error" in first_line(streamplan.solve(graph, hardware, method="greedy"))


def test_a_saved_plan_keeps_its_range(tmp_path):
    streamplan.save(plan := solved([100, 101], cores=12, cores_error=0.5), tmp_path / "plan.json")
    assert streamplan.load_plan(tmp_path / "plan.json").result.uncertainty == plan.result.uncertainty
