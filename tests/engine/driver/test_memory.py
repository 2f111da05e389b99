"""Live activations are a constraint of `solve`."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import pytest
from odd_cases import fits

import streamplan
from streamplan import Edge, Graph, Hardware, Op, Plan, Stream
from streamplan.batching.messages import PLAN, JobOutcome
from streamplan.batching.records import dump_record, read_record
from streamplan.heuristics.streams import memory_edges
from streamplan.models.hardware import Device, Link

BRANCHES = Path(__file__).parents[2] / "cases/memory/graph.json"
CARD = Hardware("card", memory_bytes=70, link=Link(1000))


def solve(graph, hardware=CARD, **options):
    plan = streamplan.solve(graph, hardware, work_limit=100, workers=1, noise=0, **options)
    assert fits(graph, hardware, plan, streamplan.check(graph, plan))
    return plan


def branches(count, size=30, **fields):
    """Each writes `size` bytes and reads them. The file lists all writers first."""
    ops = [Op(f"{kind}{at}", 100, **fields) for kind in "ab" for at in range(count)]
    return Graph(ops, [Edge(f"a{at}", f"b{at}", size) for at in range(count)])


def test_four_branches_of_30_gib_take_two_streams_of_an_80_gib_card(cli):
    result = json.loads(cli("solve", BRANCHES, "--hardware", "cuda-a100", "--work-limit", 100, "--json").stdout)
    assert (result["streams"], result["makespan_us"]) == (2, 475.96)
    assert result["lower_bound_us"] >= 402
    assert result["usage"][0]["peak_activation_bytes"] // 2**30 == 60


def test_ignoring_activations_gives_four_streams_and_a_warning(cli):
    done = cli(
        "solve", BRANCHES, "--hardware", "cuda-a100", "--work-limit", 100, "--ignore-activations", "-o", "p.json"
    )
    assert "40 GiB over its memory" in done.stderr
    plan = streamplan.load_plan("p.json")
    assert (plan.result.streams, plan.request.ignore_activations) == (4, True)


@pytest.mark.parametrize("method", ["auto", "greedy", "dp", "search", "cpsat", "milp", "lns"])
@pytest.mark.parametrize("streams", [1, 4])
def test_each_method_finds_an_order_that_fits(method, streams):
    result = solve(branches(4), method=method, streams=streams).result
    assert (result.makespan_ns, result.status) == (800 // min(streams, 2), "optimal")


def test_ordering_events_let_labelled_streams_take_turns():
    graph = branches(4)
    graph = replace(graph, ops=[replace(op, stream=op.name[1]) for op in graph.ops])
    plan = solve(graph)
    assert (plan.result.makespan_ns, len(plan.events)) == (400, 2)


def test_kept_streams_get_the_events_that_make_them_fit():
    kept = Plan([Stream([f"a{at}", f"b{at}"]) for at in range(4)])
    plan = solve(branches(4), keep_streams=kept)
    assert (plan.streams, plan.result.makespan_ns) == (kept.streams, 400)


def test_under_fixed_order_fewer_streams_are_tried():
    graph = branches(4)
    graph = replace(graph, ops=sorted(graph.ops, key=lambda op: op.name[1]))
    assert solve(graph, order="fixed", streams=8).result.makespan_ns < 800


def test_activations_may_use_the_reserve_but_no_more_than_the_device_has():
    assert solve(branches(4), reserve_bytes=1000).result.makespan_ns == 400


def test_an_op_that_is_too_large_is_named():
    for devices in (1, 2):
        with pytest.raises(streamplan.NoPlanError, match=r'no plan exists: op "a0" reads and writes 80 B'):
            solve(branches(1, 80), devices=devices)


def test_it_is_proved_that_no_order_fits():
    """Each op fits alone, but `skip` lives while `b` reads and writes."""
    sizes = {"ab": 20, "bc": 20, "cd": 1, "ad": 40}
    graph = Graph([Op(name, 100) for name in "abcd"], [Edge(*ends, size) for ends, size in sizes.items()])
    with pytest.raises(streamplan.NoPlanError, match=r'no plan exists: .* no order .* op "b"'):
        solve(graph)
    assert solve(graph, devices=2).result.devices == 2


def test_merging_may_remove_a_payload_that_does_not_fit():
    ops = [Op("a", 100, type="Relu"), Op("b", 100, type="Relu")]
    plan = streamplan.solve(
        Graph(ops, [Edge("a", "b", 80)]), CARD, work_limit=50, fuse=True, fuse_launch_us=0.01, fuse_gb_s=100
    )
    assert len(plan.graph.ops) == 1


def test_weights_move_aside_for_activations():
    """By weights alone two devices do, and the fewest that also hold the activations are three."""
    ops = [Op(f"layer{at}", 100, weight_bytes=20) for at in range(6)]
    graph = Graph(ops, [Edge(f"layer{at}", f"layer{at + 1}", 10) for at in range(5)])
    assert solve(graph, min_devices=True).result.devices == 3
    with pytest.warns(streamplan.StreamplanWarning, match="over its memory"):
        assert (
            streamplan.solve(graph, CARD, work_limit=50, min_devices=True, ignore_activations=True).result.devices == 2
        )


def test_under_throughput_the_passes_in_flight_add_up():
    """A forward pass keeps 30 bytes until its backward pass, and two more passes begin meanwhile."""
    ops = [Op("forward", 50, device=0), Op("mid", 100, device=1), Op("top", 100, device=2), Op("back", 50, device=0)]
    graph = Graph(ops, [Edge("forward", "mid"), Edge("mid", "top"), Edge("top", "back"), Edge("forward", "back", 30)])
    roomy = replace(CARD, memory_bytes=90)
    assert solve(graph, devices=3).result.usage[0].peak_activation_bytes == 30
    assert solve(graph, roomy, devices=3, objective="throughput").result.usage[0].peak_activation_bytes == 90
    with pytest.raises(streamplan.NoPlanError, match="20 B over its memory"):
        solve(graph, devices=3, objective="throughput")


@pytest.mark.filterwarnings("ignore:.*live activations")
def test_a_batch_solves_a_stored_plan_again_if_it_overflows(tmp_path):
    """The stored job is as a release that only warned of activations left it."""
    options = {"hardware": "cuda-a100", "work_limit": 20}
    streamplan.batch([BRANCHES], tmp_path, **options)
    [path] = (tmp_path / "plans").iterdir()
    [record] = (one for one in (tmp_path / ".streamplan").iterdir() if read_record(one))
    plan = streamplan.solve(BRANCHES, ignore_activations=True, **options)
    streamplan.save(replace(plan, request=replace(plan.request, ignore_activations=False)), path)
    old = read_record(record)
    record.write_bytes(dump_record(old.stem, JobOutcome(old.figures, {PLAN: path.read_bytes()})))
    shutil.rmtree(tmp_path / ".streamplan/written")
    assert streamplan.batch([BRANCHES], tmp_path, **options).kept == 0
    assert streamplan.load_plan(path).result.streams == 2


def overflowing_plan():
    """An optimal plan of a release that only warned of activations."""
    with pytest.warns(streamplan.StreamplanWarning, match="over its memory"):
        plan = streamplan.solve(branches(4), CARD, work_limit=50, ignore_activations=True)
    return replace(plan, request=replace(plan.request, ignore_activations=False))


def test_compare_marks_a_given_plan_that_overflows():
    mine = Plan([Stream(["a0", "a1", "a2", "b0", "b1", "b2", "a3", "b3"])])
    found = streamplan.compare(branches(4), CARD, methods=["greedy"], plans={"mine": mine}, streams=1, work_limit=20)
    assert found["mine"].makespan_ns == found.lower_bound_ns
    assert (found["greedy"].status, found["mine"].status) == ("optimal", "over-memory")
    assert "20 B over its memory" in found["mine"].reason


def test_explain_neither_calls_a_plan_that_overflows_optimal_nor_counts_it_as_an_alternative(cli):
    graph, plan = branches(4), overflowing_plan()
    streamplan.save(graph, "g.json")
    streamplan.save(plan, "p.json")
    text = cli("explain", "g.json", "p.json", "--no-resolve").stdout
    assert "50 B over its memory" in text
    assert "optimal" not in text
    found = streamplan.explain(graph, plan, work_limit=200).alternatives
    assert (found.control_ns, found.what_ifs[-1].resolved_ns, found.what_ifs[-1].gain_ns) == (400, 200, 200)


def test_explain_names_the_memory_as_the_limit_and_keeps_the_events_that_guard_it():
    graph = branches(4)
    plan = solve(graph, keep_streams=Plan([Stream([f"a{at}", f"b{at}"]) for at in range(4)]))
    found = streamplan.explain(graph, plan, resolve=False)
    assert (found.limit.kind, found.floors[0].floor_ns) == ("memory", 400)
    assert (found.waits.late, found.waits.capacity) == ((), 2)


def test_one_stream_is_blamed_on_the_memory():
    assert solve(branches(4, 40)).result.reason == "the memory has no room for ops to overlap"
    graph = branches(4)
    graph = replace(graph, ops=sorted(graph.ops, key=lambda op: op.name[1]))
    with pytest.warns(streamplan.StreamplanWarning, match="turned down"):
        assert "overflows the memory" in solve(graph, method="nimble").result.reason


def test_more_devices_are_not_advised_for_an_op_that_no_device_holds():
    with pytest.raises(streamplan.NoPlanError, match="smaller batch") as refusal:
        solve(branches(1, 80))
    assert "more devices" not in str(refusal.value)


def test_with_no_plan_the_closest_one_is_described():
    with pytest.raises(streamplan.NoPlanError, match="20 B over its memory; list the ops in an order"):
        solve(branches(4), order="fixed")
    with pytest.raises(streamplan.NoPlanError, match="10 B over its memory"):
        solve(branches(4, 80), fuse=True, fuse_launch_us=1, fuse_gb_s=1)
    unequal = replace(CARD, devices={0: Device(speed=2)})
    with pytest.raises(streamplan.NoPlanError, match="20 B over its memory"):
        solve(branches(4), unequal, order="fixed")


def test_with_no_time_left_only_one_set_of_ordering_edges_is_tried(monkeypatch):
    monkeypatch.setattr(memory_edges, "with_memory_edges", spy := Mock(wraps=memory_edges.with_memory_edges))
    result = streamplan.solve(branches(8), CARD, time_limit_s=1e-6, streams=4, noise=0).result
    assert (result.makespan_ns, spy.call_count) == (800, 1)


def test_with_no_time_left_auto_still_maps_with_greedy_if_a_baseline_overflows():
    ops = [Op(f"op{at}", 100, weight_bytes=10) for at in range(8)]
    graph = Graph(ops, [Edge(f"op{at}", f"op{at + 4}", 25) for at in range(4)])
    for method in ("greedy", "auto"):
        assert streamplan.solve(graph, CARD, time_limit_s=1e-6, devices=2, streams=1, method=method).result.devices == 2


def test_work_that_one_device_could_not_use_goes_to_the_fewest_devices_that_fit():
    sizes = {"ab": 20, "bc": 20, "cd": 1, "ad": 40}
    ops = [Op(name, 100) for name in "abcd"] + [Op(f"x{at}", 100 + 37 * at) for at in range(7)]
    graph = Graph(ops, [Edge(*ends, size) for ends, size in sizes.items()])
    assert (
        solve(graph, min_devices=True, streams=1).result.value_ns == solve(graph, devices=2, streams=1).result.value_ns
    )
