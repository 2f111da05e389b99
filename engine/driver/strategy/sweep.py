"""The sweep: for each count of devices and streams, run the methods. The scoreboard simulates, and keeps the best."""

import time
from dataclasses import replace

from streamplan.driver.constraint_obstacles import claim_on_any_devices
from streamplan.driver.execution.runner import Strategy
from streamplan.driver.methods import is_baseline
from streamplan.driver.scoreboard import Cell, Scoreboard
from streamplan.driver.strategy import shares
from streamplan.driver.strategy.devices.choices import most_choices
from streamplan.driver.strategy.devices.mappers import plan_several_devices
from streamplan.driver.strategy.devices.sites import Sites
from streamplan.driver.strategy.devices.stages import plan_stages
from streamplan.driver.strategy.streams.caps import plan_streams
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.mapping.problem import MappingProblem
from streamplan.models.targets import stages_for


def sweep(board: Scoreboard, budget: Budget) -> Strategy:
    """Plan one device at each cap on streams, then each larger count of devices with the streams of each."""
    request = board.request
    if board.graph.constraints:
        claim_on_any_devices(board)
        if board.obstacle(board.cells[-1]):
            return
    if (stages := stages_for(request.target)) and board.graph.ops:
        plan_stages(board, budget, stages)
        return
    if (request.devices == (1,) or not board.graph.op_count) and _any_device_will_do(board):
        yield from plan_streams(board, budget, device=0)
        return
    began = time.thread_time()
    sites, counts = Sites(board), [count for count in request.devices if count > 1]
    set_up_ms = (time.thread_time() - began) * 1000
    # A baseline that is asked for several devices answers for those, not with a one-device plan of ours.
    if not (is_baseline(request.method) and request.devices[0] > 1) and sites.open(1):
        share = max(shares.ONE_DEVICE_AT_LEAST, 1 / (2 + len(counts))) if counts and not request.min_devices else 1
        yield from _plan_one_device(board, part := budget.part(share), sites.whole)
        if board.best() is None:  # The activations did not fit, so more devices need the work.
            budget.refund(part)
    if request.min_devices and counts and board.best(Cell(1, request.streams[-1])):
        board.end_sweep_at(1)
        if request.devices[0] > 1:
            sites.open(request.devices[0])  # for the first row's bound
    elif counts:
        yield from plan_several_devices(sites, counts, budget, set_up_ms)


def _any_device_will_do(board: Scoreboard) -> bool:
    ops, hardware = board.graph.op_table.kinds, board.hardware
    fits = hardware.memory_bytes is None or board.graph.resident_bytes <= hardware.memory_bytes
    return fits and not hardware.devices and not any(op.device for op in ops)


def _plan_one_device(board: Scoreboard, budget: Budget, whole: MappingProblem) -> Strategy:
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
        yield from plan_streams(board, budget, kinds[0])
        return
    boards = [board.child(request=replace(board.request, devices=(1,))) for _ in kinds[: most_choices(whole)]]
    for at, own in enumerate(boards):
        yield from plan_streams(own, budget.portion(budget.left / (len(boards) - at)), kinds[at])
    for cell in boards[0].cells if len(boards) == len(kinds) else ():
        board.claim_bound(cell, min(own.bound_ns(cell) for own in boards))
        if all(own.obstacle(cell) for own in boards):
            board.claim_impossible(cell, boards[0].obstacle(cell) or "")
