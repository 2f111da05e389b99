"""The gap after each kernel and the host's launches, on cases worked by hand."""

from dataclasses import replace

from hand_plans import graph, op, plan, starts

from streamplan.formats.graph_json import graph_from_json, graph_to_json
from streamplan.formats.hardware_json import hardware_from_json, hardware_to_json
from streamplan.models.checker import check_plan
from streamplan.models.hardware import Hardware, Link

GAP = Hardware(resources={"aic": 4}, kernel_gap_ns=3, event_latency_ns=5, link=Link(1, latency_ns=1))
HOST = Hardware(resources={"aic": 4}, launch_ns=7, link=Link(1))


def test_the_gap_follows_each_op_that_takes_time_but_not_the_last():
    ops = graph(["a", op("b", 0), "c"])
    assert starts(ops, GAP, plan("abc")) == {"a": 0, "b": 13, "c": 13}
    assert check_plan(ops, GAP, plan("abc")).makespan_ns == 23


def test_an_event_pays_the_gap_and_a_transfer_does_not():
    assert starts(graph("ab", "ab"), GAP, plan("a b", "ab"))["b"] == 18
    assert starts(graph("ab", "ab"), GAP, plan("a | b", sends=[(0, 1, "ab")]))["b"] == 11


def test_the_cores_are_free_during_the_gap():
    assert starts(graph([op("a", 10, 4), op("b", 10, 4)]), GAP, plan("a b"))["b"] == 10


def test_a_period_holds_every_gap_on_one_stream_or_several():
    periods = [check_plan(graph("ab"), GAP, plan(each), objective="throughput").period_ns for each in ("ab", "a b")]
    assert periods == [26, 13]


def test_the_host_launches_in_graph_order_whatever_the_streams():
    ops = graph(["a", op("z", 0), op("b", launch_ns=1), "c"])
    assert starts(ops, HOST, plan("c b a z")) == {"a": 7, "z": 0, "b": 8, "c": 15}
    assert check_plan(ops, HOST, plan("c b a z"), capacity="windows").queued_ns == 0


def test_a_launch_is_hidden_behind_a_running_op():
    assert starts(graph("abc"), HOST, plan("abc")) == {"a": 7, "b": 17, "c": 27}


def test_each_device_has_a_host():
    assert starts(graph("ab"), HOST, plan("a | b")) == {"a": 7, "b": 7}


def test_the_host_waits_for_a_sync():
    ops = graph(["a", op("s", 0, sync=True), "b", op("c", sync=True), "d"])
    assert starts(ops, HOST, plan("as b c d")) == {"a": 7, "s": 17, "b": 24, "c": 31, "d": 48}
    assert check_plan(ops, HOST, plan("as b c d"), objective="throughput").period_ns == 58


def test_a_sync_behind_a_later_launch_is_a_deadlock_unless_captured():
    ops = graph([op("a", sync=True), "b"])
    assert "deadlock" in check_plan(ops, HOST, plan("ba")).reason
    assert starts(ops, replace(HOST, captured=True), plan("ba")) == {"a": 10, "b": 0}


def test_a_sync_orders_no_edge():
    assert "unordered" in check_plan(graph([op("a", sync=True), "b"], "ab"), HOST, plan("a b")).reason


def test_files_keep_the_fields_and_the_hash_covers_them():
    hardware = replace(HOST, kernel_gap_ns=1, captured=True)
    assert hardware_from_json(hardware_to_json(hardware), "file") == hardware
    graphs = [graph([op("a", **fields)]) for fields in ({}, {"launch_ns": 0}, {"sync": True})]
    assert [graph_from_json(graph_to_json(each), "file") for each in graphs] == graphs
    assert len({each.digest for each in graphs}) == 3
