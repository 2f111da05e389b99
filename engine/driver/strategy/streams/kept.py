"""Places the events for streams that the user has chosen."""

import pkgutil
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from streamplan.driver.execution.runner import Job, Round, Strategy
from streamplan.driver.execution.start_up import load_planners
from streamplan.driver.methods import AUTO, EVENT_PLACERS
from streamplan.driver.scoreboard import Scoreboard
from streamplan.driver.strategy import shares
from streamplan.driver.strategy.streams.memory import within_memory
from streamplan.driver.strategy.streams.search import StreamSearch
from streamplan.heuristics.bounds.plain import StreamBounds
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.structure.events import with_data_events
from streamplan.heuristics.structure.given import pinned, schedule_of
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import EventPlacer, Schedule
from streamplan.models.checker import check_plan
from streamplan.models.errors import InputError, InvalidPlanError, listing
from streamplan.models.plan import Plan
from streamplan.models.request import Request


def request_to_keep(request: Request, kept: Plan) -> Request:
    """The request with one row, at the plan's own number of streams."""
    if request.method not in (AUTO, *EVENT_PLACERS):
        raise InputError(f"--keep-streams needs a method that places events: {listing([AUTO, *EVENT_PLACERS])}")
    if request.fuse:
        raise InputError("--keep-streams keeps every op where it is, so --fuse cannot apply; drop one of them")
    if request.within is not None:
        raise InputError("--keep-streams keeps every op where it is, so --within cannot apply; drop one of them")
    if len({stream.device for stream in kept.streams if stream.ops}) > 1 or request.devices != (1,):
        raise InputError("--keep-streams works on one device; give a plan for one, and leave out --devices")
    return replace(request, streams=(max(1, sum(bool(stream.ops) for stream in kept.streams)),))


def place_events(board: Scoreboard, budget: Budget, kept: Plan) -> Strategy:
    device = next((stream.device for stream in kept.streams if stream.ops), 0)
    problem = Problem.of(board.graph, board.hardware, board.request, device)
    cell, method = board.cells[-1], board.request.method
    try:
        given = schedule_of(problem, kept)
    except InvalidPlanError as error:
        board.claim_impossible(cell, f"the streams cannot be kept: {error}")
        return
    plain = with_data_events(problem, given.order, given.stream, given.mode)
    unlimited = board.hardware if problem.order == "fixed" else replace(board.hardware, max_events=None)
    if not (
        verdict := check_plan(
            board.graph if problem.order == "fixed" else board.graph.untimed(),
            unlimited,
            plain.to_plan(problem, device),
        )
    ):
        board.claim_impossible(cell, f"the streams cannot be kept: {verdict.reason}")
        return
    search = StreamSearch(problem, board, device)
    search.offer(given, "given", cell.streams)
    search.offer(plain, "greedy", cell.streams)
    if problem.order == "fixed":  # The runtime derives the events, so there is only this one plan.
        board.claim_bound(cell, verdict.makespan_ns)
        if board.best() is None:
            board.claim_impossible(cell, f"the streams cannot be kept: {board.refusals['greedy']}")
        return
    narrow = StreamSearch(pinned(problem, given)[0], board, device)
    board.claim_bound(cell, StreamBounds(narrow.problem).on_exactly(cell.streams))

    def plan(asked: StreamSearch, budget: Budget, _caps: Sequence[int]) -> Strategy:
        if asked is narrow:
            return _run_placers(search, budget, given)
        return _run_placers(asked, budget, schedule_of(asked.problem, replace(kept, events=(), core_limits={})))

    yield from within_memory(narrow, budget, method, plan)


def _run_placers(search: StreamSearch, budget: Budget, given: Schedule) -> Strategy:
    """Place the events greedily, and then with the exact method that was asked for."""
    method, cell = search.board.request.method, search.board.cells[-1]
    load_planners(AUTO)

    def place(name: str, budget: Budget, _turn: int | None) -> None:
        placer: EventPlacer = pkgutil.resolve_name(EVENT_PLACERS[name])
        found = search.best_within(cell.streams)
        search.accept(placer(search.problem, found.schedule if found else given, budget), name, cell.streams)

    steps = [("greedy", shares.GREEDY_PLACER), ("cpsat" if method == AUTO else method, shares.EXACT_PLACER)]
    for name, share in [("greedy", shares.GREEDY_PLACER_ALONE)] if method == "greedy" else steps:
        yield Round(search, [Job(name, cell, partial(place, name))], budget.part(share))
