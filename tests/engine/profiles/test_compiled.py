import json
import random
import warnings
from pathlib import Path

import networkx as nx
import onnx
import onnx_models
import pytest
from ascend_files import ge_proto, node, task, write_profile

import streamplan
from streamplan import Edge, Graph, Op, StreamplanWarning
from streamplan.models.plan import Event, Plan, Stream
from streamplan.transforms.kernel_plans import plan_for_nodes

CHIP = "ascend-910b3"
LEFT, RIGHT = "/l/MatMul/l/Relu", "/r/MatMul"
KERNELS = [
    task("trans_Cast_0", 5),
    task(LEFT, 300, "AI_CORE"),
    task("trans_TransData_4", 7),
    task(RIGHT, 200, "AI_CORE"),
    task("trans_TransData_9", 6),
    task("PartitionedCall_/Add_Add_3", 20),
    task("trans_Cast_12", 4),
]


@pytest.fixture
def model(tmp_path):
    make = onnx_models.node
    nodes = [
        make("MatMul", "x w", "/l/MatMul"),
        make("Relu", "/l/MatMul", "/l/Relu"),
        make("MatMul", "x v", "/r/MatMul"),
        make("Neg", "/r/MatMul", "/r/Neg"),
        make("Add", "/l/Relu /r/Neg", "/Add"),
        make("Abs", "/Add", "/Abs"),
    ]
    return onnx_models.save(tmp_path / "m.onnx", nodes, {"x": [8, 8]}, onnx_models.weights(w=(8, 8), v=(8, 8)))


@pytest.fixture
def load(tmp_path):
    def run(source, *profiles):
        paths = [write_profile(tmp_path / f"{at}.csv", tasks) for at, tasks in enumerate(profiles)]
        return streamplan.load_graph(source, hardware=CHIP, profile=paths)

    return run


def pairs(graph):
    return {(edge.source, edge.target) for edge in graph.edges}


def durations(graph):
    return {op.name: op.duration_ns // 1000 for op in graph.ops}


def given(*edges):
    names = dict.fromkeys(name for edge in edges for name in edge.split())
    return Graph([Op(name, 7000) for name in names], [Edge(*edge.split()) for edge in edges])


def test_the_ops_are_the_kernels_and_conversions_lie_on_the_edges_that_they_convert(model, load):
    graph = load(model, KERNELS)
    expected = {one["name"].replace("PartitionedCall_/Add_Add_3", "/Add"): one["us"] for one in KERNELS}
    assert durations(graph) == expected | {"/r/Neg": 0, "/Abs": 0}
    left = ["trans_Cast_0", LEFT, "trans_TransData_4", "/Add", "/Abs", "trans_Cast_12"]
    right = ["trans_Cast_0", RIGHT, "trans_TransData_9", "/r/Neg", "/Add"]
    assert pairs(graph) == {*nx.utils.pairwise(left), *nx.utils.pairwise(right)}
    fused = graph.ops[graph.index[LEFT]]
    assert (fused.meta, fused.weight_bytes) == ({"nodes": ["/l/MatMul", "/l/Relu"]}, 256)
    assert [op.name for op in graph.ops if op.type == fused.type] == [LEFT]


def test_a_conversion_for_a_cube_kernel_goes_before_it_and_not_after_the_branch_that_ran_before(load):
    graph = given("src side", "src conv", "side end", "conv end")
    tasks = [task("src", 9), task("side", 9), task("trans_TransData_1", 2), task("conv", 9, "AI_CORE"), task("end", 9)]
    assert pairs(load(graph, tasks)) == pairs(graph) - {("src", "conv")} | {
        ("src", "trans_TransData_1"),
        ("trans_TransData_1", "conv"),
    }


def test_a_conversions_neighbours_are_those_on_its_own_stream(load):
    tasks = [
        task("aaa", 9),
        task("xxx", 9, stream=3),
        task("trans_Cast_1", 2),
        task("yyy", 9, stream=3),
        task("bbb", 9),
    ]
    assert pairs(load(given("aaa bbb", "xxx yyy"), tasks)) == {
        ("aaa", "trans_Cast_1"),
        ("trans_Cast_1", "bbb"),
        ("xxx", "yyy"),
    }


def test_a_fused_kernel_takes_its_rewritten_nodes_and_those_in_between(load):
    tasks = [task("/Add/Div/Muls/Sub", 9), task("trans_Cast_1", 1)]
    graph = load(given("/Add /view", "/view /Div", "/Div /Sub", "/Sub /out"), tasks)
    assert graph.ops[0].meta == {"nodes": ["/Add", "/view", "/Div", "/Sub"]}


def test_generated_parts_of_a_name_are_not_taken_for_nodes_with_those_numbers(load):
    graph = given("Transpose_5 Relu_6", "Relu_6 Cast_7", "Cast_7 Transpose_15")
    first, second = "trans_Cast_1PartitionedCall_Transpose_5_Transpose_15", "Relu_6trans_Cast_7"
    tasks = [task(first, 9), task("trans_Cast_3trans_TransData_2", 2), task(second, 4), task("Transpose_15", 5)]
    expected = {"Transpose_5": 9, "trans_Cast_3trans_TransData_2": 2, "Relu_6": 4, "Cast_7": 0, "Transpose_15": 5}
    assert durations(load(graph, tasks)) == expected


def test_a_dumps_fused_names_are_found_under_other_numbers(tmp_path, load):
    first, second = "trans_Cast_{}PartitionedCall_Transpose_5_Transpose_{}", "trans_Cast_{}trans_TransData_{}"
    names = [first.format(1, 2), second.format(3, 4)]
    nodes = [node("x", "Data"), node(names[0], "Cast", ["x:0"]), node(names[1], "Cast", [f"{names[0]}:0"])]
    (tmp_path / "Build.txt").write_text(ge_proto(main=nodes))
    graph = load(tmp_path / "Build.txt", [task(first.format(11, 12), 9), task(second.format(13, 14), 2)])
    assert durations(graph) == {"x": 0, names[0]: 9, names[1]: 2}


def test_unknown_kernels_keep_their_time_and_their_place(load):
    tasks = [task("MemSet", 1), task("aaabbb", 30), task("Other", 4), task("MemSet", 2), task("ccc", 9)]
    with pytest.warns(StreamplanWarning, match='kernels of 4 us fit no node.*"Other"'):
        graph = load(given("aaa bbb", "bbb ccc"), [one | {"step": "N/A"} for one in tasks])
    assert durations(graph) == {"MemSet": 1, "aaabbb": 30, "Other": 4, "MemSet (2)": 2, "ccc": 9}
    assert pairs(graph) >= {("MemSet", "aaabbb"), ("aaabbb", "Other"), ("Other", "ccc"), ("MemSet (2)", "ccc")}


def test_a_profile_that_stops_early_does_not_make_the_rest_free(model, load):
    with pytest.warns(StreamplanWarning, match="seems incomplete"):
        graph = load(model, KERNELS[:2])
    assert graph.ops[graph.index[RIGHT]].duration_ns > 0


def test_profiles_under_other_limits_give_modes_whatever_the_generated_numbers(model, load):
    halved = [
        one | {"name": one["name"].replace("Cast_", "Cast_7"), "us": 2 * one["us"], "blocks": 4} for one in KERNELS
    ]
    graph = load(model, KERNELS, halved)
    assert [op.modes[0].duration_ns for op in graph.ops if op.duration_ns] == [2000 * one["us"] for one in KERNELS]


@pytest.mark.parametrize("seed", range(40))
def test_any_compilation_keeps_the_profiles_time_and_the_models_dependencies(load, seed):
    rng = random.Random(seed)
    names = [f"/n{at}/Conv" for at in range(14)]
    edges = [f"{rng.choice(names[:at])} {names[at]}" for at in range(1, 14) for _ in range(rng.randint(1, 2))]
    tasks, at = [task("trans_Cast_99", 1)], 0
    while at < 14:
        own, unit = names[at : (at := at + rng.randint(1, 3))], rng.choice(["AI_CORE", "AI_VECTOR_CORE"])
        stream, draw = rng.randint(1, 1 + seed % 3), rng.random()
        kernels = [f"trans_{rng.choice(['Cast', 'TransData'])}_{10 * at + n}" for n in range(rng.randint(0, 2))]
        kernels += [f"PartitionedCall_{own[0]}_Mul_1"] * (draw < 0.2) + ["".join(own)] * (draw < 0.8 or at < 4)
        tasks += [task(name, rng.randint(1, 50), unit, stream=stream) for name in kernels]
    graph = load(given(*edges), tasks)
    assert sorted(filter(None, durations(graph).values())) == sorted(one["us"] for one in tasks)
    home = {name: op.name for op in graph.ops for name in (op.meta or {"nodes": [op.name]})["nodes"]}
    flow = nx.DiGraph(pairs(graph))
    for first, second in map(str.split, edges):
        last = next((op.name for op in reversed(graph.ops) if second in op.name), home[second])
        assert nx.has_path(flow, home[first], last)
    assert all(flow.degree(op.name) for op in graph.ops if op.name.startswith("trans_"))


def dump(path):
    nodes = [
        node("x", "Data"),
        node("trans_Cast_1", "Cast", ["x:0"]),
        node("left", "Relu", ["trans_Cast_1:0"]),
        node("trans_Cast_2", "Cast", ["x:0"]),
        node("right", "Relu", ["trans_Cast_2:0"]),
        node("both", "Add", ["left:0", "right:0"]),
        node("last", "Relu", ["both:0"]),
    ]
    path.write_text(ge_proto(main=nodes))
    return path


@pytest.mark.parametrize("numbers", [(2, 1), (1, 2), (2, 3), (70, 80)])
def test_a_compiled_dump_keeps_its_nodes_for_the_pass_though_the_profile_numbers_them_anew(tmp_path, load, numbers):
    first, second = (f"trans_Cast_{number}" for number in numbers)
    tasks = [task(first, 2), task("right", 9), task(second, 3), task("left", 8), task("MemSet", 1), task("both", 5)]
    graph = load(dump(tmp_path / "ge_proto_00001_Build.txt"), tasks)
    assert durations(graph) == {
        "x": 0,
        "trans_Cast_1": 3,
        "left": 8,
        "trans_Cast_2": 2,
        "right": 9,
        "both": 6,
        "last": 0,
    }
    plan = streamplan.solve(graph, target="ge-pass", method="greedy", work_limit=5)
    assert streamplan.export(graph, plan, "ge-pass", tmp_path / "pass").files


def test_an_early_dump_becomes_kernels_and_gives_no_pass(tmp_path, load):
    tasks = [task("trans_Cast_1", 2), task("left", 9), task("trans_Cast_2", 3), task("right", 8), task("bothlast", 5)]
    graph = load(dump(tmp_path / "ge_proto_00001_PreRunBegin.txt"), tasks)
    assert durations(graph) == {"x": 0} | {one["name"]: one["us"] for one in tasks}
    with pytest.raises(streamplan.InputError, match="DUMP_GRAPH_LEVEL=3"):
        streamplan.export(graph, streamplan.solve(graph, streams=1, method="greedy"), "ge-pass", tmp_path / "pass")


def test_a_plan_for_kernels_is_checked_exported_and_run_on_the_model(model, cli):
    write_profile("p.csv", KERNELS)
    cli("solve", model, "--profile", "p.csv", "--hardware", CHIP, "--method", "greedy", "-o", "plan.json")
    assert cli("check", model, "plan.json").exit_code == 0
    assert cli("export", model, "plan.json", "--to", "onnx", "-o", "out.onnx").exit_code == 0
    notes = {n.name: {p.key: p.value for p in n.metadata_props} for n in onnx.load("out.onnx").graph.node}
    streams = {name: own["streamplan.stream"] for name, own in notes.items()}
    assert streams["/l/MatMul"] == streams["/l/Relu"] != streams["/r/MatMul"]
    assert streamplan.run(model, "plan.json", warmups=1, repeats=3, profile="p.csv")


def test_an_order_that_leads_through_a_generated_kernel_holds_between_the_nodes(load):
    graph = load(given("aaa bbb", "bbb ccc"), [task("aaabbb", 9), task("trans_Cast_1", 1), task("ccc", 9)])
    streams = tuple(Stream((op.name,)) for op in graph.ops)
    plan = plan_for_nodes(graph, Plan(streams, (Event("aaabbb", "trans_Cast_1"), Event("trans_Cast_1", "ccc"))))
    assert ([stream.ops for stream in plan.streams], plan.events) == (
        [("aaa", "bbb"), (), ("ccc",)],
        (Event("bbb", "ccc"),),
    )


def test_a_plan_for_the_nodes_still_checks_with_the_profile(model, load, cli):
    """Earlier releases stored such plans, and a solve with no profile does."""
    graph, ops = load(model, KERNELS), ["/l/MatMul", "/l/Relu", "/r/MatMul", "/r/Neg", "/Add", "/Abs"]
    write_profile("p.csv", KERNELS)
    Path("old.json").write_text(
        json.dumps({"streams": [{"ops": ops}], "read_with": {"graph": "m.onnx", "profile": ["p.csv"]}})
    )
    checked = cli("check", model, "old.json", "--hardware", CHIP, "--json")
    assert (checked.exit_code, "the plan is for the model's nodes" in checked.stderr) == (0, True)
    with warnings.catch_warnings(action="ignore"):
        assert streamplan.check(graph, "old.json").makespan_ns == round(
            1000 * json.loads(checked.stdout)["makespan_us"]
        )
    assert 520 < json.loads(checked.stdout)["makespan_us"] < 540
