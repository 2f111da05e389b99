"""Path covers and the transitive reduction, against brute force and networkx."""

import random
from itertools import pairwise, product

import networkx as nx
import pytest

from streamplan.heuristics.structure.dag import without_implied_edges
from streamplan.heuristics.structure.path_cover import path_cover
from streamplan.models.topology import invert


def random_before(seed, size):
    rng = random.Random(seed)
    density = rng.uniform(1, 6) / size
    return [[a for a in range(b) if rng.random() < density] for b in range(size)]


def is_cover(paths, after):
    follows_edges = all(b in after[a] for path in paths for a, b in pairwise(path))
    return follows_edges and sorted(node for path in paths for node in path) == list(range(len(after)))


@pytest.mark.parametrize("seed", range(30))
def test_no_cover_of_a_small_graph_has_fewer_paths(seed):
    after = invert(random_before(seed, 7))
    links = ([node for node in choice if node is not None] for choice in product(*([None, *row] for row in after)))
    paths = path_cover(after)
    assert is_cover(paths, after)
    assert len(paths) == 7 - max(len(taken) for taken in links if len(set(taken)) == len(taken))


@pytest.mark.parametrize("seed", range(15))
def test_cover_and_reduction_agree_with_networkx(seed):
    before = random_before(seed, 150)
    after, edges = invert(before), [(a, b) for b, row in enumerate(before) for a in row]
    matching = nx.bipartite.maximum_matching(nx.Graph((a, -b) for a, b in edges), {a for a, _ in edges})
    paths = path_cover(after, range(150)[::-1])
    assert is_cover(paths, after)
    assert len(paths) == 150 - len(matching) // 2
    reduced = {(a, b) for b, row in enumerate(without_implied_edges(before, after)) for a in row}
    assert reduced == set(nx.transitive_reduction(nx.DiGraph(edges)).edges)


def test_an_augmenting_path_may_be_longer_than_the_stack():
    size = 5000
    after = [[size + at, size + at + 1] for at in range(size - 1)] + [[size]] + [[] for _ in range(size)]
    assert len(path_cover(after)) == size
