"""Lists the hand-overs of buffer slots between pipes, and allocates their flag ids.

A flag is one bit, for one ordered pair of pipes, and to set it twice without a wait between is undefined. Each slot has
its own id for each hand-over. A slot is at one place in its ring, so its id cannot be set again before it was taken.
Flags between a cube core and its vector cores are counters, so there one id serves all slots.
"""

from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from streamplan.pipelines.kernel.core import CROSS_CORE_IDS
from streamplan.pipelines.kernel.model import Depths, TiledKernel

CROSS_CORE = "cross-core"


class Handover(NamedTuple):
    source: int
    target: int
    slots: int
    is_return: bool
    """It frees the slot, for the step or tile that is `slots` later."""
    per_tile: bool

    @property
    def distance(self) -> int:
        return self.slots * self.is_return


class Flag(NamedTuple):
    handover: Handover
    pair: str
    """What its ids are counted for."""
    first_id: int
    ids: int


def handovers(kernel: TiledKernel, depths: Depths) -> dict[Handover, list[int]]:
    """Map each hand-over to its buffers. Buffers that move together share one."""
    found: dict[Handover, list[int]] = {}
    for at, (ring, depth) in enumerate(zip(kernel.rings, depths, strict=True)):
        for source, target in pairwise((*ring.users, ring.users[0])):
            if source != target:
                found.setdefault(Handover(source, target, depth, target < source, ring.per_tile), []).append(at)
    return found


def flags(kernel: TiledKernel, depths: Depths) -> list[Flag]:
    found, used = [], Counter[str]()
    for handover in handovers(kernel, depths):
        source, target = kernel.tasks[handover.source].pipe, kernel.tasks[handover.target].pipe
        if source != target:
            crosses = kernel.core.pipes[source].on_vector_core != kernel.core.pipes[target].on_vector_core
            pair, ids = (CROSS_CORE, 1) if crosses else (f"{source}->{target}", handover.slots)
            found.append(Flag(handover, pair, used[pair], ids))
            used[pair] += ids
    return found


def ids_used(kernel: TiledKernel, depths: Depths) -> dict[str, int]:
    return {flag.pair: flag.first_id + flag.ids for flag in flags(kernel, depths)}


def id_limit(kernel: TiledKernel, pair: str) -> int:
    return CROSS_CORE_IDS if pair == CROSS_CORE else kernel.core.flag_ids
