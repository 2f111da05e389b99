"""The manual split, the load balancer, and the finder of layers."""

from itertools import pairwise

import pytest

from streamplan.heuristics.baselines import even_layers, least_loaded
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.mapping.layers import layer_names
from streamplan.heuristics.mapping.problem import MappingProblem
from streamplan.models.checker import check_plan
from streamplan.models.graph import Edge, Graph
from streamplan.models.hardware import Device, Hardware, Link
from streamplan.models.op import Op
from streamplan.models.request import Request


def devices_of(mapper, ops, count, link=Link(1), **fields):  # noqa: B008
    graph = Graph(tuple(ops), tuple(Edge(a.name, b.name, 1) for a, b in pairwise(ops)))
    problem = MappingProblem.of(graph, Hardware(link=link, **fields), Request(), range(count))
    mapping = mapper.map_devices(problem, None, Budget(work=0)).mapping
    assert mapping is None or check_plan(graph, problem.hardware, mapping.to_plan(problem))
    return mapping and list(mapping.device)


@pytest.mark.parametrize(
    ("name", "layer"),
    [
        ("layers.3/attn/qk", "layers.3"),
        ("/encoder/layer.3/attention/Add_1", "/encoder/layer.3"),
        ("model.layers.3.mlp.experts.7.up", "model.layers.3"),
        ("bert/encoder/layer_11/add", "bert/encoder/layer_11"),
        ("layer1.0.conv1", "layer1.0"),
        ("/layer1/layer1.0/conv1/Conv", "/layer1/layer1.0"),
        ("add.3", None),
        ("/MatMul_3", None),
        ("lm_head", None),
    ],
)
def test_a_layer_is_the_outermost_numbered_scope(name, layer):
    assert layer_names([name]) == [layer]


@pytest.mark.parametrize("grouped", [False, True])
def test_even_layers_counts_neither_the_embedding_nor_the_head(grouped):
    names = ["embed/gather", *(f"layers.{at}/{part}" for at in range(4) for part in ("attn", "mlp")), "head/out"]
    ops = [Op(name, 5, group=name.split("/")[0] if grouped else None) for name in names]
    assert devices_of(even_layers, ops, 4) == [0, 0, 0, 1, 1, 2, 2, 3, 3, 3]


def test_even_layers_falls_back_on_groups_and_then_on_op_counts():
    assert devices_of(even_layers, [Op(f"op{at}", 5, group=key) for at, key in enumerate("aaab")], 2) == [0, 0, 0, 1]
    assert devices_of(even_layers, [Op(f"op{at}", 5) for at in range(5)], 3) == [0, 0, 1, 1, 2]


def test_even_layers_moves_the_spare_layer_to_fit_and_else_gives_up():
    ops = [Op(f"op{at}", 5, weight_bytes=size) for at, size in enumerate([2, 1, 1])]
    assert devices_of(even_layers, ops, 2, memory_bytes=2) == [0, 1, 1]
    assert devices_of(even_layers, ops, 2, memory_bytes=1) is None


def test_least_loaded_takes_the_largest_first():
    assert devices_of(least_loaded, [Op(f"op{at}", ns) for at, ns in enumerate([3, 9, 4, 5])], 2) == [0, 0, 1, 1]


def test_least_loaded_keeps_pins_memory_and_links():
    assert devices_of(least_loaded, [Op("a", 9), Op("b", 1, device=0)], 2) == [1, 0]
    tied = [Op(name, 5, weights={"w": 4}) for name in "ab"]
    assert devices_of(least_loaded, tied, 2, memory_bytes=4, devices={0: Device(memory_bytes=3)}) == [1, 1]
    assert devices_of(least_loaded, tied, 2, memory_bytes=3) is None
    assert devices_of(least_loaded, tied, 2, link=None) == [0, 0]
