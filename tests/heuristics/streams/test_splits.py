"""List scheduling alone finds the best fixed split of the cores between a block's branches."""

import random
from itertools import pairwise, product

import pytest

import streamplan
from streamplan import Edge, Graph, Hardware, Op, Plan, Stream
from streamplan.costs.modes import with_estimated_modes
from streamplan.models.checker import check_plan


def branches(rng, count, demand, prefix=""):
    chains = [[f"{prefix}{branch}.{at}" for at in range(rng.randint(3, 6))] for branch in range(count)]
    ops = [Op(name, rng.randrange(2000, 9000), demand) for chain in chains for name in chain]
    return chains, ops, [Edge(*pair) for chain in chains for pair in pairwise(chain)]


def greedy_ns(graph, chip, streams):
    return streamplan.solve(graph, chip, method="greedy", streams=streams, work_limit=50, workers=1).result.makespan_ns


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("pools", "count"), [({"aic": 24, "aiv": 48}, 2), ({"aic": 20, "aiv": 40}, 3), ({"aic": 10}, 4), ({"sm": 108}, 2)]
)
def test_greedy_is_as_fast_as_every_fixed_split(pools, count, seed):
    chains, ops, edges = branches(random.Random(seed), count, pools)
    graph, chip = with_estimated_modes(Graph(ops, edges)), Hardware(resources=pools)
    pool, size = next(iter(pools.items()))
    times = []
    for split in product(range(1, size), repeat=count - 1):
        if sum(split) < size:
            caps = zip(chains, (*split, size - sum(split)), strict=True)
            limits = {name: {pool: cap} for chain, cap in caps for name in chain}
            times.append(check_plan(graph, chip, Plan(map(Stream, chains), core_limits=limits)).makespan_ns)
    assert greedy_ns(graph, chip, count) <= min(times) < sum(op.duration_ns for op in ops)


def test_each_block_gets_its_own_split():
    rng, chip = random.Random(0), Hardware(resources={"aic": 24})
    first, second = (branches(rng, count, chip.resources, prefix) for count, prefix in ((2, "a"), (3, "b")))
    joints = [*(Edge(chain[-1], "cut") for chain in first[0]), *(Edge("cut", chain[0]) for chain in second[0])]
    whole = Graph([*first[1], Op("cut", 1000), *second[1]], [*first[2], *joints, *second[2]])
    apart = sum(greedy_ns(with_estimated_modes(Graph(ops, edges)), chip, 3) for _, ops, edges in (first, second))
    assert greedy_ns(with_estimated_modes(whole), chip, 3) == apart + 1000
