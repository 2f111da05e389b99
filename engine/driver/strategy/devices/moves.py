"""Improves a small graph's mapping by the value that it has with its streams.

The mappers score a mapping with one stream on each device. The best of those is often not the best with several.
"""

from collections.abc import Iterator, Sequence
from functools import partial

from streamplan.driver.execution.runner import Job, Round, Strategy
from streamplan.driver.scoreboard import Cell
from streamplan.driver.strategy import shares
from streamplan.driver.strategy.devices.search import mapping_on
from streamplan.driver.strategy.devices.sites import Site
from streamplan.driver.strategy.devices.streams import DeviceStreamSearch
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.mapping.mapping import Mapping
from streamplan.heuristics.mapping.problem import MappingProblem

MAX_OPS = 60
"""Each move is planned and checked in full."""
PATIENCE = 4
"""A search ends after this many mappings in a row have had no better neighbour than the best."""
WORK_PER_OP = 0.25


def improve_small(streams: DeviceStreamSearch, budget: Budget, sites: Sequence[Site]) -> Strategy:
    """Search the streams of every mapping, and then move ops between devices.

    The sites come from the fewest devices up, so that each goes on from the best plans of those before it.
    """
    if not (sites := [site for site in sites if site.problem.size <= MAX_OPS]):
        return
    best: dict[tuple[int, ...], Job] = {}
    for mapped, cap in streams.ranked():
        ids = mapped.site.problem.device_ids
        best.setdefault(tuple(ids[device] for device in mapped.mapping.device), streams.job("search", mapped, cap))
    yield Round(streams, list(best.values()), budget, shares.DEVICE_STREAM_SEARCH)
    for_moves = budget.part(shares.MOVES)
    for at, site in enumerate(sites):
        portion, cell = (
            for_moves.portion(for_moves.left / (len(sites) - at)),
            Cell(site.devices, streams.board.usable_streams()),
        )
        yield Round(streams, [Job("search", cell, partial(_move_units, streams, site, cell))], portion)
        for_moves.refund(portion)
    budget.refund(for_moves)


def _move_units(streams: DeviceStreamSearch, site: Site, cell: Cell, budget: Budget, _turn: int | None) -> None:
    """Best-first search: plan all neighbours of the best mapping that has not had its turn."""
    board = streams.board
    tried = {tuple(mapping.device) for mapping, _ in _starts(streams, site)}
    expanded: set[tuple[int, ...]] = set()
    failures = 0
    while failures < PATIENCE and not budget.exhausted:
        start = next((one for one in _starts(streams, site) if tuple(one[0].device) not in expanded), None)
        if start is None:
            return
        (mapping, cap), before = start, board.best(cell)
        expanded.add(tuple(mapping.device))
        for device in _neighbours(site.problem, mapping.device):
            if budget.exhausted or board.is_settled(cell):
                return
            if device not in tried and site.problem.fits(device):
                tried.add(device)
                budget.spend(1 + site.problem.size * WORK_PER_OP)
                if mapped := streams.mappings.offer(Mapping(mapping.order, device), "search", site):
                    streams.plan("greedy", mapped, cap, budget, board.next_turn())
        after = board.best(cell)
        failures = 0 if after and (before is None or after.value_ns < before.value_ns) else failures + 1


def _starts(streams: DeviceStreamSearch, site: Site) -> Iterator[tuple[Mapping, int]]:
    """The planned mappings that the site can hold, with their caps on streams, the best first."""
    return ((mapping, cap) for mapped, cap in streams.ranked() if (mapping := mapping_on(mapped, site)))


def _neighbours(problem: MappingProblem, device: Sequence[int]) -> Iterator[tuple[int, ...]]:
    """The mappings with one unit on another device."""
    for unit, allowed in enumerate(problem.allowed):
        for target in allowed:
            yield tuple(target if own == unit else now for own, now in zip(problem.unit_of, device, strict=True))
