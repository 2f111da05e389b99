"""Claims the bounds and proofs of infeasibility that hold for every choice of merges."""

from dataclasses import replace

from streamplan.driver.execution.start_up import load_planners
from streamplan.driver.methods import AUTO
from streamplan.driver.reasons import claim_obstacles
from streamplan.driver.scoreboard import Cell, Scoreboard
from streamplan.driver.strategy.fusion.trials import Trials
from streamplan.heuristics.bounds.plain import StreamBounds
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.mapping.bounds import MappingBounds
from streamplan.heuristics.mapping.problem import MappingProblem
from streamplan.heuristics.structure.problem import Problem
from streamplan.transforms.fusion.build import relaxed_graph


def claim_relaxed(trials: Trials, budget: Budget | None) -> None:
    """Claim the bounds of a relaxation whose ops have every saving but stay apart. With no budget, only simple ones.

    Each holds for any schedule, idle or not, so also for a fused plan with its kernels spelled out. None covers shards,
    and none counts the host, whose launches a merge changes.
    """
    board = trials.board
    hardware, request = replace(board.hardware, captured=True), board.request
    graph = relaxed_graph(trials.prices, trials.chains.runs(trials.all))
    one = None if hardware.devices else StreamBounds(Problem.of(graph, hardware, request))
    if one and budget and request.devices[0] == 1:
        _claim_energetic(board, one.problem, budget)
    several = None
    if one is None or request.devices[-1] > 1:
        several = MappingBounds(MappingProblem.of(graph, hardware, request))
    # On a device of another speed each member's duration is rounded up, and a fused op's only once.
    rounding_ns = len(trials.all) if hardware.devices else 0
    for cell in board.cells:
        streams = board.usable_streams(cell.streams)
        if one and cell.devices == 1:
            board.claim_bound(cell, one.within(streams))
        elif several and (cell.devices == 1 or not request.split_tensors):
            board.claim_bound(cell, max(0, several.within(cell.devices, streams) - rounding_ns))


def _claim_energetic(board: Scoreboard, problem: Problem, budget: Budget) -> None:
    load_planners(AUTO)
    from streamplan.heuristics.bounds.energetic.piece_bounds import piece_bounds_of, prove

    caps = board.request.streams
    board.claim_bound(Cell(1, caps[-1]), prove(problem, board.usable_streams(), None, budget).bound_ns)
    for cap in caps[:15]:
        board.claim_bound(Cell(1, cap), piece_bounds_of(problem).weakest(board.usable_streams(cap))[0])


def claim_proved(trials: Trials) -> None:
    """Claim the least bound of all choices, if each was tried, and the obstacles that no merge can lift."""
    board, plain = trials.board, trials.plain
    if len(trials.bounds_ns) == 2 ** len(trials.all):
        for cell, *bounds in zip(board.cells, *trials.bounds_ns.values(), strict=False):
            board.claim_bound(cell, min(bounds))
    graph, most = board.graph, board.hardware.max_events
    if trials.all and any(one.kind in ("order", "no_overlap", "deadline") for one in graph.constraints):
        return  # A merge changes the times, and what the edges order.
    if most is None or most >= len(graph.dependencies) + len(graph.ops):
        for cell in board.cells:
            if plain and (reason := plain.obstacle(cell)):
                board.claim_impossible(cell, reason)
    elif board.request.devices == (1,) and any(op.stream is not None for op in graph.ops):
        claim_obstacles(board, Problem.of(graph, board.hardware, board.request))
