"""Prices a change to a running mapping: the bytes that must move, and the estimated new value."""

from collections import Counter
from collections.abc import Sequence

from streamplan.heuristics.mapping.loads import LoadRule
from streamplan.heuristics.mapping.makespan import makespan_ns
from streamplan.heuristics.mapping.problem import MappingProblem


class MigrationCosts:
    """Judges a device for each unit against `home`, where the units run now."""

    def __init__(self, problem: MappingProblem, home: Sequence[int], order: Sequence[int]) -> None:
        self.problem, self.home, self.order = problem, home, order
        self._holders = [sorted({home[unit] for unit in units}) for _, units in problem.tied]
        self._rule = LoadRule(problem)

    def traffic(self, place: Sequence[int]) -> Counter[tuple[int, int]] | None:
        """The weights and state that each link must carry. None if memory is short, or a link for them is missing.

        A tied weight goes only to a device that lacks it, from the holder that can send it soonest.
        """
        problem, links = self.problem, self.problem.links
        held = [0] * len(links)
        moved: Counter[tuple[int, int]] = Counter()
        for size, old, new in zip(problem.own_bytes, self.home, place, strict=True):
            held[new] += size
            if size and old != new:
                moved[old, new] += size
        for (size, units), holders in zip(problem.tied, self._holders, strict=True):
            for new in {place[unit] for unit in units}:
                held[new] += size
                if size and new not in holders:
                    senders = [(link.transfer_ns(size), old) for old in holders if (link := links[old][new])]
                    moved[min(senders, default=(0, holders[0]))[1], new] += size
        fits = all(room is None or size <= room for size, room in zip(held, problem.memory_bytes, strict=True))
        return moved if fits and all(links[old][new] for old, new in moved) else None

    def moving_ns(self, traffic: Counter[tuple[int, int]]) -> int:
        """Each link carries its bytes as one transfer, and the links work at the same time."""
        links = self.problem.links
        return max((link.transfer_ns(size) for (a, b), size in traffic.items() if (link := links[a][b])), default=0)

    def value(self, place: Sequence[int]) -> tuple[int, float] | None:
        """The objective with one stream a device, and a blend of it with the loads that leads a search over plateaus.

        None if an edge has no link.
        """
        problem, links = self.problem, self.problem.links
        throughput = problem.request.objective == "throughput"
        if not self._rule.has_links(place):
            return None
        loads_ns = self._rule.loads_ns(place)
        value_ns = max(loads_ns.values(), default=0) if throughput else makespan_ns(self._rule, place, self.order)
        spread: float = (sum(loads_ns[device, device] ** 2 for device in problem.devices) / len(links)) ** 0.5
        return value_ns, value_ns + spread * (2 if throughput else 0.05)
