"""Steps and the launch list, judged by running them on a small machine of events and links."""

import csv
import json
import random
from collections import Counter
from dataclasses import replace

import pytest
from hand_plans import graph, op, plan
from random_plans import random_case

from streamplan.api.export import export
from streamplan.exporters.launches import (
    EventRecord,
    EventWait,
    Launch,
    Receive,
    Send,
    StreamProgram,
    numbered_events,
    programs,
)
from streamplan.models.graph import Edge, Graph
from streamplan.models.hardware import Hardware, Link
from streamplan.models.op import Mode, Op
from streamplan.models.plan import Plan, Stream

LINKED = Hardware(resources={"aic": 4}, link=Link(1))


def run_at_random(listed, rng):
    """The ops in the order in which they ran. A wait consumes its record, and a record must find its id free."""
    left = [(stream["device"], list(stream["steps"])) for stream in listed["streams"]]
    recorded, ready, sent, ran = set(), Counter(), set(), []

    def may_go(device, step):
        if step["action"] == "wait":
            return (device, step["event"]) in recorded
        return step["action"] != "receive" or step["transfer"] in sent

    while free := [(device, steps) for device, steps in left if steps and may_go(device, steps[0])]:
        device, steps = rng.choice(free)
        step = steps.pop(0)
        if step["action"] == "launch":
            ran.append(step["op"])
        elif step["action"] == "wait":
            recorded.remove((device, step["event"]))
        elif step["action"] == "record":
            assert (device, step["event"]) not in recorded
            recorded.add((device, step["event"]))
        elif step["action"] == "send":
            ready[step["transfer"]] += 1
            if ready[step["transfer"]] == step["shares"]:
                sent.add(step["transfer"])
    assert not recorded and len(sent) == len(listed["transfers"])
    return ran


def test_any_run_of_a_launch_list_keeps_every_edge_and_event_whatever_ids_the_plan_had(tmp_path):
    for seed in range(150):
        rng, (given, hardware, planned, _) = random.Random(seed), random_case(seed, broken=False)
        for event in planned["events"]:
            event["id"] = rng.randrange(3)
        for name, document in (("graph", given), ("hardware", hardware), ("plan", planned)):
            (tmp_path / name).write_text(json.dumps(document))
        export(tmp_path / "graph", tmp_path / "plan", "launch-list", tmp_path / "out", hardware=tmp_path / "hardware")
        listed = json.loads((tmp_path / "out").read_text())
        pairs = [edge if isinstance(edge, list) else (edge["from"], edge["to"]) for edge in given["edges"]]
        pairs += [(event["record"], event["wait"]) for event in planned["events"]]
        for _ in range(10):
            ran = run_at_random(listed, rng)
            assert sorted(ran) == sorted(one["name"] for one in given["ops"])
            assert all(ran.index(first) < ran.index(second) for first, second in pairs)


def test_a_fused_send_has_a_share_on_each_stream_and_is_received_before_its_first_reader():
    ops = [op("a", aic=4, modes=[Mode(20, {"aic": 2})]), "b", op("c", aic=1), *"de"]
    limits = {"a": {"aic": 2}, "c": {"aic": 1}}
    planned = plan("a b | cde", "ab", [(0, 1, "ad be")], core_limits=limits)
    assert programs(graph(ops, "ad be"), planned) == (
        StreamProgram(0, 0, (Launch("a", {"aic": 2}), EventRecord(0, "b"), Send(0, 1, 2))),
        StreamProgram(1, 0, (EventWait(0, "a"), Launch("b"), Send(0, 1, 2))),
        StreamProgram(2, 1, (Launch("c"), Receive(0, 0), Launch("d"), Launch("e"))),
    )


@pytest.mark.parametrize(
    ("streams", "events", "ids", "expected"),
    [
        ("ac bd", "ab cd", [7, 3], [7, 3]),
        ("ac bd", "ab cd", [7, 7], [0, 1]),  # c may record before b has waited
        ("ac bd", "ab bc cd", [7, 8, 7], [7, 8, 7]),
        ("a b c", "ab bc", [7, 7], [0, 1]),  # c may take the record that is meant for b
        ("ac bd", "ab cd", [7, None], [0, 1]),
    ],
)
def test_a_plans_own_ids_are_kept_only_if_they_are_safe(streams, events, ids, expected):
    given = plan(streams, events)
    given = replace(given, events=[replace(event, id=id) for event, id in zip(given.events, ids, strict=True)])
    assert [event.id for event in numbered_events(given)] == expected


def test_a_transfer_lists_each_payload_once(tmp_path):
    edges = [Edge("a", "b", 10, "t"), Edge("a", "c", 10, "t"), Edge("a", "c", 5)]
    for name in ("out.json", "out.CSV"):
        sent = plan("a | bc", sends=[(0, 1, "ab ac")])
        export(graph("abc", edges), sent, "launch-list", tmp_path / name, hardware=LINKED)
    (transfer,) = json.loads((tmp_path / "out.json").read_text())["transfers"]
    assert [(one["tensor"], one["bytes"]) for one in transfer["payloads"]] == [("t", 10), (None, 5)]
    assert (tmp_path / "out.CSV").read_text().splitlines()[2:4] == [
        "0,0,1,send,,,,,0,1,1,15",
        "1,1,0,receive,,,,,0,0,,15",
    ]


def test_names_stay_data_and_no_cell_is_a_formula(tmp_path):
    plain, formulas = (
        ['q"uote', "new\nline", "a,b", "end\\", "*/ # //", "nul\0", "矩阵"],
        ["=1+1", "@SUM(A1)", "-x", "\tx"],
    )
    names = plain + formulas
    for name in ("out.json", "out.csv"):
        export(Graph([Op(n, 1, type=n) for n in names]), Plan([Stream(names)]), "launch-list", tmp_path / name)
    (stream,) = json.loads((tmp_path / "out.json").read_bytes())["streams"]
    assert [step["op"] for step in stream["steps"]] == names
    with (tmp_path / "out.csv").open(newline="", encoding="utf-8") as file:
        cells = [(row["op"], row["type"]) for row in csv.DictReader(file)]
    assert cells == [(name, name) for name in (*plain, *(f"'{name}" for name in formulas))]
