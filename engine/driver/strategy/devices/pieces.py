"""Solves a large graph's distinct pieces for latency: their bounds add up, and their layouts make a mapping."""

from collections.abc import Sequence
from functools import partial

from streamplan.driver.execution.runner import Job
from streamplan.driver.scoreboard import Cell
from streamplan.driver.strategy.devices.search import MAPPING_STEPS, MappingSearch
from streamplan.driver.strategy.devices.sites import Site
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.mapping.spine import Spine
from streamplan.heuristics.mapping.tiling import tiled_with_room

METHOD = "cpsat"


def piece_jobs(search: MappingSearch, sites: Sequence[Site]) -> list[Job]:
    """Make a job for each count of devices, on its most promising set."""
    spine, streams = search.sites.spine, search.board.request.streams[-1]
    first = {site.devices: site for site in reversed(sites) if site.graph is search.board.graph}
    return [
        Job(METHOD, Cell(count, streams), partial(_solve, search, spine, first[count]))
        for count in sorted(first, reverse=True)
        if spine and len(spine.pieces) > 1
    ]


def _solve(search: MappingSearch, spine: Spine, site: Site, budget: Budget, turn: int | None) -> None:
    with Budget.paused():
        from streamplan.solvers.cpsat.devices.pieces import solve_pieces

    board, request = search.board, search.board.request
    if not search.has_time(MAPPING_STEPS):
        return
    bounds, layouts = solve_pieces(spine, site.devices, board.usable_streams(), budget)
    if not (request.split_tensors or request.compression):
        board.claim_bound(Cell(site.devices, request.streams[-1]), spine.bound_ns(bounds))
    for mapping in tiled_with_room(spine, site.problem, layouts):
        if search.offer(mapping, METHOD, site, turn) or budget.cancelled or not search.has_time(MAPPING_STEPS):
            return
