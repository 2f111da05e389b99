"""Every kind of pipeline counts the gap after a kernel, and takes the graph to be captured."""

from dataclasses import replace
from pathlib import Path

import pytest
from hand_plans import graph, plan

import streamplan
from streamplan import Hardware, Link
from streamplan.heuristics.budget import Budget
from streamplan.models.pipeline import Buffer, Pipeline, Stage
from streamplan.pipelines.periodic import plan_pipeline

EXAMPLES = Path(__file__).parents[3] / "docs" / "examples"
CHIP = Hardware(resources={"aic": 2}, link=Link(1), kernel_gap_ns=7, launch_ns=1000)


@pytest.mark.parametrize(("arrival_ns", "period_ns"), [(None, 107), (150, 150)])
def test_a_long_run_of_stages_is_extrapolated_to_what_the_simulator_gives(arrival_ns, period_ns):
    stages = Stage("load", 100), Stage("compute", 50, demand={"aic": 2}), Stage("store", 30, demand={"aic": 1})
    buffers = Buffer("load", ["compute"], 2), Buffer("compute", ["store"], 2)
    pipeline = Pipeline(stages, buffers=buffers, iterations=60, arrival_ns=arrival_ns, hardware=CHIP)
    found = plan_pipeline(pipeline, Budget(work=100))
    assert found.simulated_items < 60
    assert (found.period_ns, found.first_latency_ns, found.status) == (period_ns, 194, "optimal")
    assert found.makespan_ns == found.unrolled()[1].result.makespan_ns == 59 * period_ns + 194


def test_micro_batches_pay_a_gap_between_the_ops_of_a_device():
    chain, stages = graph("ab", "ab"), plan("a|b", sends=[(0, 1, "ab")])
    found = streamplan.micro_batches(chain, stages, CHIP, counts=[3, 10**6], work_limit=10**6)
    assert [(row.makespan_ns, row.status) for row in found.rows] == [(n * 17 + 3, "optimal") for n in (3, 10**6)]


def test_a_layer_of_experts_in_one_chunk_is_still_proved():
    path, chip = EXAMPLES / "experts.json", replace(CHIP, link=Link(20))
    results = [
        streamplan.pipeline(path, hardware, dims={"chunks": 1}, work_limit=100).unrolled()
        for hardware in (chip, replace(chip, kernel_gap_ns=0))
    ]
    (unrolled, gapped), (_, plain) = results
    assert gapped.result.makespan_ns == plain.result.makespan_ns + 7 * (len(unrolled.ops) - 1)
    assert gapped.result.status == plain.result.status
