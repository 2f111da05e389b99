"""The orders in which the devices may take their stages."""

from collections.abc import Iterator, Sequence
from itertools import combinations, islice

import numpy as np

from streamplan.heuristics.mapping.contiguous.blocks import Blocks
from streamplan.heuristics.mapping.contiguous.prices import Prices

Devices = tuple[int, ...]
_MOST = 120


def all_sequences(twins: Sequence[Sequence[int]]) -> list[Devices] | None:
    """Every order but for swaps of twins, or None if there are too many."""
    found: list[Devices] = [()]
    for _ in range(sum(map(len, twins))):
        found = [
            (*start, device)
            for start in found
            for kind in twins
            for device in islice((device for device in kind if device not in start), 1)
        ]
        if len(found) > _MOST:
            return None
    return sorted(found)


def likely_sequences(blocks: Blocks, prices: Prices) -> list[Devices]:
    """As numbered; with pinned devices where their blocks lie; and along the quickest links. Each both ways."""
    devices = list(prices.problem.devices)
    allowed = blocks.duration_ns >= 0
    pinned = allowed & (allowed.sum(axis=0) == 1)
    place = [
        np.flatnonzero(row).mean() / blocks.size if row.any() else (device + 0.5) / len(devices)
        for device, row in enumerate(pinned)
    ]
    link_ns = prices.price_ns.sum(axis=1, dtype=float)
    link_ns[0] = np.inf
    walk = [int((prices.link > 0).sum(axis=0).argmin())]
    while rest := [device for device in devices if device not in walk]:
        walk.append(rest[int(link_ns[prices.link[walk[-1], rest]].argmin())])
    orders = (sorted(devices, key=place.__getitem__), devices, walk)
    return list(dict.fromkeys(_plain(order[::mode], prices.problem.twins) for mode in (1, -1) for order in orders))


def nearby_sequences(sequence: Devices, twins: Sequence[Sequence[int]]) -> Iterator[Devices]:
    """With two devices swapped, or the first of them moved behind the second."""
    for first, second in combinations(range(len(sequence)), 2):
        head, between, tail = sequence[:first], sequence[first + 1 : second], sequence[second + 1 :]
        yield _plain((*head, sequence[second], *between, sequence[first], *tail), twins)
        yield _plain((*head, *between, sequence[second], sequence[first], *tail), twins)


def _plain(sequence: Sequence[int], twins: Sequence[Sequence[int]]) -> Devices:
    """The same order with twins rising."""
    supply = {device: remaining for kind in twins for remaining in [iter(kind)] for device in kind}
    return tuple(next(supply[device]) for device in sequence)
