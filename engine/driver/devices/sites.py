"""The graphs and device sets to map for each number of devices, with what is plain about each number."""

from dataclasses import replace

from streamplan.driver.devices.choices import device_choices
from streamplan.driver.devices.obstacles import label_obstacle, obstacle
from streamplan.driver.devices.rounds import MappingRounds, Site
from streamplan.driver.memory import oversized_op
from streamplan.driver.methods import TENSOR_PARALLEL
from streamplan.driver.scoreboard import Cell
from streamplan.heuristics.mapping.bounds import PlainBounds
from streamplan.heuristics.mapping.mapping import Mapping
from streamplan.heuristics.mapping.problem import MappingProblem
from streamplan.models.errors import MethodUnavailableError
from streamplan.transforms.derived import Derived


def _labels_apart(problem: MappingProblem, streams: int) -> list[MappingProblem]:
    """Mappers know nothing of labels. If they outnumber a device's streams, also try pinning each to a device."""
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


class Sites:
    def __init__(self, rounds: MappingRounds) -> None:
        self.rounds, self.board = rounds, rounds.board
        board = self.board
        self.whole = MappingProblem.of(board.graph, board.hardware, board.request)
        self._oversized = oversized_op(board, self.whole)
        self._bounds = [PlainBounds(self.whole)]

    def open(self, count: int) -> list[Site]:
        """Claim the count's obstacle or its plain bounds, and return its sites. Call it with ascending counts."""
        board, request = self.board, self.board.request
        if reason := obstacle(self.whole, count) or self._oversized:
            board.claim_impossible(Cell(count, request.streams[-1]), reason)
            return []
        usable = min(count, len(self.whole.device_ids))
        choices, complete = device_choices(self.whole, usable)
        sites = [Site(board.graph, self.whole.on(chosen), count) for chosen in choices]
        if complete and not (request.split_tensors or request.compression):
            self.rounds.complete[count] = [site.problem for site in sites]
        if usable > 1 and (apart := _labels_apart(sites[0].problem, self._most_streams(request.streams[0]))):
            sites += [Site(board.graph, problem, count) for problem in apart]
        if request.split_tensors and usable > 1:
            sites = [*([] if request.method == TENSOR_PARALLEL else sites), *self._split(count, choices[0])]
        for streams in request.streams:
            most = self._most_streams(streams)
            if count > 1 and (reason := label_obstacle(self.whole, usable, most)):
                board.claim_impossible(Cell(count, streams), reason)
            board.claim_bound(Cell(count, streams), min(bounds.within(usable, most) for bounds in self._bounds))
        return sites

    def _most_streams(self, cap: int) -> int:
        return min(cap, self.board.hardware.max_streams or cap)

    def derive(self, derived: Derived, method: str, count: int, device_ids: tuple[int, ...]) -> Site:
        """The site of a derived graph, whose own mapping is offered at once."""
        problem = MappingProblem.of(derived.graph, self.board.hardware, self.board.request, device_ids)
        site = Site(derived.graph, problem, count)
        device = [device_ids.index(derived.device_of[op.name]) for op in problem.ops]
        self.rounds.offer(Mapping(range(problem.size), device), method, site)
        return site

    def _split(self, count: int, device_ids: tuple[int, ...]) -> list[Site]:
        from streamplan.transforms.sharding import shard

        if (sharded := shard(self.board.graph, self.board.hardware, device_ids)) is None:
            if self.board.request.method == TENSOR_PARALLEL:
                raise MethodUnavailableError(
                    "tensor-parallel needs a large MatMul or attention op, and a link between every two devices"
                )
            return []
        site = self.derive(sharded, TENSOR_PARALLEL, count, device_ids)
        self._bounds.append(PlainBounds(site.problem.on(self.whole.device_ids)))
        return [site]
