"""Runs the DP from cheap to exact, so that each result prunes the next run."""

from itertools import islice

import numpy as np

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.kernels.arrays import NEVER, Ints
from streamplan.heuristics.mapping.contiguous import orders
from streamplan.heuristics.mapping.contiguous.blocks import Blocks, ints
from streamplan.heuristics.mapping.contiguous.costs import SplitCosts
from streamplan.heuristics.mapping.contiguous.kernels.tables import STAGED, Lattice
from streamplan.heuristics.mapping.contiguous.program import SplitProgram, lattice_of
from streamplan.heuristics.mapping.contiguous.sequences import (
    Devices,
    all_sequences,
    likely_sequences,
    nearby_sequences,
)

_MAX_SETS = 400_000
_MAX_ORDERS = 48
_FIRST_RUNS = 256
_CHAIN_STEPS = 20_000_000


class ContiguousSplitter:
    """Runs the DP on orders and on lattices, and keeps the mapping with the best exact score."""

    def __init__(self, prices: SplitCosts, budget: Budget) -> None:
        self.prices, self.budget, self.classes = prices, budget, prices.problem.symmetry_classes
        self.device: list[int] | None = None
        self.score_ns = NEVER
        self._limit_ns = {False: NEVER, True: NEVER}
        self._sequence: Devices | None = None

    @property
    def done(self) -> bool:
        return self.budget.exhausted or self.score_ns <= self.budget.target_ns

    def split_in_order(self, blocks: Blocks, serial: bool) -> None:
        """Split the blocks in the order of their numbers: coarsely, then ever more finely around the best cuts."""
        prices, stages = self.prices, len(self.prices.link)
        likely = likely_sequences(blocks, prices)
        price_ns = orders.crossing(blocks, prices.price_ns[-1, prices.size[blocks.payload]])
        ends = blocks.size + blocks.targets.shape[1] + len(blocks.source)
        runs = max(8 * stages, min(_FIRST_RUNS, _CHAIN_STEPS // (stages * ends)))
        cuts = orders.cheapest_cuts(price_ns, 0, blocks.size, runs)
        if blocks.size > runs:
            cuts += [cut for sequence in likely for cut in orders.filling_cuts(blocks, sequence, prices.room_bytes)]
        program = self._chain(blocks, cuts, serial)
        found = None
        for sequence in dict.fromkeys([self._sequence or likely[0], *likely]):
            # A long order is refined even if its coarse split is no better than the best so far.
            slack = 1.2 if blocks.size > runs and found is None else 1
            found = self._run(program, sequence, slack=slack, finish=self.device is None) or found
        found = self._other_sequences(program, set(likely)) or found
        reach = 4 * blocks.size // runs if blocks.size > runs else 0
        while found and reach and not self.done:
            sequence, of_op = found
            device = np.zeros(blocks.size, np.int64)
            device[blocks.of_op] = of_op
            cuts, each = (np.flatnonzero(np.diff(device)) + 1).tolist(), max(16, runs // stages)
            near = [cut for at in cuts for cut in orders.cheapest_cuts(price_ns, at - reach, at + reach + 1, each)]
            found = self._run(self._chain(blocks, cuts + near, serial), sequence, slack=1.2) or found
            reach = reach // 3 if 2 * reach >= each else 0

    def split_anywhere(self, blocks: Blocks, serial: bool) -> None:
        """Split at any downward-closed sets; or along more orders, where those are too many."""
        sets = self._lattice(blocks)
        if sets is None or len(sets.member) > 4 * blocks.size + 1000:
            for other in islice(orders.other_orders(blocks, self.budget.seed), 4 if sets else _MAX_ORDERS):
                if self.done:
                    return
                self.split_in_order(other, serial)
        if sets is None:
            return
        program = SplitProgram(blocks, sets, self.prices, serial)
        first = self._sequence or likely_sequences(blocks, self.prices)[0]
        self._run(program, first)
        self._other_sequences(program, {first})
        if not self.prices.separable(serial) and (width := min(64, 20_000 // len(sets.member))) > 1:
            # A staged send is priced before its receiver is known, so the DP may overrate the best split.
            slack = 2 if STAGED in self.prices.kind and not serial else 1
            for sequence in all_sequences(self.classes) or [self._sequence or first]:
                self._run(program, sequence, width, slack)

    def _lattice(self, blocks: Blocks) -> Lattice | None:
        most = min(
            _MAX_SETS, 8_000_000 // len(self.prices.link), int(self.budget.left * 500), 1 << min(blocks.size, 30)
        )
        sets = lattice_of(blocks, most)
        self.budget.spend((len(sets.member) if sets else most) / 2000)
        return sets

    def _chain(self, blocks: Blocks, cuts: list[int], serial: bool) -> SplitProgram:
        runs = orders.chain(blocks, ints(cuts))
        sets = lattice_of(runs, runs.size + 1)
        assert sets is not None  # a chain has one set more than it has blocks
        self.budget.spend(0.5 + len(blocks.of_op) / 2000)
        return SplitProgram(runs, sets, self.prices, serial)

    def _other_sequences(self, program: SplitProgram, tried: set[Devices]) -> tuple[Devices, Ints] | None:
        """Try all orders of the devices if they are few; else those near the best, while that helps."""
        every, found = all_sequences(self.classes), None
        while not self.done:
            near = every or nearby_sequences(self._sequence or min(tried), self.classes)
            if not (fresh := [sequence for sequence in dict.fromkeys(near) if sequence not in tried]):
                break
            for sequence in fresh:
                tried.add(sequence)
                found = self._run(program, sequence) or found
        return found

    def _run(
        self, program: SplitProgram, sequence: Devices, width: int = 1, slack: float = 1, finish: bool = False
    ) -> tuple[Devices, Ints] | None:
        """The DP's best split, if it comes below the limit times the slack."""
        if self.done and not finish:
            return None
        serial, problem = program.serial, self.prices.problem
        limit_ns = self._limit_ns[serial] if slack == 1 else min(NEVER, int(self._limit_ns[serial] * slack) + 1)
        splits = program.splits(sequence, limit_ns, self.budget, width, finish)
        for value_ns, of_op in splits:
            score_ns = self.prices.score_ns(device := of_op.tolist())
            self.budget.spend((problem.size + len(problem.payloads)) / 2000)
            reached_ns = score_ns if problem.request.objective == "throughput" else value_ns
            self._limit_ns[serial] = min(self._limit_ns[serial], reached_ns)
            if score_ns < self.score_ns:
                self.score_ns, self.device, self._sequence = score_ns, device, sequence
        return (sequence, splits[0][1]) if splits else None
