import copy
import json
import pickle
import random
from dataclasses import replace

import pytest
from random_plans import random_case

import streamplan
from streamplan.formats.graph_json import graph_from_json, graph_to_json
from streamplan.formats.json_text import dump_json, parse_json
from streamplan.formats.large_graph_json import large_graph_from_json
from streamplan.models.errors import InputError

EXTRAS = {
    "origin": 'node: "3" é',
    "meta": {"a": [1, {"b:": None}]},
    "launch_us": 0.0025,
    "sync": True,
    "streamless": True,
    "timing": "estimated",
    "work": {"kind": "matrix", "flops": 8, "dims": [1, 2]},
}
ODD = (None, True, -1, 2.0, 2.5, 1e13, 2**63, "", "op0", [], ["op0"], {}, {"aic": -1}, float("nan"))


def document(seed):
    rng, graph = random.Random(seed), random_case(seed, broken=False)[0]
    for op in graph["ops"]:
        op.update({field: value for field, value in EXTRAS.items() if rng.random() < 0.15})
    return graph | {"meta": {"ops": "a: b"}}


def outcome(read):
    try:
        return read()
    except InputError as error:
        return str(error)


def both(data):
    usual = outcome(lambda: graph_from_json(parse_json(data, "g"), "g"))
    return usual, outcome(lambda: large_graph_from_json(data, "g"))


def test_a_graph_that_is_read_by_column_behaves_as_one_of_objects():
    for seed in range(150):
        data = json.dumps(document(seed), indent=seed % 2 or None, ensure_ascii=seed % 3 == 0).encode()
        usual, large = both(b"\xef\xbb\xbf" * (seed % 5 == 0) + data)
        for derived in ("digest", "order", "dependencies", "has_host", "resident_bytes", "streamless"):
            assert getattr(large, derived) == getattr(usual, derived), (seed, derived)
        for change in (copy.copy, copy.deepcopy, replace, lambda graph: pickle.loads(pickle.dumps(graph))):
            assert change(large_graph_from_json(data, "g")) == usual
        assert (type(large.ops), type(large.edges), hash(large)) == (tuple, tuple, hash(usual))
        assert graph_to_json(large) == graph_to_json(usual)


def test_a_damaged_file_is_declined_or_read_as_the_usual_reader_reads_it():
    declined = 0
    for seed in range(1000):
        rng, graph = random.Random(seed), document(seed % 50)
        item = rng.choice([graph, *graph["ops"], *(edge for edge in graph["edges"][:3] if isinstance(edge, dict))])
        field = rng.choice([*item, *EXTRAS, "weight_bytes", "other"])
        item[field] = rng.choice(ODD)
        if rng.random() < 0.1:
            del item[field]
        usual, large = both(json.dumps(graph).encode())
        assert large in (None, usual), seed
        declined += large is None
    assert 300 < declined < 950


@pytest.mark.parametrize(
    "text",
    [
        '{"ops": [], "ops": []}',
        '{"ops": [{"name": "a", "name": "b", "duration_us": 1}]}',
        '{"ops": [{"name": "a", "name": "b\\u003a", "duration_us": 1}]}',
        '{"ops": [{"name": "a", "duration_us": 1, "demand": {"x": 1, "x": 1}}]}',
        '{"ops": [{"name": "a", "duration_us": 1, "meta": {"x": 1, "x": 1}}]}',
        '{"ops": [{"name": "a", "duration_us": 1}], "edges": [{"from": "a", "to": "a", "to": "a"}]}',
        '{"ops": [{"name": "a", "duration_us": 1, "type": "caf\xe9"}]}',
    ],
)
def test_a_repeated_field_or_a_legacy_encoding_is_left_to_the_usual_reader(text):
    assert large_graph_from_json(text.encode("cp1252"), "g") is None


def test_ops_of_one_kind_do_not_share_their_meta():
    ops = [{"name": name, "duration_us": 1, "meta": {}} for name in "ab"]
    graph = large_graph_from_json(dump_json({"ops": ops}), "g")
    assert len(graph.op_table.kinds) == 1
    assert graph.ops[0].meta is not graph.ops[1].meta


def test_greedy_on_a_large_file_makes_no_object_for_each_op_or_edge(tmp_path):
    names = [f"op{at}" for at in range(20_001)]
    ops = [{"name": name, "duration_us": 5 + at % 3} for at, name in enumerate(names)]
    edges = list(zip(names, names[3:], strict=False))
    (path := tmp_path / "g.json").write_bytes(dump_json({"ops": ops, "edges": edges}))
    graph = streamplan.load_graph(path)
    plan = streamplan.solve(graph, method="greedy", streams=3, work_limit=1)
    assert plan.result.streams == 3
    assert "rows" not in vars(graph.op_table) | vars(graph.edge_table)
