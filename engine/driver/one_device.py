"""Plans the streams of a graph that stays on one device."""

import pkgutil
from dataclasses import replace

from streamplan.driver.devices.choices import most_choices
from streamplan.driver.memory import MemoryPlanner
from streamplan.driver.methods import AUTO, METHODS
from streamplan.driver.reasons import claim_obstacles
from streamplan.driver.robust import add_slack_plans
from streamplan.driver.rounds import Rounds
from streamplan.driver.scoreboard import Cell, Scoreboard
from streamplan.driver.strategy import sweep
from streamplan.heuristics.bounds.plain import Bounds
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.mapping.problem import MappingProblem
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import one_stream
from streamplan.models.request import Order
from streamplan.solvers.shared.faults import contained


def plan_one_device(board: Scoreboard, budget: Budget, whole: MappingProblem) -> None:
    """Try one device of each kind that can hold the graph. A row's bound is the least of theirs."""
    hardware = board.hardware
    able = [whole.device_ids[at] for at in whole.devices if whole.fits([at] * whole.size)]
    kinds = sorted(
        {hardware.devices.get(device): device for device in reversed(able)}.values(),
        key=lambda at: (-hardware.speed_of(at), at),
    )
    if not kinds:
        reason = "no one device has both the memory and the cores for every op"
        board.claim_impossible(Cell(1, board.request.streams[-1]), reason)
        return
    if len(kinds) == 1:
        plan_streams(board, budget, kinds[0])
        return
    tried = kinds[: most_choices(whole)]
    boards = [Scoreboard(board.graph, hardware, replace(board.request, devices=(1,)), board) for _ in tried]
    for at, own in enumerate(boards):
        plan_streams(own, budget.portion(budget.left / (len(boards) - at)), kinds[at])
    for cell in boards[0].cells if len(boards) == len(kinds) else ():
        board.claim_bound(cell, min(own.bound_ns(cell) for own in boards))
        if all(own.obstacle(cell) for own in boards):
            board.claim_impossible(cell, boards[0].obstacle(cell) or "")


def plan_streams(board: Scoreboard, budget: Budget, device: int) -> None:
    problem = board.problems[device] = Problem.of(board.graph, board.hardware, board.request, device)
    claim_obstacles(board, problem)
    widest = Cell(1, board.request.streams[-1])
    if board.obstacle(widest):
        return
    method = board.request.method if board.request.method in (AUTO, *METHODS) else "greedy"
    most = min(widest.streams, board.hardware.max_streams or widest.streams)
    rounds = Rounds(problem, board, budget, device)
    if problem.label_count <= 1:
        rounds.offer(one_stream(problem), "single", 1)
    cells = [Cell(1, streams) for streams in board.request.streams]
    with contained("the bounds"):
        bounds = Bounds(problem)
        for cell in cells:
            board.claim_bound(cell, bounds.within(min(cell.streams, most)))
    memory = MemoryPlanner.of(rounds, method, most)
    if caps := sorted({min(cell.streams, most) for cell in cells if not board.is_settled(cell)}):
        load_planners(method, problem.order, budget)
        if memory is None:
            _search(rounds, method, caps)
        else:
            rounds.budget = budget.portion(budget.left * memory.unrestricted_share)
            _search(rounds, method, sorted({*caps, *memory.smaller_caps}))
            memory.plan(budget, lambda restricted: _search(restricted, method, caps))
    board.claim_bound(widest, board.bound_ns(Cell(1, most)))
    if reason := board.obstacle(Cell(1, most)):
        board.claim_impossible(widest, reason)


def _search(rounds: Rounds, method: str, caps: list[int]) -> None:
    budget = rounds.budget
    if rounds.board.request.robust and method in (AUTO, "search"):
        rounds.budget = budget.portion(budget.left * 0.7)
    sweep(rounds, method, caps)
    if rounds.budget is not budget:
        add_slack_plans(rounds, caps[-1], budget)


def load_planners(method: str, order: Order, budget: Budget) -> None:
    """Importing and compiling is start-up, so the clock stands still for it."""
    with budget.paused():
        from streamplan.heuristics.streams.warm_up import warm_up

        warm_up(order)
        if method in METHODS and isinstance(path := METHODS[method].planner, str):
            pkgutil.resolve_name(path)
