"""Calls the device mappers, and hands what they find to the scoreboard."""

import math
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from streamplan.driver.execution.runner import Job, Search
from streamplan.driver.methods import AUTO, MAPPERS, TENSOR_PARALLEL, is_baseline
from streamplan.driver.scoreboard import Cell, Entry
from streamplan.driver.strategy.devices.memory import MappingRepair
from streamplan.driver.strategy.devices.sites import Site, Sites
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.mapping.fusing import fused_variants
from streamplan.heuristics.mapping.mapping import Mapping, MappingProposal
from streamplan.heuristics.mapping.problem import MappingProblem
from streamplan.models.errors import MethodUnavailableError
from streamplan.models.graph import Graph
from streamplan.models.plan import Plan
from streamplan.models.usage import overflow

MAPPING_STEPS, STREAM_STEPS = 2.0, 2.5
"""What a mapper, and the planning of a mapping's streams, take with no budget at all. Each includes its check."""
REMAP_WORK = 50
"""The work that a mapper gets to map again with room for activations."""


class Mapped(NamedTuple):
    """A mapping with one stream on each device. Its value leaves stream labels aside."""

    rank: tuple[int, ...]
    method: str
    site: Site
    mapping: Mapping
    plan: Plan


def mapping_on(found: Mapped, site: Site) -> Mapping | None:
    """The mapping in the site's numbers. None if it is of another graph, or the site's devices cannot hold it."""
    number = {device: at for at, device in enumerate(site.problem.device_ids)}
    ids, mapping = found.site.problem.device_ids, found.mapping
    if found.site.graph is not site.graph or not {ids[device] for device in set(mapping.device)} <= number.keys():
        return None
    sends = mapping.sends and [(number[ids[device]], payloads) for device, payloads in mapping.sends]
    devices = [number[ids[device]] for device in mapping.device]
    return replace(mapping, device=devices, sends=sends) if site.problem.fits(devices) else None


class MappingSearch(Search):
    """Makes the jobs that map the graph, and remembers the mappings that they find."""

    def __init__(self, sites: Sites, budget: Budget, step_ms: float) -> None:
        super().__init__(sites.board)
        self.sites, self.budget = sites, budget
        self.found: dict[tuple[int, str], Mapped] = {}
        """The best for each cap on devices and method."""
        self.met: dict[Hashable, Mapped] = {}
        """Every distinct mapping. One that is no better with one stream on each device may be with several."""
        self.step_ms = step_ms
        """On a large graph, the longest that checking a mapping has taken, or is expected to. Else 0."""
        self._steps_for_streams = STREAM_STEPS if self.board.usable_streams() > 1 else 0
        self._proved: dict[MappingProblem, tuple[float, str | None]] = {}

    def open(self, counts: Sequence[int]) -> list[Site]:
        """The sites of these counts. A sharded graph's own layout is offered at once."""
        sites = []
        for count in counts:
            for site in self.sites.open(count):
                self.offer_layout(site, TENSOR_PARALLEL)
                sites.append(site)
        return sites

    def job(self, method: str, site: Site, start: Mapping | None = None) -> Job:
        return Job(method, Cell(site.devices, self.board.request.streams[-1]), partial(self._map, method, site, start))

    def has_time(self, steps: float) -> bool:
        """Whether to begin work that cannot be cut short. Until there is a plan, there is always time."""
        if not self.step_ms or self.board.best() is None:
            return True
        return self.budget.left > steps * self.step_ms and not all(map(self.board.is_settled, self.board.cells))

    def _map(self, method: str, site: Site, start: Mapping | None, budget: Budget, turn: int | None) -> None:
        if not self.has_time(MAPPING_STEPS + (self._steps_for_streams if self.found else 0)):
            return
        # A direct mapper answers alike inside `auto`, and whatever the other counts are.
        seed = self.budget.seed if MAPPERS[method].kind == "direct" else budget.seed
        budget = budget.portion(budget.left, seed=seed, target_ns=self.board.bound_ns(Cell(site.devices, 1)))
        try:
            proposal = MAPPERS[method].load()(site.problem, start, budget)
        except MethodUnavailableError:
            if method == self.board.request.method:
                raise
            return
        is_refused = proposal.mapping is not None and not self.offer(proposal.mapping, method, site, turn)
        if proposal.mapping and is_refused and (mended := self._mended(proposal.mapping, method, site, budget)):
            self.offer(mended, method, site, turn)
        self._note_proof(site, proposal)

    def _mended(self, mapping: Mapping, method: str, site: Site, budget: Budget) -> Mapping | None:
        """A mapping near one that was refused, if that was for its activations. A baseline stays as it is."""
        if self.board.fastest_overflow_ns is None or is_baseline(method):
            return None
        mapper = MAPPERS["greedy" if method == "greedy" else "dp"].load()

        def remap(problem: MappingProblem) -> Mapping | None:
            with suppress(MethodUnavailableError):
                return mapper(problem, None, Budget(work=REMAP_WORK, seed=self.budget.seed, parent=budget)).mapping
            return None

        def has_time() -> bool:
            return not budget.cancelled and self.has_time(2 * MAPPING_STEPS)

        return MappingRepair(self.board, site.graph, site.problem, has_time).mend(mapping, remap)

    def offer_layout(self, site: Site, method: str) -> None:
        if site.layout:
            self.offer(site.layout, method, site)

    def offer(self, mapping: Mapping, method: str, site: Site, turn: int | None = None) -> Mapped | None:
        turn = self.board.next_turn() if turn is None else turn
        plan = mapping.to_plan(site.problem)
        entry = self.submit_fused(plan, method, site, turn, self._steps_for_streams)
        if entry is None and (unlabelled := self._with_streams_aside(site.graph)):
            verdict = self.board.check(plan, unlabelled)
            fits = self.board.request.ignore_activations or not overflow(verdict.usage)
            entry = Entry(plan, verdict, method, turn, site.graph) if verdict and fits else None
        if entry is None:
            return None
        mapped = Mapped(entry.rank, method, site, mapping, entry.plan)
        key = site.devices, id(site.graph), entry.plan.streams, entry.plan.transfers
        with self.lock:
            kind = method if method == "dp" or is_baseline(method) else None  # These get streams of their own.
            self.met[key, kind] = min(mapped, self.met.get((key, kind), mapped), key=lambda one: one.rank)
            if (old := self.found.get((site.devices, method))) is None or entry.rank < old.rank:
                self.found[site.devices, method] = mapped
        return mapped

    def _with_streams_aside(self, graph: Graph) -> Graph | None:
        """The graph without the labels and constraints that more streams may yet meet. None if it has none."""
        open_kinds = ("different_streams", "deadline") if self.board.usable_streams() > 1 else ()
        kept = tuple(one for one in graph.constraints if one.kind not in open_kinds)
        if len({op.stream for op in graph.ops} - {None}) <= 1 and len(kept) == len(graph.constraints):
            return None
        return replace(graph, ops=tuple(replace(op, stream=None) for op in graph.ops), constraints=kept)

    def submit_fused(
        self, plan: Plan, method: str, site: Site, turn: int | None, steps_kept: float = 0
    ) -> Entry | None:
        """Offer the plan as it is and with sends fused, while that leaves `steps_kept`. Returns the best."""
        board, turn = self.board, self.board.next_turn() if turn is None else turn
        best = self.submit(plan, method, turn, site.graph)
        self.step_ms = self.step_ms and max(self.step_ms, self.checks.ms)
        if best and best.finish_ns and board.request.objective == "latency" and self.has_time(2 + steps_kept):
            for fused in fused_variants(site.graph, board.hardware, plan, best.finish_ns):
                is_late = self.budget.is_timed and self.budget.left <= 2 * self.checks.ms
                if is_late or not self.has_time(2 + steps_kept):
                    break
                if (entry := self.submit(fused, method, turn, site.graph)) and entry.rank < best.rank:
                    best = entry
        if best and is_baseline(method) and board.request.method == AUTO:
            board.note_baseline(method, Cell(site.devices, best.verdict.streams), best.value_ns)
        return best

    def best_for(self, count: int) -> Mapped | None:
        return min(
            (found for (cap, _), found in self.found.items() if cap == count), key=lambda one: one.rank, default=None
        )

    def start_on(self, site: Site) -> Mapping | None:
        """The best mapping so far of the site's graph that uses only the site's devices."""
        ranked = sorted(self.found.values(), key=lambda one: one.rank)
        return next(filter(None, (mapping_on(found, site) for found in ranked)), None)

    def _note_proof(self, site: Site, proposal: MappingProposal) -> None:
        """Claim for a cap the least that is proved over its sites."""
        with self.lock:
            bound = math.inf if proposal.impossible else site.problem.proved_ns(proposal.bound_ns)
            if site.problem.due_ns and bound > site.problem.horizon_ns:
                bound = math.inf
            if bound > self._proved.get(site.problem, (0, None))[0]:
                self._proved[site.problem] = bound, proposal.impossible
            proofs = [self._proved.get(problem, (0, None)) for problem in self.sites.complete.get(site.devices, ())]
        bound, reason = min(proofs, key=lambda proof: (proof[0], bool(proof[1])), default=(0, None))
        if reason:  # Streams change neither memory nor links.
            self.board.claim_impossible(Cell(site.devices, self.board.request.streams[-1]), reason)
        elif bound == math.inf:
            reason = "with one stream on each device, every mapping misses a deadline"
            self.board.claim_impossible(Cell(site.devices, 1), reason)
        elif bound:
            self.board.claim_bound(Cell(site.devices, 1), int(bound))
