"""The GE pass is compiled, loaded and run against a stand-in for CANN."""

import json
import os
import random
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from ascend_files import ge_proto, node
from hand_plans import graph, op, plan

from streamplan import load_graph, save, solve
from streamplan.api.export import export
from streamplan.models.errors import InputError, StreamplanWarning
from streamplan.models.graph import Edge, Graph
from streamplan.models.op import Op
from streamplan.models.plan import Event, Plan, Stream
from streamplan.models.targets import labelled_for

STAND_IN = Path(__file__).parents[2] / "support" / "ge_stand_in"
GXX = ["g++", "-std=c++17", "-D_GLIBCXX_USE_CXX11_ABI=0", "-Wall", "-Wextra", "-Werror", f"-I{STAND_IN / 'include'}"]
BUILD = "ge_proto_00111_graph_1_Build.txt"

NODES = [
    node("x", "Data", stream=-1),
    node("left", "Relu", ["x:0"]),
    node("right", "Gelu", ["x:0"]),
    node("side", "Abs", ["x:0", "left:-1"]),
    node("sum", "Add", ["left:0", "right:1", "side:0"]),
    node("out", "NetOutput", ["sum:0"]),
]
PLAN = Plan(
    [Stream(("right",)), Stream(()), Stream(("x", "left", "sum", "out")), Stream(("side",))],
    [Event(*pair.split()) for pair in ("left side", "right sum", "side sum")],
)


def dump(folder, name=BUILD, **graphs):
    (folder / name).write_text(ge_proto(**(graphs or {"main": NODES})))
    return folder / name


def compiled(folder):
    subprocess.run([*GXX, "-shared", "-fPIC", "stream_pass.cpp", "-o", "pass.so"], cwd=folder, check=True)
    return folder / "pass.so"


@pytest.fixture(scope="module")
def run_pass(tmp_path_factory):
    if not shutil.which("g++"):
        pytest.skip("needs g++")
    host = tmp_path_factory.mktemp("host") / "host"
    subprocess.run([*GXX, "-rdynamic", STAND_IN / "host.cpp", "-o", host, "-ldl"], check=True)

    def run(library, nodes, name="main", **variables):
        def text(value):
            return "x" + value.encode().hex()

        number = {one["name"]: at for at, one in enumerate(nodes)}
        lines = [
            f"graph {text(name)}",
            *(f"node {text(n['name'])} {text(n['type'])} {n['stream'] or 0}" for n in nodes),
        ]
        for at, one in enumerate(nodes):
            lines += [f"attribute {at} {text(key)}" for key in one["attr"]]
            ends = (source.rpartition(":") for source in one["inputs"])
            lines += [f"edge {number[source]} {port} {at}" for source, _, port in ends]
        ran = subprocess.run(
            [host, library], input="\n".join(lines), text=True, capture_output=True, env=os.environ | variables
        )
        assert ran.returncode == 0, ran.stderr
        figures, _, error = ran.stdout.partition("\n")
        status, most, *streams = map(int, figures.split())
        streams = dict(zip(number, streams, strict=True))
        return SimpleNamespace(ok=status == 0, most=most, streams=streams, error=error, said=ran.stderr)

    return run


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pass")
    export(dump(folder), PLAN, "ge-pass", folder / "out")
    return folder / "out"


@pytest.fixture(scope="module")
def library(exported, run_pass):
    return compiled(exported)


def changed(name, **fields):
    return [one | fields if one["name"] == name else one for one in NODES]


def test_new_streams_get_allocated_ids_while_inputs_and_the_output_keep_theirs(run_pass, library):
    ran = run_pass(library, [one if one["name"] == "x" else one | {"stream": 4} for one in NODES])
    assert ran.ok and ran.most == 6 and "warning" not in ran.said
    assert ran.streams == {"x": -1, "left": 4, "right": 5, "side": 6, "sum": 4, "out": 4}


def test_the_stand_in_rejects_a_pass_that_does_not_allocate_its_ids(run_pass, exported, tmp_path):
    source = shutil.copytree(exported, tmp_path / "pass") / "stream_pass.cpp"
    source.write_text(source.read_text().replace("AllocateNextStreamId()", "GetCurrMaxStreamId() + 1"))
    ran = run_pass(compiled(source.parent), NODES)
    assert not ran.ok and 'GE refused stream 1 for "right"' in ran.error


@pytest.mark.parametrize(
    ("nodes", "difference"),
    [
        ([*NODES, node("more", "Relu", ["sum:0"])], 'the node "more" was not planned'),
        (NODES[:-1], 'the node "out" is missing'),
        (changed("right", type="Tanh"), 'the node "right" has the type "Tanh", not "Gelu"'),
        (changed("right", inputs=["left:0"]), 'the edge "x" -> "right" is missing'),
        (changed("right", inputs=["x:0", "left:-1"]), 'the edge "left" -> "right" was not planned'),
    ],
)
def test_another_graph_fails_by_its_first_difference_and_is_not_touched(run_pass, library, nodes, difference):
    ran = run_pass(library, nodes)
    assert not ran.ok and difference in ran.error and difference in ran.said
    assert ran.most == 0 and set(ran.streams.values()) == {-1, 0}
    skipped = run_pass(library, nodes, STREAMPLAN_SKIP_OTHER_GRAPHS="1")
    assert skipped.ok and skipped.streams == ran.streams and difference in skipped.said


def test_a_subgraph_is_left_alone(run_pass, library):
    ran = run_pass(library, [node("x", "Data", stream=-1, _parent_node_index=0), node("right", "Gelu", ["x:0"])])
    assert ran.ok and ran.streams == {"x": -1, "right": 0} and not ran.said


def test_a_solved_build_dump_applies_to_the_graph_before_its_events_and_warns_of_another_order(run_pass, tmp_path):
    early = [
        node("x", "Data", stream=-1),
        *(node(name, "Relu", ["x:0"], shape=(4096, 4096)) for name in "ab"),
        node("c", "Relu", ["x:0"], _user_stream_label="side"),
        node("d", "Relu", ["x:0"], _user_stream_label="other"),
        node("out", "NetOutput", ["a:0", "b:0", "c:0", "d:0"]),
    ]
    late = [
        *early[:-1],
        node("active", "StreamActive", ["a:-1"]),
        node("send", "Send", ["c:-1"], stream=1, event_id=0),
        node("recv", "Recv", [], event_id=0),
        early[-1] | {"inputs": [*early[-1]["inputs"], "recv:-1"]},
    ]
    solved = solve(source := dump(tmp_path, main=late), target="ge-pass", work_limit=20)
    export(source, solved, "ge-pass", tmp_path / "out")
    ran = run_pass(library := compiled(tmp_path / "out"), early)
    groups = {frozenset(name for name in ran.streams if ran.streams[name] == at) for at in range(ran.most + 1)}
    assert ran.ok and len(groups) > 1
    assert groups == {frozenset(stream.ops) - {"x", "active"} for stream in solved.streams} - {frozenset()}
    assert "warning: GE runs" in run_pass(library, early[::-1]).said


def generated(numbers):
    """Three like towers of generated nodes. Only their far ends have names that last."""
    n = iter(numbers)
    clean = f"atomic_addr_clean{next(n) - 20}_0_1"
    nodes = [node("x", "Data", stream=-1), node(clean, "AtomicAddrClean")]
    for tower in "abc":
        const, first = f"dynamic_const_{numbers[-1]}_{next(n)}", f"trans_TransData_{next(n)}"
        fused, last = f"trans_Cast_{next(n)}PartitionedCall_Conv_Conv2D_{next(n)}", f"trans_TransData_{next(n)}"
        nodes += [
            node(const, "Const", stream=-1),
            node(first, "TransData", ["x:0", f"{clean}:-1"]),
            node(fused, "Conv2D", [f"{first}:0", f"{const}:0"]),
            node(last, "TransData", [f"{fused}:0"]),
            node(tower, "Relu", [f"{last}:0"]),
        ]
    return nodes


def export_in_turn(folder, nodes, stream_of):
    """Export the plan that has each node on the stream that `stream_of` gives for its position."""
    loaded = load_graph(dump(folder, main=nodes))
    labelled = replace(loaded, ops=[replace(one, stream=stream_of(at)) for at, one in enumerate(loaded.ops)])
    solved = solve(labelled, target="ge-pass", method="greedy", work_limit=1)
    export(labelled, solved, "ge-pass", folder / "out")
    return compiled(folder / "out")


@pytest.fixture(scope="module")
def towers(tmp_path_factory, run_pass):
    return export_in_turn(tmp_path_factory.mktemp("towers"), generated(range(40)), lambda at: max(0, at - 2) // 5)


@pytest.mark.parametrize("seed", range(10))
def test_renumbered_nodes_get_their_own_streams_even_if_they_swap_names_and_places(run_pass, towers, seed):
    rng = random.Random(seed)
    nodes = generated(rng.sample(range(40), 17))
    ran = run_pass(towers, rng.sample(nodes, len(nodes)))
    assert ran.ok, ran.said
    by_tower = [{ran.streams[one["name"]] for one in nodes[at : at + 4]} for at in (3, 8, 13)]
    assert sorted(map(sorted, by_tower)) == [[1], [2], [3]]


def test_a_renumbered_graph_with_any_one_edge_changed_is_refused(run_pass, towers):
    nodes = generated(random.Random(0).sample(range(40), 17))
    for at, one in enumerate(nodes):
        for other in (other["name"] for other in nodes[: at * bool(one["inputs"])]):
            if not any(source.startswith(f"{other}:") for source in one["inputs"]):
                moved = one | {"inputs": [f"{other}:0", *one["inputs"][1:]]}
                ran = run_pass(towers, [*nodes[:at], moved, *nodes[at + 1 :]])
                assert not ran.ok and "the edge" in ran.error and ran.most == 0


def test_one_more_generated_node_is_refused_and_a_control_edge_less_is_not(run_pass, towers):
    nodes = generated(range(40, 80))
    more = run_pass(towers, [*nodes, node("trans_TransData_99", "TransData", ["x:0"])])
    assert not more.ok and 'nodes like "trans_TransData_2" is 7, not 6' in more.error
    assert run_pass(towers, [*nodes[:3], nodes[3] | {"inputs": ["x:0"]}, *nodes[4:]]).ok


def test_the_users_numbers_are_names_and_a_counter_that_is_not_known_is_still_followed(run_pass, tmp_path):
    def model(first, second, number):
        sources = [node(f"conv_{at}", "Conv2D") for at in (1, 2)]
        readers = [node(f"relu_{at}", "Relu", [f"conv_{source}:0"]) for at, source in ((1, first), (2, second))]
        return [*sources, *readers, *(node(f"novel_{number + at}", "Abs", [f"relu_{at}:0"]) for at in (1, 2))]

    library = export_in_turn(tmp_path, model(1, 2, 0), lambda at: at % 2)
    assert list(run_pass(library, model(1, 2, 50)).streams.values()) == [1, 2] * 3
    assert 'the edge "conv_1" -> "relu_1" is missing' in run_pass(library, model(2, 1, 0)).error


def test_a_graph_with_dynamic_shapes_is_told_what_ge_needs_also_once_converted(tmp_path):
    source = dump(tmp_path, main=changed("x", shape=(-1, 8)))
    save(load_graph(source, dims={"open": 4}), converted := tmp_path / "graph.json")
    with pytest.warns(StreamplanWarning, match="ENABLE_DYNAMIC_SHAPE_MULTI_STREAM=1"):
        assert export(converted, PLAN, "ge-pass", tmp_path / "out").files


def test_names_stay_data(run_pass, tmp_path):
    names = [
        'q"uote',
        "new\nline\r",
        "end\\",
        "tri??/",
        "??)",
        "*/ /* //",
        "nul\0after",
        "%s%n",
        "é1f矩阵",
        '"};#error\n',
    ]
    ops = [Op(name, 10, type=f"{name}7") for name in names]
    hostile = Graph(ops, [Edge(names[0], names[1])], name="*/\n#error", ge_stage="Build")
    export(hostile, Plan([Stream(names[:2]), *(Stream((name,)) for name in names[2:])]), "ge-pass", tmp_path)
    nodes = [node(one.name, one.type, [f"{names[0]}:0"] * (one.name == names[1])) for one in ops]
    library = compiled(tmp_path)
    assert list(run_pass(library, nodes).streams.values()) == [1, *range(1, len(names))]
    assert '"new\\x0aline\\x0d" is missing' in run_pass(library, [nodes[0], *nodes[2:]]).error


def test_names_that_differ_only_after_a_nul_are_refused(tmp_path):
    twins = Graph([Op("a\0b", 1), Op("a\0c", 1)], ge_stage="Build")
    with pytest.raises(InputError, match="cannot tell"):
        export(twins, Plan([Stream(("a\0b", "a\0c"))]), "ge-pass", tmp_path)


@pytest.mark.skipif(not shutil.which("cmake"), reason="needs cmake")
def test_its_own_build_file_builds_and_installs_it(run_pass, exported, tmp_path):
    cann, build = shutil.copytree(STAND_IN, tmp_path / "the cann"), tmp_path / "build"
    (cann / "lib64").mkdir()
    for name in ("graph", "register"):
        subprocess.run(["g++", "-shared", "-xc++", os.devnull, "-o", cann / "lib64" / f"lib{name}.so"], check=True)
    variables = {"ASCEND_HOME_PATH": str(cann), "LD_LIBRARY_PATH": str(cann / "lib64")}
    for words in (["-S", exported, "-B", build], ["--build", build], ["--install", build]):
        subprocess.run(["cmake", *words], check=True, env=os.environ | variables)
    installed = cann / "opp/vendors/streamplan/custom_fusion_passes/libstreamplan_pass.so"
    assert run_pass(installed, NODES, **variables).streams["side"] == 2


@pytest.mark.parametrize(
    ("name", "has_ids", "stage", "is_taken"),
    [
        (BUILD, True, "Build", True),
        ("ge_proto_00001_Build (1).txt", False, "Build", True),
        ("ge_proto_00107_RunCustomPass_BeforeAssignLogicStreamMine.txt", True, "RunCustomPass_Before", True),
        ("ge_proto_00108_RunCustomPass_AfterAssignLogicStreamMine.txt", True, "RunCustomPass_After", False),
        ("ge_proto_00000_graph_0_PreRunBegin.txt", False, "PreRunBegin", False),
        ("ge_proto_00090_BeforeBuild.txt", False, "BeforeBuild", False),
        ("renamed.txt", True, "after stream assignment", True),
        ("renamed.txt", False, "before stream assignment", False),
    ],
)
def test_only_a_dump_from_the_stage_of_the_pass_is_taken_also_once_converted(tmp_path, name, has_ids, stage, is_taken):
    source = dump(tmp_path, name, main=NODES if has_ids else changed("x", stream=None))
    save(load_graph(source), converted := tmp_path / "graph.json")
    assert json.loads(converted.read_text())["ge_stage"].startswith(stage)
    if is_taken:
        assert len(export(converted, PLAN, "ge-pass", tmp_path / "out").files) == 4
        return
    with pytest.raises(InputError, match=f"{stage}.*DUMP_GRAPH_LEVEL=3.*--force"):
        export(converted, PLAN, "ge-pass", tmp_path / "out")
    assert not (tmp_path / "out").exists()
    with pytest.warns(StreamplanWarning, match=stage):
        assert all(path.exists() for path in export(converted, PLAN, "ge-pass", tmp_path / "out", force=True).files)


def test_a_graph_that_is_no_dump_is_refused(tmp_path):
    with pytest.raises(InputError, match="not from a GE dump"):
        export(graph("ab"), plan("a b"), "ge-pass", tmp_path)


def test_a_plan_that_reaches_into_a_call_is_refused_and_if_forced_holds_the_root_alone(run_pass, tmp_path):
    root = [node("x", "Data", stream=-1), node("call", "PartitionedCall", ["x:0"], subgraphs=["body"])]
    body = [node("x", "Const", stream=-1), node("inner", "Relu", ["x:0"])]
    solved = solve(source := dump(tmp_path, main=root, body=body), target="ge-pass", work_limit=5)
    with pytest.raises(InputError, match=r'leaves subgraphs alone.*"body"'):
        export(source, solved, "ge-pass", tmp_path / "out")
    with pytest.warns(StreamplanWarning):
        export(source, solved, "ge-pass", tmp_path / "out", force=True)
    library = compiled(tmp_path / "out")
    assert run_pass(library, root).streams == {"x": -1, "call": 1}
    inside = run_pass(library, body, name="body")
    assert inside.ok and inside.streams == {"x": -1, "inner": 0}


def test_collectives_that_only_the_plans_event_orders_are_refused(tmp_path):
    ranks = replace(graph([op("a", collective=True), op("b"), op("c", collective=True)]), ge_stage="Build")
    with pytest.raises(InputError, match=r'"a" and "c".*deadlock'):
        export(ranks, plan("ab c", "ac"), "ge-pass", tmp_path)
    assert export(ranks, plan("ac b"), "ge-pass", tmp_path).files
    joined = replace(ranks, edges=[Edge("b", "c", 1, "b:0")])
    assert export(joined, plan("ab c", "bc"), "ge-pass", tmp_path).files


def test_an_unlabelled_op_may_not_join_a_stream_that_starts_on_a_condition(tmp_path):
    branching = replace(graph([op("s", type="StreamSwitch"), op("a", stream="true"), "b"]), ge_stage="Build")
    with pytest.raises(InputError, match="on a condition"):
        export(branching, plan("s ab"), "ge-pass", tmp_path)
    assert export(branching, plan("sb a"), "ge-pass", tmp_path).files


@pytest.mark.parametrize("seed", range(8))
def test_a_plan_for_the_labels_that_the_pass_needs_is_one_that_it_takes(tmp_path, seed):
    rng, names = random.Random(seed), "abcdefg"
    ops = [op(name, 50_000, collective=name in "adg") for name in names]
    if seed % 2:
        ops += [op("s", type="StreamSwitch"), op("t", 10, stream="true")]
    edges = [Edge(a, b, 1, f"{a}:0") for a in names for b in names if a < b and rng.random() < 0.15]
    given = replace(graph(ops, edges), ge_stage="Build")
    solved = solve(given, target="ge-pass", streams=4, work_limit=10)
    assert len(solved.streams) > 1
    assert export(given, replace(solved, graph_digest=None), "ge-pass", tmp_path).files


def test_only_what_needs_a_label_gets_one_and_no_stream_is_spent_on_it_that_the_cap_lacks():
    ops = [op("a", collective=True), op("b", stream="mine"), op("c", collective=True)]
    ranks, chained = graph(ops), graph(ops, "ab bc")
    assert labelled_for("ge-pass", chained, 2) is chained and labelled_for("torch", ranks, 2) is ranks
    assert [one.stream for one in labelled_for("ge-pass", ranks, 2).ops] == ["ge-pass 0", "mine", "ge-pass 0"]
    assert {one.stream for one in labelled_for("ge-pass", ranks, 1).ops} == {"mine"}
    mixed = graph([*ops, op("d", stream=7)])
    assert [one.stream for one in labelled_for("ge-pass", mixed, 2).ops] == ["mine", "mine", "mine", 7]
