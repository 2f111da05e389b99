"""The events that given streams need, against networkx."""

import random
from itertools import pairwise

import networkx as nx

from streamplan.heuristics.structure.events import reduced_events


def test_the_events_are_the_crossing_edges_of_the_transitive_reduction():
    for seed in range(300):
        rng = random.Random(seed)
        size = rng.randint(2, 14)
        before = [[other for other in range(op) if rng.random() < 0.3] for op in range(size)]
        stream = [rng.randrange(4) for _ in range(size)]
        order = nx.DiGraph((other, op) for op in range(size) for other in before[op])
        for lane in range(4):
            order.add_edges_from(pairwise(op for op in range(size) if stream[op] == lane))
        crossing = [(a, b) for a, b in nx.transitive_reduction(order).edges if stream[a] != stream[b]]
        assert sorted(reduced_events(before, range(size), stream)) == sorted(crossing), seed
