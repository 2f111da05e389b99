"""Runs device mappers in rounds, and hands what they find to the scoreboard."""

import math
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from streamplan.driver.dealer import Dealer
from streamplan.driver.devices.memory import MappingRepair
from streamplan.driver.methods import AUTO, MAPPERS, is_baseline
from streamplan.driver.scoreboard import Cell, Entry, Scoreboard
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


class Site(NamedTuple):
    """A graph on one set of devices."""

    graph: Graph
    problem: MappingProblem
    devices: int
    """The cap on devices that it serves."""


class Job(NamedTuple):
    method: str
    site: Site
    start: Mapping | None = None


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


class MappingRounds(Dealer[Job]):
    def __init__(self, board: Scoreboard, budget: Budget) -> None:
        super().__init__(board, budget)
        self.whole_budget = budget
        """`budget` may be narrowed to the mappers' part of it."""
        self.found: dict[tuple[int, str], Mapped] = {}
        """By cap on devices and method."""
        self.met: dict[Hashable, Mapped] = {}
        """Every distinct mapping. One that is no better with one stream on each device may be with several."""
        self.complete: dict[int, list[MappingProblem]] = {}
        """For a cap whose sites cover every plan that the request allows: their problems."""
        self.step_ms = 0.0
        """On a large graph, the longest that checking a mapping has taken, or is expected to. Else 0."""
        self.kept_steps = 0.0
        """What the mappers leave for the streams, once there is a mapping."""
        self._proved: dict[MappingProblem, tuple[float, str | None]] = {}

    def cell_of(self, job: Job) -> Cell:
        return Cell(job.site.devices, self.board.request.streams[-1])

    def has_time(self, steps: float) -> bool:
        """Whether to begin work that cannot be cut short. Until there is a plan, there is always time."""
        if not self.step_ms or self.board.best() is None:
            return True
        return self.whole_budget.left > steps * self.step_ms and not all(map(self.board.is_settled, self.board.cells))

    def work(self, job: Job, budget: Budget, turn: int) -> None:
        if not self.has_time(MAPPING_STEPS + (self.kept_steps if self.found else 0)):
            return
        budget.target_ns = self.board.bound_ns(Cell(job.site.devices, 1))
        if MAPPERS[job.method].kind == "direct":  # It answers alike inside `auto`, and whatever the other counts.
            budget.seed = self.budget.seed
        try:
            proposal = MAPPERS[job.method].load()(job.site.problem, job.start, budget)
        except MethodUnavailableError:
            if job.method == self.board.request.method:
                raise
            return
        if proposal.mapping is not None and not self.offer(proposal.mapping, job.method, job.site, turn):
            self._mend(proposal.mapping, job, budget, turn)
        self._note_proof(job.site, proposal)

    def _mend(self, mapping: Mapping, job: Job, budget: Budget, turn: int) -> None:
        """Offer a mapping near one that was refused, if that was for its activations. A baseline stays as it is."""
        if self.board.fastest_overflow_ns is None or is_baseline(job.method):
            return
        mapper = MAPPERS["greedy" if job.method == "greedy" else "dp"].load()

        def remap(problem: MappingProblem) -> Mapping | None:
            with suppress(MethodUnavailableError):
                return mapper(problem, None, Budget(work=REMAP_WORK, seed=self.budget.seed, parent=budget)).mapping
            return None

        def has_time() -> bool:
            return not budget.cancelled and self.has_time(2 * MAPPING_STEPS)

        if mended := MappingRepair(self.board, job.site.graph, job.site.problem, has_time).mend(mapping, remap):
            self.offer(mended, job.method, job.site, turn)

    def offer(self, mapping: Mapping, method: str, site: Site, turn: int | None = None) -> Mapped | None:
        turn = self.board.next_turn() if turn is None else turn
        plan = mapping.to_plan(site.problem)
        entry = self.submit_fused(plan, method, turn, site.graph)
        self.note_baseline(method, site.devices, entry)
        if entry is None and len({op.stream for op in site.graph.ops} - {None}) > 1:
            unlabelled = replace(site.graph, ops=tuple(replace(op, stream=None) for op in site.graph.ops))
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

    def note_baseline(self, method: str, count: int, entry: Entry | None) -> None:
        if entry and is_baseline(method) and self.board.request.method == AUTO:
            with self.lock:
                values, cell = self.board.baselines.setdefault(method, {}), Cell(count, entry.verdict.streams)
                values[cell] = min(entry.value_ns, values.get(cell, entry.value_ns))

    def submit_fused(self, plan: Plan, method: str, turn: int, graph: Graph) -> Entry | None:
        """The best of the plan as it is and with sends fused."""
        best = self.submit(plan, method, turn, graph)
        self.step_ms = self.step_ms and max(self.step_ms, self.check_ms)
        steps = 2 + self.kept_steps
        if best and best.finish_ns and self.board.request.objective == "latency" and self.has_time(steps):
            for fused in fused_variants(graph, self.board.hardware, plan, best.finish_ns):
                if (self.timed and self.whole_budget.left <= 2 * self.check_ms) or not self.has_time(steps):
                    break
                if (entry := self.submit(fused, method, turn, graph)) and entry.rank < best.rank:
                    best = entry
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
        """A cap's bound is the least over its sites."""
        with self.lock:
            bound = math.inf if proposal.impossible else proposal.bound_ns
            if bound > self._proved.get(site.problem, (0, None))[0]:
                self._proved[site.problem] = bound, proposal.impossible
            proofs = [self._proved.get(problem, (0, None)) for problem in self.complete.get(site.devices, ())]
        bound, reason = min(proofs, key=lambda proof: proof[0], default=(0, None))
        if reason:  # Streams change neither memory nor links.
            self.board.claim_impossible(Cell(site.devices, self.board.request.streams[-1]), reason)
        elif bound:
            self.board.claim_bound(Cell(site.devices, 1), int(bound))
