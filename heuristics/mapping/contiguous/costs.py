"""The transfer times and memory limits that the DP reads, and the exact score of a whole mapping."""

from collections.abc import Sequence
from fractions import Fraction

from streamplan.heuristics.kernels.arrays import NEVER
from streamplan.heuristics.mapping.contiguous.blocks import ints
from streamplan.heuristics.mapping.contiguous.kernels.tables import FREE, MISSING, SHARED, STAGED
from streamplan.heuristics.mapping.loads import LoadRule
from streamplan.heuristics.mapping.makespan import makespan_ns
from streamplan.heuristics.mapping.problem import MappingProblem
from streamplan.models.hardware import Link


class SplitCosts:
    """Transfer times by link and size, as arrays. Equal links share a number, and so do equal sizes."""

    def __init__(self, problem: MappingProblem) -> None:
        self.problem, self._rule = problem, LoadRule(problem)
        links: dict[Link | None, int] = {None: 0}
        sizes: dict[int, int] = {}
        self.link = ints([[links.setdefault(link, len(links)) for link in row] for row in problem.links])
        self.size = ints([sizes.setdefault(payload.size_bytes, len(sizes)) for payload in problem.payloads])
        most = NEVER // (4 * len(problem.devices) * (len(problem.payloads) + 1))
        self.price_ns = ints([_transfers_ns(link, list(sizes), most) for link in links])
        self.kind = ints([_kind(link) for link in links])
        self.room_bytes = ints([NEVER if room is None else min(room, NEVER) for room in problem.memory_bytes])

    def separable(self, serial: bool) -> bool:
        """Whether a stage costs the same however the other blocks are split."""
        alike = len(self.kind) == 2 and (self.link == 0).sum() == len(self.link)
        return len(self.kind) == 1 or bool(alike and (serial or self.kind[1] != SHARED))

    def score_ns(self, device: Sequence[int]) -> int:
        """The period, or the makespan in the graph order with no fused sends. NEVER if a link is missing."""
        problem, place = self.problem, [device[ops[0]] for ops in self.problem.units]
        if not self._rule.has_links(place):
            return NEVER
        if problem.request.objective == "latency":
            score_ns = makespan_ns(self._rule, place, range(problem.size))
        else:
            score_ns = max(self._rule.loads_ns(place).values())
        return min(score_ns, NEVER - 1)


def _transfers_ns(link: Link | None, sizes: Sequence[int], most_ns: int) -> list[int]:
    if link is None:
        return [0] * len(sizes)
    size_bytes, per_ns = Fraction(str(link.bandwidth_gb_s)).as_integer_ratio()
    return [min(most_ns, link.fixed_ns - (-size * per_ns // size_bytes)) for size in sizes]


def _kind(link: Link | None) -> int:
    if link is None:
        return MISSING
    if not link.overlap:
        return STAGED
    return SHARED if link.exclusive else FREE
