"""The dynamic program over one set of blocks: the best split of each downward-closed set over the first devices."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.kernels.arrays import NEVER, Ints, zeros
from streamplan.heuristics.mapping.contiguous.blocks import Blocks, ints, pairs, starts
from streamplan.heuristics.mapping.contiguous.costs import SplitCosts
from streamplan.heuristics.mapping.contiguous.kernels.sets import list_sets
from streamplan.heuristics.mapping.contiguous.kernels.stages import STACK_COLUMNS, extend
from streamplan.heuristics.mapping.contiguous.kernels.tables import Costs, Labels, Lattice

_STEPS_PER_WORK = 100_000
_MAX_WORDS = 4_000_000


def lattice_of(blocks: Blocks, most: int) -> Lattice | None:
    """The blocks' downward-closed sets, or None if there are more than `most` or they need too much memory."""
    words = blocks.size // 64 + 1
    if (most := min(most, _MAX_WORDS // words)) <= blocks.size:
        return None
    rows, arcs = most + 1, 12 * most + blocks.size
    sets = Lattice(zeros(rows, words), zeros(rows + 1), zeros(arcs), zeros(arcs), *zeros(4, rows))
    before, after = pairs(*blocks.order[::-1]), blocks.order
    weights = ints([blocks.quickest_ns, blocks.own_bytes, np.random.default_rng(0).integers(NEVER, size=blocks.size)])
    edges = starts(before[0], blocks.size), before[1], starts(after[0], blocks.size), ints(after[1])
    if not (count := list_sets(sets, *edges, weights, zeros(rows), zeros(2 * rows + 1))):
        return None
    return sets._replace(member=sets.member[:count], done_ns=sets.done_ns[:count], done_bytes=sets.done_bytes[:count])


@dataclass(frozen=True, eq=False)
class SplitProgram:
    """The DP. With `serial` it minimises the sum of all durations and transfers; without, the largest load."""

    blocks: Blocks
    sets: Lattice
    prices: SplitCosts
    serial: bool

    def splits(
        self, sequence: Sequence[int], limit_ns: int, budget: Budget, width: int = 1, finish: bool = False
    ) -> list[tuple[int, Ints]]:
        """Up to `width` of (value below the limit, device of each op), with the devices in this sequence.

        There are none if the budget runs out, unless it is to `finish` regardless.
        """
        blocks, stages, labels = self.blocks, len(sequence), len(self.sets.member) * width
        costs = self._costs(list(sequence))
        cutoff = self._cutoff(costs, limit_ns)
        search = Labels(
            value_ns=np.full((stages + 1, labels), NEVER),
            previous=ints(np.tile(np.arange(labels), (stages + 1, 1))),
            path=zeros(stages),
            readers=zeros(len(blocks.source)),
            users=zeros(len(blocks.tied_bytes)),
            inside=zeros(blocks.size),
            link_ns=zeros(2, stages),
            seen=zeros(stages),
            stack=zeros(blocks.size + 1, STACK_COLUMNS),
        )
        search.value_ns[0, 0] = 0
        budget.spend(0.3 + stages * labels / _STEPS_PER_WORK)
        for stage in range(stages):
            search.value_ns[stage + 1], label = search.value_ns[stage], 0  # the device may stay unused
            while label < labels:
                if budget.exhausted and not finish:
                    return []
                label, steps = extend(self.sets, costs, search, cutoff, stage, label, limit_ns, self.serial)
                budget.spend(steps / _STEPS_PER_WORK)
        found = [label for label in range(labels - width, labels) if search.value_ns[stages, label] < limit_ns]
        return [(int(search.value_ns[stages, label]), self._devices(search, sequence, label, width)) for label in found]

    def _costs(self, sequence: list[int]) -> Costs:
        blocks, prices = self.blocks, self.prices
        reads = pairs(*blocks.targets[::-1])
        return Costs(
            duration_ns=ints(blocks.duration_ns[sequence]),
            own_bytes=blocks.own_bytes,
            room_bytes=prices.room_bytes[sequence],
            tied_at=starts(blocks.tied[0], blocks.size),
            tied=blocks.tied[1],
            tied_bytes=blocks.tied_bytes,
            sent_at=starts(blocks.source, blocks.size),
            read_at=starts(reads[0], blocks.size),
            read=reads[1],
            source=blocks.source,
            target_at=starts(blocks.targets[0], len(blocks.source)),
            target=blocks.targets[1],
            size=prices.size[blocks.payload],
            price_ns=prices.price_ns,
            link=ints(prices.link[np.ix_(sequence, sequence)]),
            kind=prices.kind,
        )

    def _cutoff(self, costs: Costs, limit_ns: int) -> Ints:
        """[stages used, set]: the value that a label must be below. 0 if the later devices cannot take the rest."""
        left_ns, left_bytes = (done[-1] - done for done in (self.sets.done_ns, self.sets.done_bytes))
        pace = np.where(costs.duration_ns > 0, self.blocks.quickest_ns / np.maximum(costs.duration_ns, 1), 0).max(1)
        cutoff = zeros(len(pace) + 1, len(left_ns))
        for stage in range(len(pace) + 1):
            possible = left_bytes <= min(NEVER, sum(costs.room_bytes[stage:].tolist()))
            if not self.serial:
                possible &= left_ns <= limit_ns * pace[stage:].sum() * (1 + 1e-9)
            cutoff[stage] = np.where(possible, limit_ns - left_ns * self.serial, 0)
        return cutoff

    def _devices(self, search: Labels, sequence: Sequence[int], label: int, width: int) -> Ints:
        device, block = zeros(self.blocks.size), np.arange(self.blocks.size)
        for stage in range(len(sequence), 0, -1):
            device[self.sets.member[label // width, block >> 6] >> (block & 63) & 1 == 1] = sequence[stage - 1]
            label = search.previous[stage, label]
        return device[self.blocks.of_op]
