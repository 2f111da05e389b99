"""Linear orders of the blocks, and the places where a long one may be cut."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from streamplan.heuristics.kernels.arrays import Ints
from streamplan.heuristics.mapping.contiguous.blocks import Blocks, ints, pairs, starts


def neighbours(edges: Ints, count: int) -> list[list[int]]:
    """Sorted pairs as a list for each node."""
    others = edges[1].tolist()
    return [others[first:end] for first, end in pairwise(starts(edges[0], count).tolist())]


def adjacency(blocks: Blocks) -> tuple[list[list[int]], list[list[int]]]:
    """The predecessors and the successors of each block."""
    return neighbours(pairs(*blocks.order[::-1]), blocks.size), neighbours(blocks.order, blocks.size)


def ranks(order: Sequence[int]) -> Ints:
    return ints(np.argsort(order))


def other_orders(blocks: Blocks, seed: int) -> Iterator[Blocks]:
    """Yield the blocks renumbered in ever new depth-first orders, from either end. These keep branches whole."""
    rng = random.Random(seed)
    before, after = adjacency(blocks)
    while True:
        for needs, frees, direction in ((after, before, -1), (before, after, 1)):
            pending, order = [len(row) for row in needs], []
            free = [block for block, count in enumerate(pending) if not count]
            rng.shuffle(free)
            while free:
                order.append(block := free.pop())
                for other in frees[block]:
                    pending[other] -= 1
                ready = [other for other in frees[block] if not pending[other]]
                rng.shuffle(ready)
                free += ready
            yield blocks.merged(ranks(order[::direction]))


def chain(blocks: Blocks, cuts: Ints) -> Blocks:
    """The runs of blocks between cuts, one after the other. A cut is the number of the block that it comes before."""
    begins = np.zeros(blocks.size + 1, np.int64)
    begins[cuts] = 1
    begins[0] = 0
    runs = blocks.merged(np.cumsum(begins[:-1]))
    return replace(runs, order=ints([np.arange(runs.size - 1), np.arange(1, runs.size)]))


def crossing(blocks: Blocks, net_ns: Ints) -> Ints:
    """[cut]: the price of the nets that span it."""
    first, last = blocks.source.copy(), blocks.source.copy()
    np.minimum.at(first, blocks.targets[0], blocks.targets[1])
    np.maximum.at(last, blocks.targets[0], blocks.targets[1])
    change = np.zeros(blocks.size + 1, np.int64)
    np.add.at(change, first + 1, net_ns)
    np.subtract.at(change, last + 1, net_ns)
    return np.cumsum(change)


def cheapest_cuts(price_ns: Ints, first: int, end: int, count: int) -> list[int]:
    """The cheapest cut in each of `count` equal parts of a range."""
    first, end = max(first, 0), min(end, len(price_ns))
    if end - first <= count:
        return list(range(first, end))
    edges = [first + (end - first) * part // count for part in range(count + 1)]
    return [low + int(price_ns[low:high].argmin()) for low, high in pairwise(edges)]


def filling_cuts(blocks: Blocks, sequence: Sequence[int], room_bytes: Ints) -> list[int]:
    """Cut the order where each device in turn is full. If any split of it fits the devices, this one does."""
    cuts, first = [], 0
    for device in sequence:
        size_bytes = blocks.own_bytes[first:].copy()
        users, weights = blocks.tied[:, blocks.tied[0] >= first]
        weights, earliest = np.unique(weights, return_index=True)
        np.add.at(size_bytes, users[earliest] - first, blocks.tied_bytes[weights])
        refused = (np.cumsum(size_bytes) > room_bytes[device]) | (blocks.duration_ns[device, first:] < 0)
        first += int(np.append(refused, True).argmax())
        cuts.append(first)
    return cuts
