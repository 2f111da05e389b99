"""Plans for a target that places whole layers or modules: one stream on each device, in the model's order."""

from collections.abc import Iterator, Sequence
from itertools import islice

from streamplan.driver.execution.runner import Search
from streamplan.driver.methods import AUTO, EVEN_LAYERS, MAPPERS
from streamplan.driver.scoreboard import Cell, Scoreboard
from streamplan.driver.strategy.devices.sites import Site, Sites
from streamplan.driver.strategy.devices.tensor_groups import TensorGroups
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.mapping.mapping import Mapping
from streamplan.heuristics.mapping.problem import MappingProblem
from streamplan.heuristics.mapping.stages.chain import Chain, Split
from streamplan.heuristics.mapping.stages.units import stage_change, units_of
from streamplan.models.targets import Stages

MAX_SEQUENCES = 120
MAX_REFITS = 12
"""How often a split is made again with room held back for the activations that overflowed."""


def plan_stages(board: Scoreboard, budget: Budget, stages: Stages) -> None:
    """Plan each count of devices, whatever the budget. The scoreboard's graph has the target's units as its groups."""
    _StageSearch(board, stages).run(budget)


class _StageSearch(Search):
    def __init__(self, board: Scoreboard, stages: Stages) -> None:
        super().__init__(board)
        self.stages, self.sites = stages, Sites(board)
        self.whole = self.sites.whole
        self.chain, self.units = Chain(self.whole), units_of(board.graph, board.request.target or "")
        most = min(board.request.devices[-1], self.chain.size)
        self.sequences = list(islice(_sequences(self.whole, most, stages != "split-points"), MAX_SEQUENCES))
        self.rooms = dict(enumerate(self.whole.memory_bytes))
        self._accepted: set[tuple[int, ...]] = set()

    def run(self, budget: Budget) -> None:
        board, request = self.board, self.board.request
        splits = self._splits(self.rooms, request.devices[-1])
        may_share = self.stages == "layers" and request.method in (AUTO, "dp") and request.devices[-1] > 1
        groups = TensorGroups(board) if may_share else None
        for count in request.devices:
            # These go first: the simple bounds below leave them out, and one that a plan refutes is dropped.
            shared_ns = groups.offer(count) if groups else None
            within = [split for split in splits if len(split.devices) <= count]
            self._claim(count, within, shared_ns)
            if not (sites := self.sites.open(count)) or budget.cancelled:
                continue
            if request.method != EVEN_LAYERS and within:
                self._offer_fitting(min(within, key=_rank), count)
                if not board.is_settled(Cell(count, 1)):  # What the costs leave out, such as a host, may favour more.
                    self._offer_fitting(min(within, key=lambda split: (-len(split.devices), _rank(split))), count)
            if request.method in (AUTO, EVEN_LAYERS) and count > 1:
                self._offer_even(sites, budget)
            if request.min_devices and board.best(Cell(count, 1)):
                board.end_sweep_at(count)
                return

    def _splits(self, rooms: dict[int, int | None], count: int) -> list[Split]:
        prefixes = dict.fromkeys(devices[:count] for devices in self.sequences)
        return [split for devices in prefixes for split in self.chain.splits(devices, rooms)]

    def _claim(self, count: int, splits: Sequence[Split], shared_ns: int | None) -> None:
        """Record what is proved of every plan that the target obeys. `shared_ns` is the least with split layers."""
        board, cell, others = self.board, Cell(count, 1), [] if shared_ns is None else [shared_ns]
        if board.request.objective == "latency" and not others:
            board.claim_bound(cell, self.chain.path_bound_ns())
        if self.stages == "modules" or len(self.sequences) >= MAX_SEQUENCES:
            return
        if not (splits or others):
            whole = "layers" if self.stages == "layers" else "modules"
            reason = f"no split into {count} or fewer stages of whole {whole} fits the devices' memory, links and pins"
            board.claim_impossible(cell, reason)
        elif self.chain.proves:
            board.claim_bound(cell, min([*others, *(split.value_ns for split in splits)]))

    def _offer_fitting(self, split: Split, count: int) -> None:
        """Offer the split. While its activations overflow a device, give that device less and split again."""
        rooms = dict(self.rooms)
        for _ in range(MAX_REFITS):
            if self.board.request.objective == "throughput":
                split = self.chain.balanced(split, rooms)
            place = split.place
            plan = Mapping(range(self.whole.size), [place[unit] for unit in self.whole.unit_of]).to_plan(self.whole)
            if tuple(place) in self._accepted or self.submit(plan, "dp"):
                self._accepted.add(tuple(place))
                return
            over = [use for use in self.board.check(plan).usage if use.excess_bytes]
            for use in over:
                rooms[self.whole.device_ids.index(use.device)] = use.resident_bytes - max(1, use.excess_bytes // 2)
            if not over or not (splits := self._splits(rooms, count)):
                return
            split = min(splits, key=_rank)

    def _offer_even(self, sites: Sequence[Site], budget: Budget) -> None:
        board = self.board
        for site in sites:
            mapping = MAPPERS[EVEN_LAYERS].load()(site.problem, None, budget).mapping
            if mapping is None:
                board.refusals[EVEN_LAYERS] = "equal numbers of layers do not fit the devices"
            elif change := stage_change(board.graph, self.units, self.stages, plan := mapping.to_plan(site.problem)):
                board.refusals[EVEN_LAYERS] = f"{board.request.target} cannot take equal numbers of layers: {change}"
            elif (entry := self.submit(plan, EVEN_LAYERS)) and board.request.method == AUTO:
                board.note_baseline(EVEN_LAYERS, Cell(site.devices, 1), entry.value_ns)


def _rank(split: Split) -> tuple[int, int, float]:
    return split.value_ns, len(split.devices), split.crowding


def _sequences(problem: MappingProblem, most: int, ascending: bool) -> Iterator[tuple[int, ...]]:
    """Yield the orders in which stages can take devices, but for swaps of interchangeable ones and for prefixes."""
    pending: list[tuple[int, ...]] = [()]
    while pending:
        taken = pending.pop()
        lowest = taken[-1] if taken and ascending else -1
        free = ([at for at in kind if at > lowest and at not in taken] for kind in problem.symmetry_classes)
        if len(taken) < most and (nexts := sorted((kind[0] for kind in free if kind), reverse=True)):
            pending += [(*taken, device) for device in nexts]
        else:
            yield taken
