"""The three formats keep every field, match their schemas, and name what is wrong."""

import copy
import json
import math
import random
from dataclasses import replace
from pathlib import Path

import jsonschema
import networkx as nx
import numpy as np
import pytest
from random_plans import random_case

from streamplan.catalog.presets import preset
from streamplan.formats.graph_json import GRAPH, graph_from_json, graph_to_json
from streamplan.formats.hardware_json import HARDWARE, hardware_from_json, hardware_to_json
from streamplan.formats.json_text import dump_json, parse_json
from streamplan.formats.plan_json import PLAN, plan_from_json, plan_to_json
from streamplan.formats.result_json import result_to_json, verdict_to_json
from streamplan.importers.networkx_graphs import from_networkx, to_networkx
from streamplan.models.checker import check_plan
from streamplan.models.costs import Work
from streamplan.models.errors import InputError
from streamplan.models.graph import Edge, Graph
from streamplan.models.hardware import Device, Link
from streamplan.models.op import Mode, Op
from streamplan.models.plan import Event, Plan, Stream, Transfer
from streamplan.models.request import Request
from streamplan.models.result import Result, SweepRow

SCHEMAS = Path(__file__).parents[3] / "docs/schemas"
CHIP = replace(
    preset("cpu"),
    max_events=0,
    link=Link(2.5, 7),
    links={(0, 1): Link(None, 3, exclusive=False, overlap=False)},
    device_count=2,
    devices={1: Device(0.5, {"cpu": 2}, 0)},
)
OPS = [
    Op("卷\ud800", 1, {"cpu": 2}, [Mode(3, {"cpu": 1})], "Conv", 0, 0, "g", 1, 2, {"w": 3}, timing="measured"),
    Op("b", 0, exclusive=True, backward=True, collective=True, origin="n", work=Work("matrix", 4, 5), meta=False),
]
EDGES = [Edge(OPS[0].name, "b", 0, "t"), Edge(OPS[0].name, "b"), Edge(OPS[0].name, "b", 9)]
FULL_GRAPH = Graph(OPS, EDGES, "g", CHIP, "a laptop", {"x_us": [1.0, None, {}]})
ROW = SweepRow(status="infeasible", devices=1, streams=1, reason="two labels")
RESULT = Result(status="feasible", makespan_ns=2000, lower_bound_ns=1000, single_stream_ns=3000, sweep=(ROW,))
FULL_PLAN = Plan(
    [Stream(["a"], 1)], [Event("a", "b", 0)], [Transfer(0, 1, ["ab"])], {"a": {"cpu": 1}}, RESULT, CHIP, Request(), "h"
)
KINDS = [
    pytest.param(GRAPH, graph_from_json, graph_to_json, FULL_GRAPH, id="graph"),
    pytest.param(HARDWARE, hardware_from_json, hardware_to_json, CHIP, id="hardware"),
    pytest.param(PLAN, plan_from_json, plan_to_json, FULL_PLAN, id="plan"),
]


def one_op(**fields):
    return {"ops": [{"name": "a", "duration_us": 1, **fields}]}


@pytest.mark.parametrize(("form", "read", "write", "model"), KINDS)
def test_every_field_survives_a_file_that_matches_the_published_schema(form, read, write, model):
    schema = json.loads((SCHEMAS / f"{form.kind}.schema.json").read_text())
    assert schema == form.schema(), "run scripts/write_schemas.py"
    document = parse_json(dump_json(write(model)), "f")
    jsonschema.validate(document, schema)
    assert read(document, "f") == model
    assert not jsonschema.Draft202012Validator(schema).is_valid(document | {"unknown": 1})


def places(value):
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


@pytest.mark.parametrize(("form", "read", "write", "model"), KINDS)
def test_any_value_anywhere_is_read_or_refused_in_one_line(form, read, write, model):
    document, refusals = copy.deepcopy(write(model)), []
    for parent, key in places(document):
        original = parent[key]
        for parent[key] in (None, True, -1, 0.5, math.nan, 10**400, 2**40, "x\n\udc00", [], [[]], {"\ud800\n": {}}):
            try:
                read(document, "f")
            except InputError as error:
                refusals.append(str(error))
        parent[key] = original
    assert len(refusals) > 300
    assert all(message.startswith("f: ") and message.isprintable() and len(message) < 500 for message in refusals)


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (
            {"ops": [{"name": "a", "duration": 1}]},
            'op "a" has the unknown field "duration"; did you mean "duration_us"',
        ),
        ({"ops": [{"duration_us": 1}]}, 'ops[0] lacks the field "name"'),
        (one_op(duration_us=math.inf), 'op "a": duration_us is Infinity'),
        (one_op(duration_us=-0.0001), 'op "a": duration_us is -0.0001'),
        (one_op(duration_us="1"), 'op "a": duration_us is "1"'),
        (one_op(demand={"aic": True}), 'op "a": demand.aic is true; give a whole number'),
        (one_op(demand={"aic": 1.5}), 'op "a": demand.aic is 1.5'),
        (one_op(modes=[{"duration_us": 1, "demands": {}}]), 'modes[0] has the unknown field "demands"; did you mean'),
        (one_op() | {"edges": [["a"]]}, 'edges[0] is ["a"]; give two op names'),
        (one_op() | {"edges": [{"from": "a", "to": "b", "bytes": -1}]}, 'edge "a" -> "b": bytes is -1'),
        (one_op() | {"format": "streamplan.graph/2", "new": 1}, "upgrade streamplan"),
        ({"format": "streamplan.plan/1"}, "this is a plan, not a graph"),
        ({"resources": {}}, "this is a hardware description, not a graph"),
        ([], "give a graph"),
    ],
)
def test_a_fault_is_named(document, message):
    with pytest.raises(InputError, match=r"^f: ") as caught:
        graph_from_json(document, "f")
    assert message in str(caught.value)


def test_a_hand_written_graph_gets_its_defaults():
    document = one_op(duration_us=0.0025, demand={"aic": 24.0}, stream=None) | {"hardware": "cpu:2", "$schema": "s"}
    read = graph_from_json(document, "models/net.v2.json.gz", preset)
    assert read == Graph([Op("a", 2, {"aic": 24})], name="net.v2", hardware=preset("cpu:2"))


def test_nanoseconds_survive_microseconds():
    rng = random.Random(0)
    for duration_ns in [10**15, *(rng.randrange(10 ** rng.randint(1, 15)) for _ in range(1000))]:
        text = dump_json(graph_to_json(Graph([Op("a", duration_ns)])))
        assert graph_from_json(parse_json(text, "f"), "f").ops[0].duration_ns == duration_ns


def test_an_entry_of_links_overrides_only_its_own_fields():
    document = {"link": {"bandwidth_gb_s": 2, "latency_us": 1}, "links": [{"from": 0, "to": 1, "overlap": False}]}
    hardware = hardware_from_json(document, "f")
    assert (hardware.link_between(0, 1), hardware.link_between(1, 0)) == (Link(2, 1000, overlap=False), Link(2, 1000))
    with pytest.raises(InputError, match="two entries from device 0 to device 1"):
        hardware_from_json(document | {"links": document["links"] * 2}, "f")


@pytest.mark.parametrize("result", [3, [], {}, {"status": "great"}, {"status": "optimal", "makespan_us": math.nan}])
def test_a_foreign_result_is_dropped(result):
    assert plan_from_json({"streams": [], "result": result}, "f") == Plan([])


def test_a_sweep_row_need_not_state_its_status():
    row = {"devices": 1, "streams": 2, "makespan_us": 15.9, "lower_bound_us": 15.9}
    read = plan_from_json({"streams": [], "result": {"status": "optimal", "sweep": [row]}}, "f")
    assert (read.result.sweep[0].status, read.result.sweep[0].makespan_ns) == ("optimal", 15900)


def test_a_result_is_written_in_microseconds_with_its_speedup_and_gap():
    document = result_to_json(RESULT)
    assert [document[key] for key in ("makespan_us", "single_stream_us", "speedup", "gap")] == [2, 3, 1.5, 1]
    assert document["sweep"][0]["makespan_us"] is None


def test_the_examples_in_the_manual_check_at_15_9_us():
    blocks = (SCHEMAS.parent / "reference/formats.md").read_text().split("```json\n")[1:4]
    readers = graph_from_json, hardware_from_json, plan_from_json
    models = [read(json.loads(block.split("```")[0]), "f") for read, block in zip(readers, blocks, strict=True)]
    expected = {"valid": True, "makespan_us": 15.9, "queued_us": 0, "streams": 2, "devices": 1, "events": 1}
    assert verdict_to_json(check_plan(*models)) == expected


def test_networkx_round_trips_lose_nothing():
    for graph in [FULL_GRAPH, *(graph_from_json(random_case(seed)[0], "f") for seed in range(50))]:
        assert from_networkx(to_networkx(graph)) == graph


def test_a_plain_digraph_is_read():
    plain = nx.DiGraph([(1, 2, {"bytes": np.int64(8), "colour": "red"})])
    plain.add_node(1, duration_us=np.float32(1.5), demand={"aic": np.int32(2)}, pos=(0, 0))
    with pytest.raises(InputError, match='node "2" has no duration'):
        from_networkx(plain)
    plain.add_node(2, duration_us=2)
    assert from_networkx(plain) == Graph([Op("1", 1500, {"aic": 2}), Op("2", 2000)], [Edge("1", "2", 8)])
    with pytest.raises(InputError, match="DiGraph"):
        from_networkx(plain.to_undirected())
