"""Lists the graphs and device sets to map for each number of devices, and claims its simple bounds."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from streamplan.driver.methods import TENSOR_PARALLEL
from streamplan.driver.scoreboard import Cell, Scoreboard
from streamplan.driver.strategy.devices.choices import device_choices
from streamplan.driver.strategy.devices.obstacles import label_obstacle, obstacle, oversized_op
from streamplan.heuristics.mapping.bounds import MappingBounds
from streamplan.heuristics.mapping.joins import joins_bound_ns
from streamplan.heuristics.mapping.mapping import Mapping
from streamplan.heuristics.mapping.problem import MappingProblem
from streamplan.heuristics.mapping.spine import Spine
from streamplan.models.errors import warn
from streamplan.models.graph import Graph
from streamplan.transforms.derived import Derived

MAX_SPINE_OPS = 100_000


class Site(NamedTuple):
    """A graph on one set of devices."""

    graph: Graph
    problem: MappingProblem
    devices: int
    """The cap on devices that it serves."""
    layout: Mapping | None = None
    """The mapping that a derived graph was made for."""


def _labels_apart(problem: MappingProblem, streams: int) -> list[MappingProblem]:
    """The problem with each label pinned to a device, if they outnumber its streams. Mappers know nothing of labels."""
    labels = list(dict.fromkeys(op.stream for op in problem.ops if op.stream is not None))
    if len(labels) <= streams:
        return []
    home = {op.stream: op.device for op in problem.ops if op.stream is not None and op.device is not None}
    for label in labels:
        home.setdefault(label, min(problem.device_ids, key=list(home.values()).count))
    ops = [
        op if op.stream is None or op.device is not None else replace(op, device=home[op.stream]) for op in problem.ops
    ]
    pinned = replace(problem, ops=ops)
    return [pinned] if all(pinned.allowed) else []


def _streams_apart(problem: MappingProblem, streams: int) -> list[MappingProblem]:
    """The problem with ops that need different streams on different devices, if they outnumber a device's streams."""
    wide = [
        one.kind == "different_streams" and streams < len(one.ops) <= len(problem.devices)
        for one in problem.constraints
    ]
    if not any(wide) or problem.request.streams[-1] == 1:
        return []
    moved = (
        replace(one, kind="different_devices") if is_wide else one
        for one, is_wide in zip(problem.constraints, wide, strict=True)
    )
    return [replace(problem, constraints=list(moved))]


class Sites:
    def __init__(self, board: Scoreboard) -> None:
        self.board = board
        self.complete: dict[int, list[MappingProblem]] = {}
        """For a cap whose sites cover every plan that the request allows: their problems."""
        self.whole = MappingProblem.of(board.graph, board.hardware, board.request)
        self._oversized = oversized_op(board, self.whole)
        self._bounds = MappingBounds(self.whole)
        self._sharded: list[tuple[MappingBounds, int]] = []
        """For each sharded graph so far: its plain bounds, and that from its joins."""

    @cached_property
    def spine(self) -> Spine | None:
        """The graph's pieces, under the latency objective."""
        is_wanted = self.board.request.objective == "latency" and 0 < self.whole.size <= MAX_SPINE_OPS
        return Spine(self.whole) if is_wanted else None

    @cached_property
    def _spine_ns(self) -> int:
        """The bound from the pieces' paths, memory and transfers. It is of the given graph, with plain transfers."""
        return self.spine.bound_ns({}) if self.spine and not self.board.request.compression else 0

    def open(self, count: int) -> list[Site]:
        """Claim the count's obstacle or its plain bounds, and return its sites. Call it with ascending counts."""
        board, request = self.board, self.board.request
        if board.graph.constraints and board.obstacle(Cell(count, request.streams[-1])):
            return []
        if reason := obstacle(self.whole, count) or self._oversized:
            board.claim_impossible(Cell(count, request.streams[-1]), reason)
            return []
        usable = min(count, len(self.whole.device_ids))
        choices, complete = device_choices(self.whole, usable)
        sites = [Site(board.graph, self.whole.on(chosen), count) for chosen in choices]
        if complete and not (request.split_tensors or request.compression):
            self.complete[count] = [site.problem for site in sites]
        if usable > 1 and (apart := _labels_apart(sites[0].problem, board.usable_streams(request.streams[0]))):
            sites += [Site(board.graph, problem, count) for problem in apart]
        for streams in {board.usable_streams(cap) for cap in (request.streams[0], None)} if usable > 1 else ():
            sites += [Site(board.graph, problem, count) for problem in _streams_apart(sites[0].problem, streams)]
        if request.split_tensors and usable > 1:
            sites = [*([] if request.method == TENSOR_PARALLEL else sites), *self._split(count, choices[0])]
        graphs = [(self._bounds, self._spine_ns if count > 1 else 0), *self._sharded]
        for streams in request.streams:
            most = board.usable_streams(streams)
            if count > 1 and (reason := label_obstacle(self.whole, usable, most)):
                board.claim_impossible(Cell(count, streams), reason)
            board.claim_bound(Cell(count, streams), min(max(plain.within(usable, most), ns) for plain, ns in graphs))
        return sites

    def derive(self, derived: Derived, count: int, device_ids: tuple[int, ...]) -> Site:
        """The site of a sharded or compressed graph."""
        problem = MappingProblem.of(derived.graph, self.board.hardware, self.board.request, device_ids)
        device = [device_ids.index(derived.device_of[op.name]) for op in problem.ops]
        return Site(derived.graph, problem, count, Mapping(range(problem.size), device))

    def _split(self, count: int, device_ids: tuple[int, ...]) -> list[Site]:
        from streamplan.transforms.sharding.build import UnsplittableError, shard

        request = self.board.request
        try:
            sharded = shard(self.board.graph, self.board.hardware, device_ids)
        except UnsplittableError as error:
            if not self._sharded and count == request.devices[-1]:
                if request.method == TENSOR_PARALLEL:
                    raise
                warn(str(error))
            return []
        if (used := len(set(sharded.device_of.values()))) < len(device_ids) and count == request.devices[-1]:
            warn(f"the attention heads do not divide over {len(device_ids)} devices, so tensors are split over {used}")
        site = self.derive(sharded, count, device_ids)
        anywhere = site.problem.on(self.whole.device_ids)
        has_joins = request.objective == "latency" and not request.compression
        self._sharded.append((MappingBounds(anywhere), joins_bound_ns(anywhere) if has_joins else 0))
        return [site]
