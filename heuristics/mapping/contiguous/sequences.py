"""The orders in which the devices may take their stages."""

from collections.abc import Iterator, Sequence
from itertools import combinations, islice

import numpy as np

from streamplan.heuristics.mapping.contiguous.blocks import Blocks
from streamplan.heuristics.mapping.contiguous.costs import SplitCosts

Devices = tuple[int, ...]
MAX_SEQUENCES = 120


def all_sequences(classes: Sequence[Sequence[int]]) -> list[Devices] | None:
    """List every order of the devices, but for swaps within a symmetry class; None if there are too many."""
    found: list[Devices] = [()]
    for _ in range(sum(map(len, classes))):
        found = [
            (*start, device)
            for start in found
            for kind in classes
            for device in islice((device for device in kind if device not in start), 1)
        ]
        if len(found) > MAX_SEQUENCES:
            return None
    return sorted(found)


def likely_sequences(blocks: Blocks, prices: SplitCosts) -> list[Devices]:
    """List promising orders of the devices, each also reversed.

    They are: with pinned devices where their blocks lie; as numbered; and along the quickest links.
    """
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
    return list(
        dict.fromkeys(
            _canonical(order[::direction], prices.problem.symmetry_classes) for direction in (1, -1) for order in orders
        )
    )


def nearby_sequences(sequence: Devices, classes: Sequence[Sequence[int]]) -> Iterator[Devices]:
    """Yield the order with two devices swapped, or with the first of them moved behind the second."""
    for first, second in combinations(range(len(sequence)), 2):
        head, between, tail = sequence[:first], sequence[first + 1 : second], sequence[second + 1 :]
        yield _canonical((*head, sequence[second], *between, sequence[first], *tail), classes)
        yield _canonical((*head, *between, sequence[second], sequence[first], *tail), classes)


def _canonical(sequence: Sequence[int], classes: Sequence[Sequence[int]]) -> Devices:
    """The same order with interchangeable devices rising."""
    supply = {device: remaining for kind in classes for remaining in [iter(kind)] for device in kind}
    return tuple(next(supply[device]) for device in sequence)
