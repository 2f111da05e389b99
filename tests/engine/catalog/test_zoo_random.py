import random

import pytest

from streamplan import load_graph, zoo_names
from streamplan.catalog.zoo import zoo_graph

FAMILIES = [name for name in zoo_names() if name.startswith("random-")]


@pytest.mark.parametrize("name", FAMILIES)
def test_there_are_exactly_as_many_ops_as_asked_for_and_few_edges_for_each(name):
    draw = random.Random(0)
    for ops in [*range(1, 40), 5000]:
        graph = zoo_graph(name, {"ops": ops, "seed": ops, "width": draw.choice([1, 2, 5, 50, 10**6])})
        assert len(graph.ops) == ops
        assert len(graph.edges) <= 4 * ops


@pytest.mark.parametrize("name", FAMILIES)
def test_the_seed_decides_the_graph(name):
    first, again, other = (load_graph(f"zoo:{name}", dims={"seed": seed}).digest for seed in (3, 3, 4))
    assert first == again != other


@pytest.mark.parametrize("name", FAMILIES)
def test_demands_vary_in_pool_and_size(name):
    demands = {item for op in load_graph(f"zoo:{name}").ops for item in op.demand.items()}
    for pool in ("aic", "aiv"):
        sizes = {size for used, size in demands if used == pool}
        assert len(sizes) >= 3 and min(sizes) <= max(sizes) / 2


@pytest.mark.parametrize("name", ["random-series-parallel", "random-deep", "random-wide"])
@pytest.mark.parametrize("seed", range(5))
def test_series_and_parallel_reductions_leave_one_edge(name, seed):
    graph = zoo_graph(name, {"ops": 80, "seed": seed})
    edges = {(edge.source, edge.target) for edge in graph.edges}
    assert len(edges) >= 80
    for _ in graph.ops:
        for node in {target for _, target in edges}:
            into, out = [e for e in edges if e[1] == node], [e for e in edges if e[0] == node]
            if len(into) == len(out) == 1:
                edges = edges - {*into, *out} | {(into[0][0], out[0][1])}
    assert edges == {(graph.ops[0].name, graph.ops[-1].name)}
