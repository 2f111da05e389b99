"""The sweep over devices. Times are nanoseconds, and a link of 1 GB/s moves a byte in one."""

import json
import random
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pytest
from brute_force import implied_events
from hand_plans import graph, op
from random_graphs import POOLS, random_graph

import streamplan
from streamplan import Device, Edge, Graph, Hardware, Link, NoPlanError, Replicas

LINKED = Hardware("linked", link=Link(1))


def solve(a_graph, hardware, **options):
    return streamplan.solve(a_graph, hardware, **{"work_limit": 200, "workers": 1} | options)


def layers(count, size_bytes=0, **fields):
    names = "abcdefgh"[:count]
    return graph([op(name, 100, **fields) for name in names], [Edge(*pair, size_bytes) for pair in pairwise(names)])


def test_a_branch_moves_to_another_device_only_if_its_transfers_pay():
    def diamond(size):
        edges = [Edge(*pair, size) for pair in ("ab", "ac", "bd", "cd")]
        return graph([op("a"), op("b", 100), op("c", 100), op("d")], edges)

    cheap, dear = (solve(diamond(size), LINKED, devices="1-2", streams=1).result for size in (5, 200))
    assert (cheap.devices, cheap.makespan_ns, cheap.status) == (2, 125, "optimal")
    assert (dear.devices, dear.makespan_ns, dear.status) == (1, 220, "optimal")
    assert [(row.devices_used, row.moved_bytes, row.efficiency) for row in cheap.sweep] == [(1, 0, 1), (2, 10, 0.88)]


def test_streams_win_over_a_second_device_where_the_cores_are_free():
    result = solve(graph("abcd", [Edge(*pair, 5) for pair in ("ab", "ac", "bd", "cd")]), LINKED, devices="1-2").result
    assert (result.devices, result.streams, result.makespan_ns, result.devices_worth_having) == (1, 2, 30, 1)


def test_devices_and_streams_work_together():
    """Each device has one cube and one vector unit, so four ops need two devices with two streams each."""
    ops = [streamplan.Op(f"{pool}{at}", 100, {pool: 1}) for at in range(2) for pool in ("aic", "aiv")]
    result = solve(Graph(ops), replace(LINKED, resources={"aic": 1, "aiv": 1}), devices="1-2", streams="1-2").result
    assert [row.makespan_ns for row in result.sweep] == [400, 200, 200, 100]


@pytest.mark.parametrize(
    "request_",
    [{}, {"capacity": "strict"}, {"capacity": "queue"}, {"order": "fixed"}, {"objective": "throughput"}],
    ids=str,
)
def test_every_row_is_checked_and_no_worse_than_a_smaller_one_or_a_baseline(request_):
    for seed in range(4):
        rng = random.Random(seed)
        plain = random_graph(rng, 24, density=0.12, labels=0.1 * (seed == 3))
        sized = Graph(plain.ops, [replace(edge, size_bytes=rng.randrange(2000)) for edge in plain.edges])
        hardware = Hardware("h", POOLS, 150, 400, 100, link=Link(2, 300, exclusive=seed % 2 == 0))
        plan = solve(sized, hardware, devices="1-3", streams="2-3", work_limit=100, **request_)
        verdict = streamplan.check(sized, plan)
        assert (verdict.makespan_ns, verdict.period_ns) == (plan.result.makespan_ns, plan.result.period_ns)
        assert "order" in request_ or not implied_events(plan)
        rows = plan.result.sweep
        for row in rows:
            assert row.lower_bound_ns <= row.value_ns <= min(row.baselines_ns.values(), default=row.value_ns)
            assert all(
                row.value_ns <= less.value_ns
                for less in rows
                if less.devices <= row.devices and less.streams <= row.streams
            )
        assert rows[-1].value_ns < rows[1].value_ns


def test_sends_are_fused_where_latency_dominates():
    """Two sends of 1 byte: apart, the second arrives at 10 + 101 + 101; fused, both arrive at 20 + 102."""
    ops = [op("a", device=0), op("b", device=0), op("c", device=1)]
    plan = solve(
        graph(ops, [Edge("a", "c", 1), Edge("b", "c", 1)]),
        Hardware(link=Link(1, 100)),
        devices=2,
        streams=1,
        method="greedy",
    )
    assert (len(plan.transfers), plan.result.makespan_ns) == (1, 132)


def test_fusing_is_declined_where_it_holds_up_an_urgent_payload():
    """`c` is long and needs only `a`'s byte. Fused with `b`'s 90 bytes, that would come 100 ns later."""
    ops = [op("a", device=0), op("b", device=0), op("c", 1000, device=1), op("d", device=1)]
    plan = solve(
        graph(ops, [Edge("a", "c", 1), Edge("b", "d", 90)]),
        Hardware(link=Link(1, 100)),
        devices=2,
        streams=1,
        method="greedy",
    )
    assert (len(plan.transfers), plan.result.makespan_ns) == (2, 10 + 101 + 1000 + 10)


def test_replicas_are_advised_where_the_link_holds_a_pipeline_back():
    """Two stages have the link's period, 150. Two copies of the one-device plan have 200 / 2."""
    row = solve(layers(2, 150), LINKED, devices="1-2", objective="throughput").result.sweep[-1]
    assert (row.period_ns, row.replicas) == (150, Replicas(copies=2, devices=1, period_ns=100))


def test_replicas_are_declined_where_a_pipeline_is_as_good_or_one_copy_does_not_fit():
    assert solve(layers(2, 50), LINKED, devices="1-2", objective="throughput").result.sweep[-1].replicas is None
    tight = replace(LINKED, memory_bytes=1000)
    rows = solve(layers(2, 150, weight_bytes=600), tight, devices="1-4", objective="throughput").result.sweep
    assert [row.replicas for row in rows] == [None, None, None, Replicas(2, 2, 75)]
    assert [row.efficiency for row in rows] == [None, 1, pytest.approx(2 / 3), 0.5]


def test_what_does_not_fit_is_refused_with_the_bytes_and_devices_missing():
    heavy, hardware = layers(5, weight_bytes=1024), replace(LINKED, memory_bytes=2048)
    with pytest.raises(NoPlanError, match=r"take 5 KiB, which is 1 KiB more than 2 devices hold; at least 3 devices"):
        solve(heavy, hardware, devices=2)
    assert solve(heavy, hardware, min_devices=True).result.devices == 3
    result = solve(heavy, hardware, min_devices=True, reserve_bytes=1).result
    assert [row.status for row in result.sweep if row.streams == 1] == ["infeasible"] * 4 + ["optimal"]
    assert {use.memory_bytes for use in result.usage} == {2048}


def test_tied_weights_count_once_on_a_device():
    assert (
        solve(layers(4, weights={"embedding": 10}), replace(LINKED, memory_bytes=10), min_devices=True).result.devices
        == 1
    )


def test_ignored_activations_are_reported_and_warned_of():
    """While `b` runs, its input and its output are both alive."""
    hardware = replace(LINKED, memory_bytes=100)
    with pytest.warns(streamplan.StreamplanWarning, match="peaks at 110 B .* 10 B over its memory"):
        [use] = solve(layers(3, 40, weight_bytes=10), hardware, ignore_activations=True).result.usage
    assert (use.resident_bytes, use.peak_activation_bytes) == (30, 80)


def test_a_payload_lives_on_both_ends_of_its_transfer():
    a_graph = graph([op("a", device=0), op("b", device=1), op("c", device=1)], [Edge("a", "b", 7), Edge("b", "c", 5)])
    usage = solve(a_graph, LINKED, devices=2).result.usage
    assert [(use.peak_activation_bytes, use.sent_bytes, use.busy_ns) for use in usage] == [(7, 7, 10), (12, 0, 20)]


def test_the_fastest_device_that_fits_is_chosen_and_the_bound_covers_the_others():
    devices = {1: Device(speed=2), 2: Device(speed=4, memory_bytes=1)}
    plan = solve(layers(2, weight_bytes=10), replace(LINKED, device_count=3, devices=devices))
    assert (plan.streams[0].device, plan.result.makespan_ns, plan.result.status) == (1, 100, "optimal")


def test_two_servers_are_not_crossed_while_one_has_room():
    slow = {(a, b): Link(0.01) for a in range(4) for b in range(4) if a != b and a % 2 != b % 2}
    plan = solve(layers(2, 10), replace(LINKED, links=slow, device_count=4), devices=2, objective="throughput")
    assert ([stream.device for stream in plan.streams] in ([0, 2], [1, 3]), plan.result.period_ns) == (True, 100)


@pytest.mark.parametrize("request_", [{}, {"capacity": "strict"}, {"order": "fixed"}], ids=str)
def test_an_op_runs_on_a_smaller_device_only_in_a_mode_that_fits_it(request_):
    ops = [
        op(name, 100, 4, modes=[streamplan.Mode(150, {"aic": 2})], device=at)
        for at, name in ((0, "a"), (1, "b"), (1, "c"))
    ]
    hardware = replace(LINKED, resources={"aic": 4}, devices={1: Device(resources={"aic": 2})})
    plan = solve(graph(ops), hardware, devices=2, streams="1-2", **request_)
    assert (plan.result.makespan_ns, set(plan.core_limits)) == (300, {"b", "c"})


def test_labels_that_one_device_has_no_streams_for_go_to_two_or_are_refused():
    labelled = graph([op(name, stream=label) for name, label in zip("abcd", "xyyx", strict=True)], "ab bc cd")
    result = solve(labelled, LINKED, devices=2, streams=1).result
    assert (result.devices, result.makespan_ns) == (2, 40)
    assert all(value_ns >= 40 for value_ns in result.sweep[-1].baselines_ns.values())
    with pytest.raises(NoPlanError, match='no plan exists: the 2 labels of group "g" need a stream each'):
        solve(graph([op(name, stream=name, group="g") for name in "ab"]), LINKED, devices=2, streams=1)


def test_a_baseline_answers_with_its_own_plan_for_the_devices_asked():
    assert solve(layers(2, 50), LINKED, method="even-layers", devices=2).result.makespan_ns == 250
    with pytest.raises(streamplan.InputError, match="add --devices"):
        solve(layers(2), LINKED, method="even-layers")


def test_an_empty_graph_needs_no_device():
    assert solve(Graph([]), LINKED, devices="1-2").result.makespan_ns == 0


def test_pins_that_need_more_devices_say_so():
    with pytest.raises(NoPlanError, match="pinned to 2 devices; allow them with --devices 2"):
        solve(graph([op("a", device=0), op("b", device=3)]), LINKED)


def test_a_work_limit_repeats_on_any_number_of_workers():
    a_graph = streamplan.load_graph("zoo:dlrm")
    first, second = (solve(a_graph, None, devices="1-3", streams="1-2", workers=workers) for workers in (1, 2))
    assert (first.streams, first.transfers, first.result) == (second.streams, second.transfers, second.result)


def test_the_command_prints_the_sweep_and_a_plan_that_opens_whole(cli):
    streamplan.save(replace(layers(4, 10, weight_bytes=600), hardware=replace(LINKED, memory_bytes=1300)), "g.json")
    words = "solve", "g.json", "--devices", "1-4", "--objective", "throughput", "--work-limit", 100
    lines = cli(*words, "-o", "plan.json").stdout.splitlines()
    assert lines[3].split()[:6] == ["2", "2", "1", "0.200", "100%", "10"]
    assert any(line.startswith("No plan on 1 device: weights and state take") for line in lines)
    assert lines[-1].startswith("Verdict: use 4 devices")
    assert json.loads(cli("check", "g.json", "plan.json", "--json").stdout)["period_us"] == 0.1
    streamplan.save(streamplan.load_plan("plan.json"), "again.json")
    assert Path("again.json").read_text() == Path("plan.json").read_text()
    compared = json.loads(cli("compare", *words[1:], "--json").stdout)["methods"]
    assert {row["method"]: row["period_us"] for row in compared}.items() >= {"even-layers": 0.1, "milp": 0.1}.items()
