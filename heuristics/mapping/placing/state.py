"""The mapping that the kernels change: moves units between devices, and keeps count of the bytes on each."""

from typing import NamedTuple

from streamplan.heuristics.compiled import step
from streamplan.heuristics.kernels.arrays import Ints
from streamplan.heuristics.mapping.placing.arrays import Units

MOVED, MISSING, STAMP, STEPS, VALUE, BEST = range(6)
"""The counters: units in the log, sends with no link, the last mark used, work done, the value now and at best."""


class MappingState(NamedTuple):
    """The present mapping, the memory that it uses, and the log that undoes the last move."""

    device: Ints
    """By unit."""
    used_bytes: Ints
    users: Ints
    """[tied weight, device]"""
    log: Ints
    """(unit, the device that it left) for each step of the move under trial."""
    mark: Ints
    """By unit."""
    order: Ints
    position: Ints
    counters: Ints
    rng: Ints


@step
def put(u: Units, s: MappingState, unit: int, device: int) -> None:
    old, s.device[unit] = s.device[unit], device
    s.used_bytes[old] -= u.own_bytes[unit]
    s.used_bytes[device] += u.own_bytes[unit]
    for at in range(u.tied_at[unit], u.tied_at[unit + 1]):
        weight = u.tied[at]
        s.users[weight, old] -= 1
        s.used_bytes[old] -= u.again_bytes[weight] if s.users[weight, old] else u.tied_bytes[weight]
        s.used_bytes[device] += u.again_bytes[weight] if s.users[weight, device] else u.tied_bytes[weight]
        s.users[weight, device] += 1


@step
def move(u: Units, s: MappingState, unit: int, device: int) -> None:
    """Put the unit there, and log it."""
    s.log[s.counters[MOVED], 0], s.log[s.counters[MOVED], 1] = unit, s.device[unit]
    s.counters[MOVED] += 1
    put(u, s, unit, device)


@step
def take_back(u: Units, s: MappingState, kept: int) -> None:
    """Undo the log, but for its first `kept` steps."""
    while s.counters[MOVED] > kept:
        s.counters[MOVED] -= 1
        put(u, s, s.log[s.counters[MOVED], 0], s.log[s.counters[MOVED], 1])


@step
def overflow(u: Units, s: MappingState) -> float:
    """The bytes that do not fit, each as a share of what its device is given."""
    total = 0.0
    for device in range(len(u.room_bytes)):
        if s.used_bytes[device] > u.room_bytes[device]:
            total += (s.used_bytes[device] - u.room_bytes[device]) / s.used_bytes[device]
    return total
