import json
from pathlib import Path

import pytest
from ascend_files import atc_json, ge_onnx, ge_proto, node

import streamplan
from streamplan import InputError, StreamplanWarning

FORMS = ["proto", "pbtxt", "json"]
BRANCHES = [
    node("x", "Data"),
    node("w", "Const", shape=(1024, 1024)),
    node("scope:mm", "MatMulV2", ["x:0", "w:0"], tvm_blockdim=12),
    node("view", "Reshape", ["x:0"], _ge_attr_op_kernel_lib_name="DNN_VM_GE_LOCAL_OP_STORE"),
    node("act", "Gelu", ["view:0"], tvm_blockdim=256, _stream_label="side"),
    node("sort", "TopK", ["x:0", "act:-1"], _ge_attr_op_kernel_lib_name="aicpu_tf_kernel"),
    node("out", "NetOutput", ["scope:mm:0", "act:0", "sort:0"]),
]


def load(tmp_path, text, **options):
    (path := tmp_path / "dump.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
    return streamplan.load_graph(path, **options)


def edges(graph):
    return {(edge.source, edge.target): edge.size_bytes for edge in graph.edges}


@pytest.mark.parametrize("text", [ge_proto(main=BRANCHES), ge_onnx(BRANCHES), atc_json(BRANCHES)], ids=FORMS)
def test_a_dump_gives_edges_engines_blocks_labels_and_its_own_order(tmp_path, text):
    graph = load(tmp_path, text)
    op = {one.name: one for one in graph.ops}
    assert list(op) == [one["name"] for one in BRANCHES]
    assert [name for name in op if not op[name].duration_ns] == ["x", "w", "view", "out"]
    assert (edges(graph)["scope:mm", "out"], edges(graph)["act", "sort"]) == (64 * 1024 * 2, 0)
    assert [dict(op[name].demand) for name in ("act", "sort")] == [{"aiv": 48}, {"aicpu": 1}]
    assert (op["scope:mm"].demand["aic"], op["scope:mm"].work.flops) == (12, 2 * 64 * 1024 * 1024)
    assert (op["scope:mm"].weights, op["act"].stream) == ({"w": 2 * 1024 * 1024}, "side")
    streamplan.save(graph, tmp_path / "graph.json")
    assert streamplan.load_graph(tmp_path / "graph.json") == graph


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", [ge_proto(main=BRANCHES), atc_json(BRANCHES)], ids=["proto", "json"])
def test_an_editors_encoding_and_line_ends_change_nothing(tmp_path, encoding, text):
    assert load(tmp_path, text.replace("\n", "\r\n").encode(encoding)) == load(tmp_path, text)


def test_what_depends_on_constants_alone_takes_no_time(tmp_path):
    nodes = [node("w", "Const"), node("folded", "Mul", ["w:0"]), node("noise", "RandomUniform", ["w:0"])]
    assert [bool(op.duration_ns) for op in load(tmp_path, ge_proto(main=nodes)).ops] == [False, False, True]


def test_one_kernels_ops_stay_together_and_nothing_reads_them_early(tmp_path):
    nodes = [
        node("x", "Data"),
        node("mm", "MatMul", ["x:0", "x:0"], fusion_scope=7),
        node("reader", "Abs", ["mm:0"]),
        node("relu", "Relu", ["mm:0"], fusion_scope=7),
    ]
    graph = load(tmp_path, ge_proto(main=nodes))
    _, mm, _, relu = graph.ops
    assert (mm.duration_ns, mm.group, list(relu.demand)) == (0, relu.group, ["aic"])
    assert ("relu", "reader") in edges(graph)
    plan = streamplan.solve(graph, work_limit=20)
    assert any({"mm", "relu"} <= set(stream.ops) for stream in plan.streams)


def test_a_call_is_inlined_and_a_branch_is_one_op_of_its_heavier_arm(tmp_path):
    def body(shape):
        return [node("x", "Data", _parent_node_index=1), node("work", "Exp", ["x:0"], shape)]

    root = [
        node("x", "Data"),
        node("y", "Data"),
        node("call", "PartitionedCall", ["x:0", "y:0"], subgraphs=["part"]),
        node("if", "If", ["call:0"], subgraphs=["small", "large"]),
    ]
    with pytest.warns(StreamplanWarning, match='no node calls "orphan"'):
        graph = load(
            tmp_path, ge_proto(main=root, part=body((8,)), small=body((8,)), large=body((4096, 4096)), orphan=[])
        )
    assert [op.name for op in graph.ops] == ["x", "y", "part/x", "work", "call", "if"]
    assert {("y", "part/x"), ("work", "call")} <= edges(graph).keys()
    assert ("x", "part/x") not in edges(graph)
    assert graph.ops[-1].work.dims == (4096, 4096)


ASSIGNED = [
    node("x", "Data", stream=-1),
    node("a", "Exp", ["x:0"]),
    node("g_Send_0", "Send", ["a:-1"]),
    node("b", "Exp", ["a:0"]),
    node("g_Recv_0", "Recv", stream=1),
    node("c", "Exp", ["a:0", "g_Recv_0:-1"], stream=1),
    node("g_Send_1", "Send", ["c:-1"], stream=1, event_id=1),
    node("g_Recv_1", "Recv", event_id=1),
    node("d", "Add", ["b:0", "c:0", "g_Recv_1:-1"]),
]


@pytest.mark.parametrize("text", [ge_proto(main=ASSIGNED), ge_onnx(ASSIGNED), atc_json(ASSIGNED)], ids=FORMS)
def test_a_dump_with_streams_and_events_also_gives_ges_own_plan(cli, text):
    Path("build.txt").write_text(text)
    assert [op.name for op in streamplan.load_graph("build.txt").ops] == list("xabcd")
    plan = streamplan.load_plan("build.txt")
    assert [stream.ops for stream in plan.streams] == [tuple("xabd"), ("c",)]
    assert [(event.record, event.wait) for event in plan.events] == [("a", "c"), ("c", "d")]
    rows = json.loads(cli("compare", "build.txt", "--methods", "single", "--json").stdout)["methods"]
    assert [(row["method"], row["streams"], row["events"]) for row in rows] == [("single", 1, 0), ("ge-dump", 2, 2)]


def compiled_fork(none, **logical):
    """Two streams read an input and a constant. The second constant follows a kernel, so it has a stream."""

    def on(stream, *fields, **attributes):
        return node(*fields, stream=stream, **attributes, **dict.fromkeys(logical, stream))

    return [
        node("x", "Data", stream=none),
        node("w", "Const", stream=none),
        node("view", "Reshape", ["x:0"], stream=none),
        on(0, "a", "Mul", ["view:0", "w:0"]),
        on(0, "late", "Const", ["a:-1"]),
        on(0, "send", "Send", ["late:-1"]),
        on(1, "b", "Mul", ["view:0", "w:0"]),
        on(1, "recv", "Recv"),
        on(1, "c", "Add", ["b:0", "late:0", "recv:-1"]),
    ]


@pytest.mark.parametrize(
    "text",
    [
        ge_proto(main=compiled_fork(-1)),
        ge_proto(main=compiled_fork(0, _logic_stream_id=True)),
        atc_json(compiled_fork(0)),
    ],
    ids=["minus one", "logical ids", "neither"],
)
def test_fixed_order_derives_ges_own_events_from_its_streams_also_once_converted(cli, text):
    Path("model.txt").write_text(text)
    assert [(event.record, event.wait) for event in streamplan.load_plan("model.txt").events] == [("late", "c")]
    cli("convert", "model.txt", "-o", "graph.json")
    graph = streamplan.load_graph("graph.json")
    assert [op.name for op in graph.ops if op.streamless] == ["x", "w", "view"]
    assert graph.ops[0].state_bytes == 64 * 1024 * 2
    verdict = json.loads(cli("check", "graph.json", "model.txt", "--order", "fixed", "--json").stdout)
    assert (verdict["valid"], verdict["streams"], verdict["events"]) == (True, 2, 1)


def test_logical_ids_tell_a_constant_with_a_stream_and_join_a_split_stream(tmp_path):
    nodes = [
        node("x", "Data"),
        node("w", "Const", _logic_stream_id=0),
        node("a", "Mul", ["x:0", "w:0"], _logic_stream_id=0),
        node("send", "Send", ["a:-1"]),
        node("recv", "Recv", stream=1),
        node("b", "Exp", ["a:0", "recv:-1"], stream=1, _logic_stream_id=0),
    ]
    assert [op.name for op in load(tmp_path, ge_proto(main=nodes)).ops if op.streamless] == ["x"]
    plan = streamplan.load_plan(tmp_path / "dump.txt")
    assert ([stream.ops for stream in plan.streams], plan.events) == ([tuple("xwab")], ())


def test_a_compiled_model_runs_what_it_did_not_fold_on_the_cores_that_it_names(tmp_path):
    nodes = [
        node("w", "Const"),
        node("cube", "Fused", ["w:0"], _cube_vector_core_type="AIC"),
        node("vector", "MatMul", ["w:0", "w:0"], _cube_vector_core_type="AIV"),
    ]
    assert [set(op.demand) - {"hbm"} for op in load(tmp_path, atc_json(nodes)).ops] == [set(), {"aic"}, {"aiv"}]
    assert len(streamplan.load_plan(tmp_path / "dump.txt").streams) == 1


def test_a_field_that_is_not_known_is_skipped_whatever_its_name(tmp_path):
    text = atc_json(BRANCHES)
    assert load(tmp_path, text.replace('"type":', '"\\ud800": 1, "type":')) == load(tmp_path, text)


def test_a_compiled_model_is_priced_for_its_own_chip_unless_another_is_chosen(tmp_path):
    text = atc_json(BRANCHES, chip="Ascend310P3")
    assert load(tmp_path, text).hardware.name == "ascend-310p3"
    assert load(tmp_path, text, hardware="ascend-910b4").hardware.name == "ascend-910b4"


def test_a_dump_with_streams_but_no_events_yet_gets_those_that_ge_will_add(tmp_path):
    """The event from a to d is implied by the other two, and GE keeps it."""
    nodes = [node("a"), node("b", inputs=["a:0"], stream=1), node("d", "Add", ["a:0", "b:0"], stream=2)]
    (path := tmp_path / "dump.txt").write_text(ge_proto(main=nodes))
    assert {event.record + event.wait for event in streamplan.load_plan(path).events} == {"ab", "ad", "bd"}


@pytest.mark.parametrize("read", [streamplan.load_graph, streamplan.load_plan])
def test_a_binary_model_gets_the_command_that_turns_it_into_json(tmp_path, monkeypatch, read):
    monkeypatch.chdir(tmp_path)
    Path("my model.om").write_bytes(b"IMOD\0\1\0\0\xff" + bytes(300))
    with pytest.raises(InputError, match=r"atc --mode=1 '--om=my model\.om' '--json=my model\.om\.json'"):
        read("my model.om")


def test_open_dimensions_are_warned_of_and_can_be_set(tmp_path):
    text = ge_proto(main=[node("x", "Data", shape=(-1, 8)), node("y", "Exp", ["x:0"], (-1, 8))])
    with pytest.warns(StreamplanWarning, match="--dim open=N"):
        load(tmp_path, text)
    assert edges(load(tmp_path, text, dims={"open": 100})) == {("x", "y"): 1600}


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (ge_proto(main=BRANCHES)[:700], "truncated or damaged"),
        (ge_proto(main=BRANCHES[1:]), 'reads "x", which is not in the dump'),
        (ge_proto(main=BRANCHES * 2), "two nodes"),
        (atc_json(BRANCHES)[:700], "truncated"),
        (atc_json(BRANCHES).replace('"Gelu"', "[7]"), r"damaged.*atc --mode=1"),
        (atc_json(BRANCHES).replace('"DT_FLOAT16"', "2"), "damaged"),
    ],
    ids=["truncated", "missing", "twice", "truncated json", "damaged json", "numbered types"],
)
def test_a_broken_dump_gets_one_line(tmp_path, text, named):
    with pytest.raises(InputError, match=rf"dump\.txt: .*{named}"):
        load(tmp_path, text)
