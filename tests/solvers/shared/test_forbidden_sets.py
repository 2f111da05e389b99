import random
from itertools import combinations

from streamplan.solvers.shared.forbidden_sets import heaviest_antichain
from streamplan.solvers.shared.order import PartialOrder


def test_the_heaviest_antichain_equals_brute_force():
    for seed in range(40):
        rng, ops = random.Random(seed), range(7)
        arcs, weight = [pair for pair in combinations(ops, 2) if rng.random() < 0.3], rng.choices(range(5), k=7)
        order = PartialOrder(7, arcs)
        subsets = (subset for count in range(8) for subset in combinations(ops, count))
        antichains = [subset for subset in subsets if all(order.is_unordered(*two) for two in combinations(subset, 2))]
        found = tuple(heaviest_antichain(arcs, weight))
        assert found in antichains
        assert sum(weight[op] for op in found) == max(sum(weight[op] for op in subset) for subset in antichains)
