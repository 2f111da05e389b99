"""Places the events for streams that the user has chosen."""

import pkgutil
from dataclasses import replace

from streamplan.driver.memory import MemoryPlanner
from streamplan.driver.methods import AUTO, EVENT_PLACERS
from streamplan.driver.one_device import load_planners
from streamplan.driver.rounds import Rounds
from streamplan.driver.scoreboard import Scoreboard
from streamplan.driver.watch import running
from streamplan.heuristics.bounds.plain import Bounds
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
    """The sweep has one row: the plan's own number of streams."""
    if request.method not in (AUTO, *EVENT_PLACERS):
        raise InputError(f"--keep-streams needs a method that places events: {listing([AUTO, *EVENT_PLACERS])}")
    if request.fuse:
        raise InputError("--keep-streams keeps every op where it is, so --fuse cannot apply; drop one of them")
    if len({stream.device for stream in kept.streams if stream.ops}) > 1 or request.devices != (1,):
        raise InputError("--keep-streams works on one device; give a plan for one, and leave out --devices")
    return replace(request, streams=(max(1, sum(bool(stream.ops) for stream in kept.streams)),))


def place_events(board: Scoreboard, budget: Budget, kept: Plan) -> None:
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
    if not (verdict := check_plan(board.graph, unlimited, plain.to_plan(problem, device))):
        board.claim_impossible(cell, f"the streams cannot be kept: {verdict.reason}")
        return
    rounds = Rounds(problem, board, budget, device)
    rounds.offer(given, "given", cell.streams)
    rounds.offer(plain, "greedy", cell.streams)
    if problem.order == "fixed":  # The runtime derives the events, so there is only this one plan.
        board.claim_bound(cell, verdict.makespan_ns)
        if board.best() is None:
            board.claim_impossible(cell, f"the streams cannot be kept: {board.refusals['greedy']}")
        return
    narrow = pinned(problem, given)[0]
    board.claim_bound(cell, Bounds(narrow).on_exactly(cell.streams))
    memory = MemoryPlanner.of(Rounds(narrow, board, budget, device), method, cell.streams)
    if board.obstacle(cell):
        return
    load_planners(AUTO, problem.order, budget)
    if memory is None:
        _run_placers(rounds, given)
        return
    rounds.budget = budget.portion(budget.left * memory.unrestricted_share)
    streams_only = replace(kept, events=(), core_limits={})
    _run_placers(rounds, given)
    memory.plan(budget, lambda restricted: _run_placers(restricted, schedule_of(restricted.problem, streams_only)))


def _run_placers(rounds: Rounds, given: Schedule) -> None:
    problem, budget, method, cell = rounds.problem, rounds.budget, rounds.board.request.method, rounds.board.cells[-1]
    exact = {AUTO: "cpsat", "greedy": None}.get(method, method)
    for name, share in [("greedy", 0.3 if exact else 0.9), *([(exact, 0.95)] if exact else [])]:
        placer: EventPlacer = pkgutil.resolve_name(EVENT_PLACERS[name])
        found = rounds.best_within(cell.streams)
        with running(name):
            proposal = placer(problem, found.schedule if found else given, budget.portion(budget.left * share))
            rounds.accept(proposal, name, cell.streams)
