"""Micro-batches through a plan."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from hand_plans import graph, op, plan
from playbacks import random_playbacks

import streamplan
from streamplan import Edge, Hardware, InputError, Link, Mode, StreamplanError
from streamplan.models.simulator import replay
from streamplan.pipelines.micro_batches.bounds import MicroBatchBounds
from streamplan.pipelines.micro_batches.copies import Copies
from streamplan.pipelines.micro_batches.orders import Visits
from streamplan.pipelines.micro_batches.runs import MicroBatchRun, least_to_repeat

EXAMPLES = Path(__file__).parents[3] / "docs" / "examples"
FREE = Hardware(resources={"aic": 4}, link=Link(1))
CHAIN = graph("abcd", "ab bc cd"), plan("a|b|c|d", sends=[(0, 1, "ab"), (1, 2, "bc"), (2, 3, "cd")])


def sent(a_graph, a_plan, counts, hardware=FREE):
    return streamplan.micro_batches(a_graph, a_plan, hardware, counts=counts, work_limit=10**6)


def training():
    """Forward a, b, c of 10 ns, and backward C, B, A of 20 ns. Each forward op keeps 100 bytes for its backward op."""
    ops = [*(op(name, weight_bytes=1000) for name in "abc"), *(op(name, 20, backward=True) for name in "CBA")]
    edges = [Edge(*pair) for pair in ("ab", "bc", "CB", "BA")] + [Edge(name, name.upper(), 100) for name in "abc"]
    return graph(ops, edges), plan("aA|bB|cC", sends=[(0, 1, "ab"), (1, 2, "bc"), (2, 1, "CB"), (1, 0, "BA")])


def test_equal_stages_take_m_plus_s_less_one_turns():
    found = sent(*CHAIN, [1, 2, 7, 64, 65, 10**9])
    for row in found.rows:
        assert (row.makespan_ns, row.status) == ((row.count + 3) * 10, "optimal")
        assert row.bubble == pytest.approx(3 / (row.count + 3))
        assert [(one.filling_ns, one.steady_ns, one.draining_ns) for one in row.devices] == [
            (10 * stage, 0, 30 - 10 * stage) for stage in range(4)
        ]
    assert found.period_ns == found.period_bound_ns == found.plan_period_ns == 10
    assert found.rows[-1].run is found.rows[-2].run


def test_a_slow_link_sets_the_period_and_leaves_steady_idle_time():
    found = sent(graph("ab", [Edge("a", "b", 25)]), plan("a|b", sends=[(0, 1, "ab")]), 4)
    assert (found.period_ns, found.bottleneck) == (25, "the link from device 0 to 1")
    assert found.rows[0].makespan_ns == 10 + 4 * 25 + 10
    assert found.rows[0].devices[1].steady_ns == 3 * 15


def test_a_training_step_runs_one_forward_one_backward():
    found = sent(*training(), [2, 8, 10**6], replace(FREE, memory_bytes=1000))
    assert [row.makespan_ns for row in found.rows] == [(count + 2) * 30 for count in (2, 8, 10**6)]
    eight = found.rows[1]
    assert " ".join(eight.run.plan.streams[0].ops[:6]) == "a#0 a#1 a#2 A#0 a#3 A#1"
    assert [(one.resident_bytes, one.peak_activation_bytes) for one in eight.devices] == [
        (1000, 300),
        (1000, 200),
        (1000, 100),
    ]
    assert any("activations take device 0 past" in str(part) for part in found.sections()[0].parts)


def test_an_order_that_fits_the_memory_beats_a_faster_one():
    fitting = sent(*training(), 8, replace(FREE, memory_bytes=1100)).rows[0]
    assert (fitting.run.order.name, fitting.peak_activation_bytes, fitting.status) == ("in turn", 100, "feasible")
    assert sent(*training(), 8, replace(FREE, memory_bytes=1099)).rows[0].status == "over-memory"


def test_core_limits_hold_in_every_copy_and_streams_queue_for_a_scarce_pool():
    halved = graph([op(name, 10, 4, modes=(Mode(16, {"aic": 2}),)) for name in "ab"])
    limited = sent(halved, plan("a b", core_limits={name: {"aic": 2} for name in "ab"}), 5)
    assert (limited.rows[0].makespan_ns, limited.period_is_exact) == (5 * 16, True)
    whole = sent(halved, plan("a b", "ab"), 5)
    assert (whole.rows[0].makespan_ns, whole.period_ns, whole.period_is_exact) == (5 * 20, 20, False)
    assert streamplan.check(*whole.unrolled()).queued_ns > 0
    with pytest.raises(InputError, match="compete for cores"):
        sent(halved, plan("a b", "ab"), 10**6)


def test_collectives_of_one_device_never_overlap_but_devices_do():
    both = graph([op(name, collective=True) for name in "ab"])
    assert sent(both, plan("a b", "ab"), [3, 1000]).rows[1].makespan_ns == 1000 * 20
    assert sent(both, plan("a|b", sends=[(0, 1, "ab")]), 3).rows[0].makespan_ns == 4 * 10


def test_every_order_is_valid_respects_the_bound_and_is_carried_on_exactly():
    carried_on = [hold_to_the_simulator(playback.execution) for playback in random_playbacks(200)]
    assert 30 < sum(carried_on) < len(carried_on)


def hold_to_the_simulator(one):
    a_graph, hardware, a_plan = one.placement.graph, one.placement.hardware, one.placement.plan
    visits, bounds = Visits(one, replay(one)), MicroBatchBounds(one)

    def run(order, count):
        return MicroBatchRun(copies := Copies(one, count), order, *copies.plan(order))

    for order in visits.orders(3):
        assert run(order, 3).timeline.makespan_ns >= bounds.makespan_ns(3)
    found = sent(a_graph, a_plan, [1, 3], hardware)
    assert found.rows[0].makespan_ns == replay(one).makespan_ns
    assert streamplan.check(*found.unrolled()).makespan_ns == found.rows[1].makespan_ns
    assert found.period_ns >= found.period_bound_ns
    if not bounds.may_queue:
        order = visits.repeating()[0]
        count = least_to_repeat(order) + 9
        carried, whole = run(order, least_to_repeat(order)).row(count, 0), run(order, count).row(count, 0)
        assert carried.makespan_ns == whole.makespan_ns
        assert carried.bubble in (None, whole.bubble)
        if set(one.placement.streams_on.values()) == {1}:
            assert found.period_ns == found.period_bound_ns
    return not bounds.may_queue


def test_an_invalid_plan_is_refused():
    with pytest.raises(StreamplanError, match="not valid"):
        sent(CHAIN[0], plan("a|b|c|d"), 2)


@pytest.fixture
def files(cli):
    for item, name in zip((replace(CHAIN[0], hardware=FREE), CHAIN[1]), ("g.json", "p.json"), strict=True):
        streamplan.save(item, name)
    return "g.json", "p.json"


def test_the_command_draws_the_bubble_and_writes_a_plan_that_checks(cli, files):
    ran = cli("pipeline", *files, "--micro-batches", "1,5", "-o", "five.json", "--report", "five.html")
    assert "with a bubble of 37.5%" in ran.stdout
    assert "d3 stream 0 |      " in ran.stdout
    assert "d#4" in Path("five.html").read_text()
    assert json.loads(cli("check", "five.graph.json", "five.json", "--json").stdout)["makespan_us"] == 0.08


def test_the_hardware_flag_changes_the_answer(cli, files):
    streamplan.save(Hardware(link=Link(1, 50)), "slow.json")
    assert json.loads(cli("pipeline", *files, "--hardware", "slow.json", "--json").stdout)["period_us"] == 0.05


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--report", "x.pdf"], "names no kind of report"),
        (["--report", "x.html", "-o", "x.html"], "two outputs"),
        (["--seed", "3"], "leave out --seed"),
        (["--dim", "batch=2"], "--dim cannot apply"),
        (["--time-limit", "-1"], "limit"),
        (["--micro-batches", "0"], "1 or more"),
        (["--micro-batches", ""], "not understood"),
        (["--micro-batches", "1-999999999"], "more than 64 counts"),
    ],
)
def test_no_bad_flag_is_ignored(cli, files, words, message):
    ran = cli("pipeline", *files, *words)
    assert (ran.exit_code, ran.stdout) == (2, "")
    assert message in ran.stderr


@pytest.mark.parametrize("words", [["--micro-batches", ""], ["--force"], ["--report", "x.pdf"]])
def test_flags_that_a_pipeline_file_cannot_use_are_refused_before_the_work(cli, words):
    ran = cli("pipeline", EXAMPLES / "experts.json", *words)
    assert (ran.exit_code, ran.stdout) == (2, "")
