"""Finds simple proofs that no mapping fits a number of devices: from pins, labels and memory."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate

from streamplan.driver.scoreboard import OVERSIZED_OP_ADVICE, Scoreboard
from streamplan.heuristics.mapping.problem import MappingProblem
from streamplan.models.errors import listing, quote
from streamplan.models.op import Op, resident_bytes
from streamplan.models.values import show_bytes


def obstacle(problem: MappingProblem, count: int) -> str | None:
    """Why no plan on `count` of the problem's devices exists, if that is plain."""
    pins = sorted({op.device for op in problem.ops if op.device is not None})
    if pins and pins[-1] not in problem.device_ids:
        return f"ops are pinned to device {pins[-1]}, and device_count is {problem.hardware.device_count}"
    if len(pins) > count:
        return f"ops are pinned to {len(pins)} devices; allow them with --devices {len(pins)}"
    return _homeless_unit(problem) or _short_of_memory(problem, count)


def label_obstacle(problem: MappingProblem, count: int, streams: int) -> str | None:
    """Why the labels rule out `count` devices with that many streams each."""
    together: dict[str, set[str | int]] = defaultdict(set)
    for op in problem.ops:
        if op.stream is not None:
            together[""].add(op.stream)
            for place in (
                op.group is not None and f"group {quote(op.group)}",
                op.device is not None and f"device {op.device}",
            ):
                if place:
                    together[place].add(op.stream)
    for place, labels in together.items():
        if len(labels) > streams * (1 if place else count):
            room = f"{streams} may be used on a device" if place else f"{count} devices may use {streams} each"
            return (
                f"the {len(labels)} labels of {place or 'the graph'} need a stream each, and {room}; allow more streams"
            )
    return None


def _after_reserve(problem: MappingProblem) -> str:
    return " after the reserve" if problem.request.reserve_bytes else ""


def _homeless_unit(problem: MappingProblem) -> str | None:
    limits = [room for room in problem.memory_bytes if room is not None]
    if all(problem.allowed) and (not limits or resident_bytes(problem.ops) <= min(limits)):
        return None
    for unit, allowed in zip(problem.units, problem.allowed, strict=True):
        ops = [problem.ops[op] for op in unit]
        if not allowed:
            pins = sorted({op.device for op in ops if op.device is not None})
            return f"no device suits both the demands of {_named(ops)} and its pins to {listing(pins)}"
        rooms = [problem.memory_bytes[device] for device in allowed]
        if None not in rooms and not problem.request.split_tensors:
            needed, room = resident_bytes(ops), max(room or 0 for room in rooms)
            if needed > room:
                excess = show_bytes(needed - room)
                holds = f"a device holds{_after_reserve(problem)}"
                return f"{_named(ops)} alone keeps {show_bytes(needed)}, which is {excess} more than {holds}"
    return None


def _named(unit: Sequence[Op]) -> str:
    return f"op {quote(unit[0].name)}" if len(unit) == 1 else f"group {quote(unit[0].group)}"


def _short_of_memory(problem: MappingProblem, count: int) -> str | None:
    if None in problem.memory_bytes:
        return None
    rooms = sorted((room or 0 for room in problem.memory_bytes), reverse=True)
    needed, held = resident_bytes(problem.ops), sum(rooms[:count])
    if needed <= held:
        return None
    enough = next((at for at, total in enumerate(accumulate(rooms), 1) if total >= needed), None)
    if enough is None and rooms[-1]:
        enough = len(rooms) - (sum(rooms) - needed) // rooms[-1]
    devices = "one device holds" if min(count, len(rooms)) == 1 else f"{min(count, len(rooms))} devices hold"
    reserve = _after_reserve(problem)
    short = (
        f", and device_count is {len(rooms)}" if problem.hardware.device_count and (enough or 0) > len(rooms) else ""
    )
    return (
        f"weights and state take {show_bytes(needed)}, "
        f"which is {show_bytes(needed - held)} more than {devices}{reserve}"
        + (f"; at least {enough} devices are needed{short}" if enough else "")
    )


def oversized_op(board: Scoreboard, problem: MappingProblem) -> str | None:
    """Why no mapping fits, if one op's inputs, outputs and own weights are too much for every device."""
    rooms = [board.given_hardware.memory_on(device) for device in problem.device_ids]
    if None in rooms or board.request.ignore_activations or board.request.may_derive:
        return None
    touched = [0] * problem.size
    for source, size, targets in problem.payloads:
        for op in (source, *targets):
            touched[op] += size
    for unit, allowed in zip(problem.units, problem.allowed, strict=True):
        room_bytes = max((rooms[device] or 0 for device in allowed), default=0)
        kept_bytes = resident_bytes(problem.ops[op] for op in unit)
        for op in unit:
            if touched[op] + kept_bytes > room_bytes and all(problem.duration_ns[device][op] for device in allowed):
                return (
                    f"op {quote(problem.ops[op].name)} reads and writes {show_bytes(touched[op])} beside "
                    f"{show_bytes(kept_bytes)} of weights and state, and a device has {show_bytes(room_bytes)}; "
                    f"{OVERSIZED_OP_ADVICE}"
                )
    return None
