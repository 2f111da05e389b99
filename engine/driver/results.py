"""Builds the result of a solve from its scoreboard."""

from dataclasses import fields, replace

from streamplan.costs.describe import describe_durations
from streamplan.driver.reasons import why_one_stream
from streamplan.driver.robust import reported_spread
from streamplan.driver.scoreboard import Cell, Entry, Scoreboard
from streamplan.driver.uncertainty import uncertainty_of
from streamplan.models.channels import Gate
from streamplan.models.result import Replicas, Result, Score, SweepRow

ROBUST = "it holds up best under noise"
WORTHWHILE = 1.05
"""More devices are worth having while they win more than this."""


def result_of(board: Scoreboard, best: Entry | None, interrupted: bool, streams_kept: bool) -> Result:
    preferred = board.preferred()
    rows = [board.row(cell, preferred.get(cell)) for cell in board.cells]
    top, request = board.row(board.cells[-1], best), board.request
    score = {field.name: getattr(top, field.name) for field in fields(Score)}
    if request.devices[-1] > 1:
        rows = [_with_scaling(board, row) for row in rows]
    elif best and top.streams_used == 1 and best is not board.best():
        score["reason"] = f"it is within {request.within * 100:g}% of the best" if request.within else ROBUST
    elif best and top.streams_used == 1 and (top.status == "optimal" or not interrupted):
        score["reason"] = why_one_stream(board, top, next((stream.device for stream in best.plan.streams), 0))
    close = (
        row.devices_used
        for row in rows
        if best and row.value_ns is not None and row.value_ns <= WORTHWHILE * best.value_ns
    )
    return Result(
        **score,
        devices=top.devices_used,
        streams=top.streams_used,
        devices_worth_having=min(filter(None, close), default=None) if request.devices[-1] > 1 else None,
        single_stream_ns=board.single_stream_ns,
        durations=describe_durations(best.graph if best else board.graph),
        interrupted=interrupted,
        streams_kept=streams_kept,
        spread=reported_spread(board, best) if best and not interrupted else None,
        uncertainty=uncertainty_of(board, best) if best else None,
        usage=best.verdict.usage if best else (),
        sweep=tuple(rows),
        trade_off=board.trade_off.alternatives(best) if board.trade_off and best else (),
    )


def _with_scaling(board: Scoreboard, row: SweepRow) -> SweepRow:
    if not row.value_ns:
        return row
    base = next(filter(None, (board.best(Cell(devices, row.streams)) for devices in (1, *board.request.devices))))
    baselines = {name: board.baseline_ns(name, Cell(row.devices, row.streams)) for name in board.baselines}
    return replace(
        row,
        efficiency=base.value_ns * max(1, base.verdict.devices) / (row.value_ns * row.devices),
        replicas=_best_replicas(board, row) if board.request.objective == "throughput" else None,
        baselines_ns={name: value_ns for name, value_ns in baselines.items() if value_ns is not None},
    )


def _best_replicas(board: Scoreboard, row: SweepRow) -> Replicas | None:
    """Copies of a smaller plan side by side, if together they have a shorter period than the row's own plan."""
    devices = min(row.devices, board.hardware.device_count or row.devices)
    options = []
    for fewer in range(1, devices // 2 + 1):
        entry = board.best(Cell(fewer, row.streams))
        if entry and (copies := _copies(board, entry, devices)) > 1:
            options.append(Replicas(copies, entry.verdict.devices, -(-entry.value_ns // copies)))
    best = min(options, key=lambda option: (option.period_ns, option.devices), default=None)
    return best if best and best.period_ns < (row.value_ns or 0) else None


def _copies(board: Scoreboard, entry: Entry, devices: int) -> int:
    """How many times the plan fits, shifted along the numbers onto like devices and links, sharing no channel."""
    hardware, used = board.hardware, sorted({stream.device for stream in entry.plan.streams})
    if entry.plan.layout:
        return devices // entry.plan.layout.devices
    if not used or any(op.device is not None for op in board.graph.ops):
        return 1

    def shape(shift: int) -> list[object]:
        links = [
            hardware.link_between(first + shift, second + shift) for first in used for second in used if first != second
        ]
        return [*links, *(hardware.devices.get(device + shift) for device in used)]

    def gates(shift: int) -> set[Gate]:
        return {gate for a in used for b in used for gate in hardware.gates_between(a + shift, b + shift)}

    taken: set[int] = set()
    busy: set[Gate] = set()
    known = max(used[-1], *hardware.distinct_devices(devices)) + 1
    for shift in range(-used[0], known - used[-1]):
        shifted = {device + shift for device in used}
        if taken.isdisjoint(shifted) and shape(shift) == shape(0) and busy.isdisjoint(gates(shift)):
            taken |= shifted
            busy |= gates(shift)
    return min(len(taken), devices) // len(used)
