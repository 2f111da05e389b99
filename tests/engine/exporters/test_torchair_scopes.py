"""The `torchair` export through the vendor's torchair, judged by the graph that GE would be given."""

import re
from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import networkx as nx
import pytest
import torch
import vendor_torchair
from manual_pages import DOCS, steps
from readers_files import variables
from torch_cases import generated, scattered, source_of
from torchair_models import Experts, case

import streamplan
from streamplan.exporters.pytorch import torchair_scopes
from streamplan.exporters.pytorch.torchair_graph import apply_order
from streamplan.heuristics.structure.direct_events import with_direct_events
from streamplan.models.op import Mode
from streamplan.models.plan import Event, Plan, Stream

REAL = ["block", "experts", "towers"]
AWKWARD = ["uneven", "mutating", "cache", "blocks"]
NO_TASK = {"Data", "Const", "Shape", "Reshape", "Identity", "Squeeze", "Unsqueeze", "NetOutput"}


@pytest.fixture(scope="module")
def child():
    with vendor_torchair.child() as executor:
        yield executor


@pytest.fixture
def convert(child):
    def run(model, plan, graph=None, settings=None):
        graph = graph or case(model).graph
        source = source_of(torchair_scopes, graph, plan)
        nodes = child.submit(vendor_torchair.compile_in_child, source, model, settings).result()
        return nodes and GeGraph(nodes, [op["name"] for op in generated(torchair_scopes, graph, plan).PLAN["ops"]])

    return run


class GeGraph:
    def __init__(self, nodes, ops):
        self.nodes, self.ops = nodes, ops
        self.control = [(source, name) for name, node in nodes.items() for source in node.control]
        self.data = nx.DiGraph((source, name) for name, node in nodes.items() for source in node.data)

    def op_of(self, name):
        """By the module stack that torchair records, or for a node without one by our own mark."""
        attributes = self.nodes[name].attributes
        tag = re.search(r"planned_op_(\d+)", attributes.get("nn_module_stack", ""))
        return self.ops[int(tag[1] if tag else attributes["_streamplan_op"])]

    def stream_of(self, name):
        return self.nodes[name].attributes["_user_stream_label"]

    def of_type(self, *types):
        return [name for name, node in self.nodes.items() if node.type in types]

    def edges(self, without=None):
        edges = self.data.copy()
        edges.add_edges_from(edge for edge in self.control if edge != without)
        return edges

    @cached_property
    def running(self):
        """The nodes that an output needs, and that depend on an input or belong to an op that is all constant."""
        needed = nx.ancestors(self.data, "NetOutput").difference(self.of_type("Data", "Const", "Shape"))
        values = self.data.subgraph(set(self.data).difference(self.of_type("Shape")))
        op = {name: self.op_of(name) for name in needed}
        starts = {name for first, name in values.edges if first in op and name in op and op[first] != op[name]}
        starts.update(name for name in self.of_type("Data") if name in values)
        varying = needed & set(nx.multi_source_dijkstra_path_length(values, starts))
        busy = {op[name] for name in varying}
        return varying | {name for name in needed if op[name] not in busy}

    def keeps(self, plan, without=None, views=False):
        """Whether any order that GE may pick has each kernel after those that the plan puts before it."""
        planned = nx.DiGraph((event.record, event.wait) for event in plan.events)
        planned.add_edges_from(pair for stream in plan.streams for pair in pairwise(stream.ops))
        planned, forced = descendants(planned), descendants(self.edges(without))
        kernels = {name: self.op_of(name) for name in self.running if views or self.nodes[name].type not in NO_TASK}
        return all(
            second in forced[first] or (early == late and first in forced[second])
            for first, early in kernels.items()
            for second, late in kernels.items()
            if late in planned[early] or (early == late and first != second)
        )

    def events(self, without=None):
        """GE's: one for each edge between streams. It keeps a node's first waiter on a stream, then a node's last
        recorder on a stream (`OptimizeBySendEvents` and `OptimizeByRecvEvents`)."""
        edges = self.edges(without).subgraph(self.running)
        rank = {name: at for at, name in enumerate(nx.topological_sort(edges))}
        waiters, recorders = defaultdict(list), defaultdict(list)
        for source, target in edges.edges:
            if self.stream_of(source) != self.stream_of(target):
                waiters[source, self.stream_of(target)].append(target)
        for (source, _), targets in waiters.items():
            recorders[min(targets, key=rank.get), self.stream_of(source)].append(source)
        return sorted((max(sources, key=rank.get), target) for (target, _), sources in recorders.items())


def descendants(graph):
    found = defaultdict(set)
    for node in reversed(list(nx.topological_sort(graph))):
        found[node].update(graph.succ[node], *(found[later] for later in graph.succ[node]))
    return found


def for_torchair(graph, plan):
    return with_direct_events(graph, graph.hardware, plan, "queue")


def assert_streams(built, plan):
    used = [stream for stream in plan.streams if stream.ops]
    labels = {op: f"streamplan_{at}" for at, stream in enumerate(used) for op in stream.ops}
    assert built.running
    assert all(built.stream_of(name) == labels[built.op_of(name)] for name in built.running)


@pytest.mark.parametrize("model", REAL + AWKWARD)
def test_a_random_plan_holds_between_the_real_kernels(convert, model):
    built = convert(model, plan := scattered(case(model).graph, 1))
    assert_streams(built, plan)
    assert built.keeps(plan)
    assert {name for edge in built.control for name in edge} <= built.running


@pytest.mark.parametrize("model", REAL)
def test_each_control_edge_is_needed_for_the_order_or_saves_an_event(convert, model):
    built = convert(model, plan := scattered(case(model).graph, 2))
    assert built.keeps(plan, views=True)
    spare = [edge for edge in built.control if built.keeps(plan, edge, views=True)]
    assert len(spare) < len(built.control) / 2
    for edge in spare:
        assert built.events(without=edge) != built.events()


@pytest.mark.parametrize("model", REAL)
def test_a_plan_that_lacks_one_wait_is_found_out(convert, model):
    graph = case(model).graph
    plan = scattered(graph, 0)
    kernels = {op.name for op in graph.ops if "linear" in op.type}
    edges = {(edge.source, edge.target) for edge in graph.edges}
    for record, wait in ((first, second) for first in sorted(kernels) for second in sorted(kernels)):
        stricter = replace(plan, events=(*plan.events, Event(record, wait)))
        reversed_ = replace(plan, events=(*plan.events, Event(wait, record)))
        if (record, wait) not in edges and streamplan.check(graph, stricter) and streamplan.check(graph, reversed_):
            break
    else:
        pytest.fail("the plan leaves no two products unordered")
    assert convert(model, stricter).keeps(stricter)
    assert not convert(model, plan).keeps(stricter)


def test_a_wait_before_a_biased_linear_holds_back_its_matrix_product(convert):
    graph = case("towers").graph
    first, second, rest = ([op.name for op in graph.ops[cut]] for cut in (slice(3), slice(3, 6), slice(6, None)))
    plan = Plan((Stream(first + rest), Stream(second)), (Event(first[0], second[0]), Event(second[-1], rest[-2])))
    built = convert("towers", plan)
    [(record, wait)] = [edge for edge in built.control if built.op_of(edge[1]) == second[0]]
    assert (built.op_of(record), built.nodes[record].type, built.nodes[wait].type) == (first[0], "Add", "MatMulV2")


@pytest.mark.parametrize("model", ["block", "towers"])
def test_no_weight_is_transposed_by_a_kernel(convert, model):
    graph = case(model).graph
    built = convert(model, scattered(graph, 0))
    products = [built.nodes[name] for name in built.of_type("MatMul", "MatMulV2")]
    assert len(products) == sum("linear" in op.type for op in graph.ops)
    for product in products:
        assert built.nodes[product.data[1]].type == "Data"
        assert (product.attributes["transpose_x1"], product.attributes["transpose_x2"]) == (False, True)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("model", REAL)
def test_ge_makes_just_the_events_that_were_simulated(convert, model, seed):
    """A check becomes no node, and so can have no event. Each goes just after the op that it checks."""
    graph = case(model).graph
    checks = {op.name: None for op in graph.ops if "_assert" in op.type}
    checks |= {edge.target: edge.source for edge in graph.edges if edge.target in checks}
    ops, edges = (op for op in graph.ops if op.name not in checks), (e for e in graph.edges if e.target not in checks)
    plan = scattered(replace(graph, ops=tuple(ops), edges=tuple(edges)), seed)
    lanes = [list(stream.ops) for stream in plan.streams]
    for check, checked in checks.items():
        lane = next((lane for lane in lanes if checked in lane), lanes[0])
        lane.insert(lane.index(checked) + 1 if checked else 0, check)
    plan = for_torchair(graph, replace(plan, streams=tuple(map(Stream, lanes))))
    built = convert(model, plan)
    made = sorted((built.op_of(record), built.op_of(wait)) for record, wait in built.events())
    assert made == sorted((event.record, event.wait) for event in plan.events)
    assert built.keeps(plan)


@pytest.mark.parametrize("model", ["block", *AWKWARD])
def test_the_scoped_graph_computes_what_the_model_does(convert, model):
    assert convert(model, scattered(case(model).graph, 0), settings={"debug.run_eagerly": True}) is None


def test_only_the_ops_of_an_autocast_block_get_casts(convert):
    built = convert("blocks", scattered(case("blocks").graph, 0))
    operands = {built.op_of(name): built.nodes[name].data for name in built.of_type("MatMulV2")}
    types = {op.partition("/")[0]: {built.nodes[name].type for name in names} for op, names in operands.items()}
    assert types == {"first": {"Cast"}, "second": {"Data"}}


def test_a_buffer_is_overwritten_only_after_its_old_value_is_read(convert):
    plan = Plan((Stream(("sin", "copy_")), Stream(("cos",))), (Event("cos", "copy_"),))
    built = convert("cache", plan)
    writer = built.nodes["NetOutput"].data[-1]
    assert set(built.of_type("Sin", "Cos")) <= nx.ancestors(built.edges(), writer)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ({"aic": 16}, {"aic": 8}, [("16", "48"), ("8", "48")]),
        ({"aic": 17, "aiv": 33}, {"aiv": 15}, [("17", "33"), ("24", "15")]),
    ],
)
def test_any_split_of_the_cores_is_on_all_nodes_of_its_ops_and_on_no_other(convert, first, second, expected):
    graph = case("block").graph
    limits = dict(zip([op.name for op in graph.ops if "linear" in op.type], (first, second), strict=False))
    ops = [replace(op, modes=(Mode(9000, limits[op.name]),)) if op.name in limits else op for op in graph.ops]
    graph = replace(graph, ops=ops)
    built = convert("block", replace(scattered(graph, 0), core_limits=limits), graph)
    expected = dict(zip(limits, expected, strict=True))
    assert set(expected) <= set(map(built.op_of, built.running))
    for name in built.running:
        found = tuple(map(built.nodes[name].attributes.get, ("_op_aicore_num", "_op_vectorcore_num")))
        assert found == expected.get(built.op_of(name), (None, None))


def test_estimated_limits_apply_though_they_also_lower_the_share_of_bandwidth(convert):
    with torch.no_grad():
        large = torch.export.export(Experts(4096).half().to("meta"), (torch.zeros(16, 4096, device="meta").half(),))
    graph = streamplan.from_torch(large, hardware="ascend-910b3")
    graph = streamplan.load_graph(graph, estimate_modes=True)
    op = next(op for op in graph.ops if "up/linear" in op.name)
    demand = min((mode.demand for mode in op.modes), key=lambda one: one["aic"])
    assert demand.get("hbm", 0) < op.demand["hbm"]
    with_limit = replace(scattered(graph, 0), core_limits={op.name: demand})
    built = convert("experts", with_limit, graph)
    [product] = [name for name in built.running if built.op_of(name) == op.name]
    limit = tuple(map(built.nodes[product].attributes.get, ("_op_aicore_num", "_op_vectorcore_num")))
    assert limit == (str(demand["aic"]), "40")


@pytest.mark.parametrize("hook", ["post_grad_custom_pre_pass", "post_grad_custom_post_pass"])
def test_the_users_own_pass_still_runs(convert, hook):
    plan = scattered(case("towers").graph, 0)
    built = convert("towers", plan, settings={hook: vendor_torchair.swap_tanh_for_sigmoid})
    assert len(built.of_type("Sigmoid")) == 3 and built.keeps(plan)


@pytest.mark.parametrize(
    "setting", ["enable_view_optimize", "remove_noop_ops", "pattern_fusion_pass", "keep_inference_input_mutations"]
)
def test_the_plan_holds_with_one_of_torchairs_own_passes_off(convert, setting):
    plan = scattered(case("mutating").graph, 0)
    built = convert("mutating", plan, settings={f"experimental_config.{setting}": False})
    assert_streams(built, plan)
    assert built.keeps(plan)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"mode": "reduce-overhead"}, "--to torch"),
        ({"ge_config.enable_single_stream": True}, "enable_single_stream"),
        ({"debug.data_dump.type": "npy"}, "without the plan"),
    ],
)
def test_what_would_not_follow_the_plan_is_refused(convert, settings, message):
    with pytest.raises(ValueError, match=message):
        convert("towers", scattered(case("towers").graph, 0), settings=settings)


def test_a_node_that_torchair_has_made_read_from_a_later_op_joins_that_op():
    """As when it moves a weight's `Transpose` behind the `Bitcast` of a quantised product."""

    def node(name, op, *inputs):
        attributes = {} if op is None else {"_streamplan_op": SimpleNamespace(s=b"%d" % op)}
        return SimpleNamespace(name=name, type=name, input=[*inputs], attr=defaultdict(SimpleNamespace, attributes))

    moved, cast = node("Transpose", 0, "Bitcast:0"), node("Bitcast", 1, "Data:0")
    nodes = [node("Data", None), moved, cast, node("Product", 1, "Transpose:0"), node("NetOutput", None, "Product:0")]
    apply_order(SimpleNamespace(op=nodes), [{"stream": 0, "waits": []}, {"stream": 1, "waits": [0]}])
    assert (moved.attr["_user_stream_label"].s, cast.input) == (b"streamplan_1", ["Data:0"])


def test_torchairs_own_dump_shows_the_plan(convert, tmp_path):
    settings = {"debug.graph_dump.type": "txt", "debug.graph_dump.path": str(tmp_path)}
    built = convert("towers", scattered(case("towers").graph, 0), settings=settings)
    [dump] = tmp_path.rglob("dynamo_optimized_graph_*")
    assert dump.read_text().count(':-1"') == len(built.control) > 0


def test_a_graph_that_has_lost_its_origins_is_refused():
    own = case("towers")
    planned = generated(torchair_scopes, own.graph, scattered(own.graph, 0))
    with pytest.raises(planned.PlanError, match="cannot be traced to the planned ops"):
        planned._owners(own.exported.graph, len(own.graph.ops))


def test_an_export_has_and_counts_the_events_that_ge_adds_to_a_plan_for_another_target(tmp_path):
    graph = case("experts").graph
    plan = scattered(graph, 0, streams=8)
    verdict = streamplan.export(graph, plan, "torchair", tmp_path / "planned.py").verdict
    exec((tmp_path / "planned.py").read_text(), planned := {})
    assert verdict.events == sum(len(op["waits"]) for op in planned["PLAN"]["ops"]) > len(plan.events)


def test_the_manuals_journey_ends_in_a_ge_graph_that_follows_its_plan(child, cli):
    page = DOCS / "guide/torchair.md"
    known, built = variables(page), None
    given = dict(known)
    for kind, step in steps(page):
        if kind == "sh":
            assert cli(*step, *["--work-limit", 50] * (step[0] == "solve")).exit_code == 0
        elif "import torchair" in step:
            nodes = child.submit(vendor_torchair.run_in_child, step, Path.cwd(), given).result()
            exec(Path("planned.py").read_text(), planned := {})
            built = GeGraph(nodes, [op["name"] for op in planned["PLAN"]["ops"]])
        elif "torch_npu" not in step:
            exec(step, known)
    plan = streamplan.load_plan("plan.json")
    assert len(plan.streams) > 1 and built.keeps(plan)
    assert_streams(built, plan)
