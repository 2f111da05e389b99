"""Every table and drawing reads the graph file's fields, under their usual names, and says what it ignores."""

import json
import random
from pathlib import Path

import networkx as nx
import pytest
from attribute_files import WRITERS, read_noting

import streamplan
from streamplan import Graph, Hardware, InputError, Op, StreamplanWarning
from streamplan.formats.graph_json import EdgeJson, OpJson, graph_from_json, op_to_json

CASES = Path(__file__).parents[2] / "cases"
QUICK = ("--method", "greedy", "--work-limit", 20)
NODES = {
    "a": {
        "type": "MatMul",
        "duration_us": 12.5,
        "demand": {"aic": 24, "Dma-0": 1},
        "modes": [{"duration_us": 24, "demand": {"aic": 12}, "estimated": True}],
        "limit_rule": "cap",
        "stream": "Main",
        "device": 1,
        "group": "x",
        "weight_bytes": 2**53 + 1,
        "state_bytes": 7,
        "weights": {"Emb.w": 4096},
        "backward": True,
        "launch_us": 4.5,
        "sync": True,
        "timing": "measured",
        "origin": "m.py:3",
        "work": {"kind": "matrix", "flops": 10, "moved_bytes": 20},
        "meta": {"layer": [1, None]},
    },
    "b": {"duration_us": 4, "exclusive": True, "collective": True, "streamless": True, "meta": "a note"},
    "c": {"duration_us": 0},
}
EDGES = [("a", "b", {"bytes": 64, "tensor": "y"}), ("a", "c", {"bytes": 64, "tensor": "y"}), ("b", "c", {"bytes": 8})]


@pytest.fixture(params=WRITERS)
def read(request, tmp_path):
    def read(nodes, edges=(), **options):
        return read_noting(tmp_path, WRITERS[request.param](nodes, list(edges)), **options)

    return read


@pytest.mark.parametrize("seed", range(4))
def test_every_field_of_the_graph_file_is_read_in_any_letter_case(read, seed):
    assert {"name", *NODES["a"], *NODES["b"]} == set(OpJson.__annotations__)
    assert {"from", "to", "guessed", *EDGES[0][2]} == set(EdgeJson.__annotations__)
    rng = random.Random(seed)
    spelt = {
        name: "".join(rng.choice([c, c.upper()]) for c in name).replace("_", ["_", " ", "", "-"][seed])
        for name in [*OpJson.__annotations__, *EdgeJson.__annotations__]
    }
    nodes = {name: {spelt[key]: value for key, value in fields.items()} for name, fields in NODES.items()}
    graph, notes = read(nodes, [(a, b, {spelt[key]: value for key, value in on.items()}) for a, b, on in EDGES])
    document = {
        "ops": [{"name": name, **fields} for name, fields in NODES.items()],
        "edges": [{"from": a, "to": b, **fields} for a, b, fields in EDGES],
    }
    expected = graph_from_json(document, "g")
    assert (graph.ops, graph.edges, notes) == (expected.ops, expected.edges, [])


def test_a_guessed_edge_stays_guessed_through_a_drawing_and_networkx(tmp_path):
    ops = [streamplan.Op(name, 1) for name in "ab"]
    graph = streamplan.Graph(ops, [streamplan.Edge("a", "b", guessed=True)], hardware=streamplan.Hardware())
    streamplan.export(graph, streamplan.Plan([streamplan.Stream(["a", "b"])]), "dot", tmp_path / "g.dot")
    assert streamplan.load_graph(tmp_path / "g.dot").edges == graph.edges
    assert streamplan.from_networkx(streamplan.to_networkx(graph)).edges == graph.edges


SPELLINGS = [
    *(({name: 24}, {"demand": {"aic": 24}}) for name in ("AIC", "cores (aic)", "aic_cores", "num_aic", "numAicCores")),
    *(({name: 2}, {"demand": {"dma": 2}}) for name in ("Cores [DMA]", "demand.dma", "demand_dma")),
    ({"Vector cores": 8, "SMs": 2}, {"demand": {"aiv": 8, "sm": 2}}),
    ({"num_cores": 8, "Core Type": "AI_VECTOR_CORE"}, {"demand": {"aiv": 8}}),
    ({"cores": "24 cube + 8 vector", "hbm": 3}, {"demand": {"aic": 24, "aiv": 8, "hbm": 3}}),
    ({"demand": "{'aic': 2}"}, {"demand": {"aic": 2}}),
    ({"Device ID": "npu:1", "streamId": "s", "op_type": "Add"}, {"device": 1, "stream": "s", "type": "Add"}),
    ({"Weights (MiB)": 1.5, "state_bytes": "2 KB"}, {"weight_bytes": 3 << 19, "state_bytes": 2000}),
    ({"weight_bytes": 1e6}, {"weight_bytes": 10**6}),
    ({"weights": "a=1, b: 2 KiB", "weights.C": 3}, {"weights": {"a": 1, "b": 2048, "C": 3}}),
    ({"is_exclusive": "Yes", "backward": "x", "collective": 0}, {"exclusive": True, "backward": True}),
    ({"work.kind": "Vector", "Work FLOPs": 5}, {"work": {"kind": "vector", "flops": 5, "moved_bytes": 0}}),
    ({"meta.Layer": "one"}, {"meta": {"Layer": "one"}}),
    ({"type": "HcomAllReduce"}, {"type": "HcomAllReduce", "collective": True}),
    ({"type": "HcomAllReduce", "collective": False}, {"type": "HcomAllReduce"}),
    ({"device": 1, "DEVICE": 1, "duration_ms": 0.001}, {"device": 1}),
]


@pytest.mark.parametrize(("given", "fields"), SPELLINGS, ids=lambda value: ",".join(value))
def test_usual_spellings_are_read(read, given, fields):
    graph, notes = read({"a": {"duration_us": 1, **given}})
    assert (op_to_json(graph.ops[0]), notes) == ({"name": "a", "duration_us": 1, **fields}, [])


@pytest.mark.parametrize(
    ("given", "named", "ns"),
    [
        ({"Time (ms)": 2}, None, 2 * 10**6),
        ({"durationNs": 2}, None, 2),
        ({"duration_s": 2}, None, 2 * 10**9),
        ({"Duration [\u00b5s]": 2}, None, 2000),
        ({"duration_us": "2 ms"}, None, 2 * 10**6),
        ({"duration": 2, "unit": "ms"}, None, 2 * 10**6),
        ({"Weight": 2}, "weight", 2000),
        ({"Weight": 2}, "Weight:ms", 2 * 10**6),
        ({"cost_ns": 2}, "cost_ns", 2),
        ({"size": 2}, "size", 2000),
    ],
)
def test_a_duration_is_in_the_unit_that_is_stated(read, given, named, ns):
    graph, notes = read({"a": given}, duration_from=named)
    assert (graph.ops[0].duration_ns, notes) == (ns, [])


@pytest.mark.parametrize(
    ("given", "named", "noted"),
    [
        ({"durations": 1}, None, '"durations" names no unit'),
        ({"duration_us": 1, "exclusve": True}, None, '"exclusve" is ignored; did you mean "exclusive"?'),
        ({"duration_us": 1, "owner": "me", "flops": 3}, None, '"owner", "flops" are ignored'),
        ({"time": 9, "duration_us": 1}, None, '"time" is ignored'),
        ({"duration": 9, "duration_us": 1}, None, '"duration" is ignored where "duration_us" gives another value'),
        ({"duration_us": 1, "pool": "aiv"}, None, '"pool" is ignored'),
        ({"duration_us": 1, "cpu %": 35, "rank": 1}, None, '"cpu %", "rank" are ignored'),
        ({"weight": 9, "Weight": 1}, "Weight", '"weight" is ignored where "Weight" gives another value'),
        ({"duration_us": 9, "cost": 1}, "cost", '"duration_us" is ignored'),
    ],
)
def test_what_is_ignored_or_assumed_is_named(read, given, named, noted):
    graph, [note] = read({"a": given}, duration_from=named)
    assert graph.ops == (Op("a", 1000),) and noted in note


@pytest.mark.parametrize(
    ("given", "named"),
    [
        ({"device": 0, "Device": 1}, '"device" and "Device" mean the same'),
        ({"duration_ms": 1}, '"duration_us" and "duration_ms" mean the same'),
        ({"cores": "aic=2", "aic": 4}, '"cores" and "aic" mean the same'),
        ({"cores": "aic=2 aic=4"}, 'gives "aic" twice'),
        ({"exclusive": "maybe"}, '"maybe" is neither true nor false'),
        ({"state_bytes": "3 cats"}, '"cats" is no known unit of size'),
        ({"state_bytes": 0.5}, "state_bytes is 0.5"),
        ({"device": "left"}, 'the device "left"'),
        ({"modes": "[oops"}, "modes is"),
        ({"weights": "12"}, "weight_bytes"),
    ],
)
def test_a_value_that_is_unclear_is_refused(read, given, named):
    with pytest.raises(InputError, match=named):
        read({"a": {"duration_us": 1, **given}})


def test_a_missing_duration_names_the_option_and_the_numbers_seen(read):
    nodes = {"a": {"Weight": 5, "owner": "me", "device": 0}, "b": {"size": 2.5}}
    with pytest.raises(
        InputError, match=r'"a" has no duration.*--duration-from; the numeric \w+ are "Weight", "size"$'
    ):
        read(nodes)
    with pytest.raises(InputError, match=r'names "cost", which no op has; .* "Weight", "size"$'):
        read(nodes, duration_from="cost")
    with pytest.raises(InputError, match='"b" has no duration; give it "Weight"'):
        read(nodes, duration_from="Weight")


@pytest.mark.parametrize("form", ["csv", "dot", "graphml", "node-link"])
def test_the_hardware_s_own_pools_are_known_by_name(tmp_path, form):
    nodes = {"a": {"duration_us": 1, "dma": 1, "Tensor_Cores": 2}, "b": {"duration_us": 1, "cores": "Dma=2"}}
    chip = Hardware(resources={"DMA": 2, "tensor": 4})
    graph, notes = read_noting(tmp_path, WRITERS[form](nodes, []), hardware=chip)
    assert ([dict(op.demand) for op in graph.ops], notes) == ([{"DMA": 1, "tensor": 2}, {"DMA": 2}], [])


def test_cores_of_no_pool_do_not_replace_those_of_a_pool(tmp_path):
    with pytest.raises(InputError, match='"a" has cores of "aic" and cores of no pool'):
        read_noting(tmp_path, "name,duration_us,predecessors,aic,cores\na,1,,24,32\n")


def test_a_node_s_own_attribute_overrides_a_default_however_each_is_spelt(tmp_path):
    text = """digraph { node [duration_us=1, group=g, aiv=8, device=0]; edge [bytes=5];
        a [Duration_MS=2, group="", demand="aiv=4", device_id=1]; a -> b [Bytes=6] }"""
    graph, notes = read_noting(tmp_path, text)
    assert graph.ops == (Op("a", 2 * 10**6, {"aiv": 4}, device=1), Op("b", 1000, {"aiv": 8}, device=0, group="g"))
    assert (graph.edges[0].size_bytes, notes) == (6, [])


def test_looks_make_no_noise_but_other_attributes_of_edges_and_graphs_do(tmp_path):
    looks = 'rankdir=LR; size="4,4"; node [duration_us=1, shape=box, URL=u]; a:n -> b [color=red, penwidth=2];'
    assert read_noting(tmp_path, f"digraph {{ {looks} subgraph cluster_0 {{ label=x; a }} }}")[1] == []
    notes = read_noting(tmp_path, f"digraph {{ {looks} author=me; a -> b [weight=3]; {{ device=1; a }} }}")[1]
    assert [note.partition(": the ")[2] for note in notes] == [
        'edge attribute "weight" is ignored',
        'graph attribute "author" is ignored',
        'subgraph attribute "device" is ignored',
    ]


@pytest.mark.parametrize("head", ['digraph "a, b; {c}"', "strict /* , */ digraph\tG // ;\n", 'DIGRAPH"g"+"h"'])
def test_dot_is_recognised_whatever_precedes_its_brace(tmp_path, head):
    assert read_noting(tmp_path, head + "{ a [duration_us=1] }")[0].ops == (Op("a", 1000),)


def test_a_drawing_may_name_its_hardware(tmp_path):
    graph, notes = read_noting(tmp_path, 'digraph { Hardware="cpu:4"; measured_on=bench; a [duration_us=1, cpu=2] }')
    assert (graph.hardware, graph.measured_on, notes) == (streamplan.load_hardware("cpu:4"), "bench", [])


@pytest.mark.parametrize(
    ("columns", "rows", "edges"),
    [
        ("bytes", ["", "", "8"], [("a", 8, None), ("b", 8, None)]),
        ("Input KB", ["", "", '"[1, 2.5]"'], [("a", 1000, None), ("b", 2500, None)]),
        ("bytes,tensor", ["0,", ",", "8;-,t;u"], [("a", 8, "t"), ("b", 0, "u")]),
        ("output_bytes", ["4", "5", "6"], [("a", 4, "a"), ("b", 5, "b")]),
    ],
)
def test_a_table_gives_the_payloads_of_its_edges(tmp_path, columns, rows, edges):
    text = "name,duration_us,predecessors,{}\na,1,,{}\nb,1,,{}\nc,1,a;b,{}\n".format(columns, *rows)
    graph, notes = read_noting(tmp_path, text)
    assert ([(edge.source, edge.size_bytes, edge.tensor) for edge in graph.edges], notes) == (edges, [])


def test_bytes_that_cannot_be_those_of_edges_are_not_taken_for_them(tmp_path):
    graph, [note] = read_noting(tmp_path, "name,duration_us,predecessors,bytes\na,1,,4\nb,1,a,5\n")
    assert graph.edges[0].size_bytes == 0 and "call it output_bytes" in note
    with pytest.raises(InputError, match='line 4: "bytes" has 3 values for 2 predecessors'):
        read_noting(tmp_path, "name,duration_us,predecessors,bytes\na,1,,\nb,1,,\nc,1,a;b,1;2;3\n")


def test_a_comma_that_may_part_two_sizes_or_lie_within_one_is_refused(tmp_path):
    with pytest.raises(InputError, match='"1,5" may be one size or 2'):
        read_noting(tmp_path, "name;duration_us;predecessors;input_kb\na;1,5;;\nb;1;;\nc;1;a b;1,5\n")


def test_a_table_s_repeated_and_missing_titles_lose_nothing(tmp_path):
    assert read_noting(tmp_path, ",name,duration_us,predecessors\n0,a,1,\n1,b,1,a\n")[1] == []
    assert '"column 2", "label" are' in read_noting(tmp_path, "name,,label,duration_us,preds\na,q,r,1,\n")[1][0]
    for titles, cells in (("group,group", "g,h"), ("deps,Op Name", "a,b")):
        with pytest.raises(InputError, match="mean the same, but differ"):
            read_noting(tmp_path, f"name,duration_us,predecessors,{titles}\na,1,,{cells}\n")


def test_node_link_keys_beside_the_nodes_are_the_graph_s_attributes(tmp_path):
    text = '{"hardware": "cpu:4", "author": "me", "nodes": [{"id": "a", "duration_us": 1}], "links": []}'
    graph, [note] = read_noting(tmp_path, text)
    assert graph.hardware == streamplan.load_hardware("cpu:4") and '"author"' in note


def test_networkx_s_defaults_and_foreign_objects_are_understood(tmp_path):
    graph = nx.read_graphml(CASES / "dot-edge-default/g.graphml")
    graph.nodes["a"].update(vector=[0.5], group=float("nan"))
    read, [note] = read_noting(tmp_path, graph)
    assert (read.ops, read.edges[0].size_bytes) == ((Op("a", 5000), Op("b", 5000)), 1000) and '"vector"' in note


@pytest.mark.filterwarnings("error::streamplan.StreamplanWarning")
def test_what_we_write_reads_back_without_a_warning(tmp_path):
    ops = (Op("a", 1000, type="Send", group="none", device=0), Op("b", 1000, {"aic": 2}, device=1, weight_bytes=3))
    graph = streamplan.load_graph(Graph(ops, (streamplan.Edge("a", "b", 8, "t"),)))
    assert streamplan.from_networkx(streamplan.to_networkx(graph)) == graph
    plan = streamplan.solve(graph, devices=2, method="greedy", work_limit=20)
    streamplan.export(graph, plan, "dot", tmp_path / "g.dot")
    read = streamplan.load_graph(tmp_path / "g.dot")
    assert (read.ops, read.edges) == (graph.ops, graph.edges)


@pytest.mark.parametrize(("case", "makespan_us"), [("tables/coresaic.csv", 20), ("csv-collective/ops.csv", 60)])
def test_columns_of_cores_and_collectives_constrain_the_plan(case, makespan_us):
    plan = streamplan.solve(streamplan.load_graph(CASES / case), method="greedy", work_limit=20)
    assert plan.result.makespan_ns == makespan_us * 1000


def test_the_reported_files_give_their_right_values():
    with pytest.warns(StreamplanWarning, match='count as "aic"'):
        [a, _] = streamplan.load_graph(CASES / "tables/cols.csv").ops
    assert a == Op("a", 10_000, {"aic": 24}, stream="1", device=0, weight_bytes=5, exclusive=True, collective=True)
    with pytest.warns(StreamplanWarning) as caught:
        graph = streamplan.load_graph(CASES / "tables/a.dot")
    assert (graph.edges[0].size_bytes, graph.ops[1].weight_bytes) == (4000, 5) and "exclusve" in str(caught[-1].message)
    for name, size in (("g.dot", 10**6), ("g.graphml", 1000)):
        assert streamplan.load_graph(CASES / "dot-edge-default" / name).edges[0].size_bytes == size
    edges = streamplan.load_graph(CASES / "dot-named-subgraph/g.dot").edges
    assert [(edge.source, edge.target) for edge in edges] == [("a", "b"), ("a", "c")]
    with pytest.raises(InputError, match="the graph is undirected"):
        streamplan.load_graph(CASES / "dot-undirected/g.dot")


def test_later_commands_recall_the_attribute_that_holds_durations(cli):
    source = CASES / "dot-weight/g.dot"
    refused = cli("solve", source)
    assert refused.exit_code == 2 and "--duration-from" in refused.stderr and '"Weight"' in refused.stderr
    solved = cli("solve", source, "--duration-from", "Weight", "-o", "plan.json", "--json", *QUICK)
    checked = cli("check", source, "plan.json", "--json")
    assert json.loads(solved.stdout)["makespan_us"] == json.loads(checked.stdout)["makespan_us"] == 8
    assert "--duration-from Weight" in checked.stderr


def test_only_a_table_or_a_drawing_has_durations_to_name():
    for source in ("zoo:alexnet", Graph((Op("a", 1),), ())):
        with pytest.raises(InputError, match="--duration-from cannot apply"):
            streamplan.load_graph(source, duration_from="Weight")


def test_a_batch_names_the_durations_of_its_tables_and_drawings_alone(tmp_path):
    (models := tmp_path / "models").mkdir()
    (models / "a.csv").write_text("name,cost,predecessors\na,3,\n")
    (models / "b.json").write_text('{"ops": [{"name": "b", "duration_us": 4}]}')
    (manifest := tmp_path / "m.toml").write_text('models = ["models"]\nduration_from = "cost:ms"\n')
    batch = streamplan.batch(manifest, tmp_path / "out", method="greedy", work_limit=20, jobs=1)
    assert [row.makespan_ns for row in batch.rows] == [3 * 10**6, 4000]
