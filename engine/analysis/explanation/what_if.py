"""Estimates what free events, more cores or another device would gain, beyond what solving again gains by itself."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from streamplan.analysis.explanation.resolving import Effort, Resolver, is_large
from streamplan.analysis.playback import Playback
from streamplan.analysis.rerun import value_ns, varied
from streamplan.driver.comparison import STRUCTURE_ONLY
from streamplan.models.errors import StreamplanError
from streamplan.models.execution import Execution
from streamplan.models.hardware import Hardware
from streamplan.models.limits import MAX_DEVICES, MAX_UNITS
from streamplan.models.plan import Plan
from streamplan.models.result import SweepRow


@dataclass(frozen=True, slots=True, kw_only=True)
class WhatIf:
    id: str
    change: str
    same_plan_ns: int
    """The plan as it is, re-simulated under the change."""
    resolved_ns: int | None = None
    """The best plan known under the change."""
    gain_ns: int | None = None
    """Against the best plan known without it; 0 if no better one was found."""
    reason: str | None = None
    """Why it was not solved."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Alternatives:
    what_ifs: tuple[WhatIf, ...] = ()
    control_ns: int | None = None
    """The best plan that any re-solve found for the unchanged problem."""
    sweep: tuple[SweepRow, ...] = ()
    """Of the re-solve of the unchanged problem."""
    structure_only_ns: int | None = None
    """The article's method before it knows durations."""
    reason: str | None = None
    """Why nothing was solved."""


class _Change(NamedTuple):
    id: str
    text: str
    hardware: Hardware
    devices: int
    obstacle: str | None = None


def try_alternatives(playback: Playback, effort: Effort, progress: Callable[[float, str], None]) -> Alternatives:
    hardware, devices, changes = playback.hardware, max(1, playback.verdict.devices), _changes(playback)
    rows = [
        WhatIf(
            id=change.id,
            change=change.text,
            same_plan_ns=value_ns(_moved(playback, change.hardware), playback.is_throughput),
            reason=change.obstacle,
        )
        for change in changes
    ]
    if refusal := effort.refusal(playback):
        return Alternatives(what_ifs=tuple(rows), reason=refusal)
    solves = 2 + sum(not change.obstacle for change in changes)
    resolver = Resolver(playback, effort, solves)
    progress(0, "solving again as it is")
    try:
        control = resolver.solve(hardware)
    except StreamplanError as error:
        return Alternatives(what_ifs=tuple(rows), reason=f"solving again failed: {error}")
    found: dict[int, Plan] = {}
    for at, change in enumerate(changes):
        if not change.obstacle:
            progress((1 + len(found)) / solves, f"solving with {change.text}")
            try:
                found[at] = resolver.solve(change.hardware, devices=change.devices)
            except StreamplanError as error:
                rows[at] = replace(rows[at], reason=str(error))
    blind = None
    if devices == 1 and not playback.is_throughput:
        with suppress(StreamplanError):
            blind = resolver.solve(hardware, method=STRUCTURE_ONLY, order="free")
    others = [*found.values(), *([blind] if blind else [])]

    def best_ns(own: Plan, on: Hardware, cap: int, others: Iterable[Plan]) -> int:
        """Score the best of all plans found on this problem, so that no change is credited with a search's luck."""
        assert own.result is not None and own.result.value_ns is not None
        values = (resolver.value_ns(on, plan, cap) for plan in others if plan is not own)
        return min([own.result.value_ns, *(ns for ns in values if ns is not None)])

    control_ns = best_ns(control, hardware, devices, others)
    unchanged_ns = control_ns if playback.breaks_memory else min(control_ns, playback.value_ns)
    known = [playback.plan, *(() if is_large(playback) else (control, *others))]
    for at, plan in found.items():
        ns = best_ns(plan, changes[at].hardware, changes[at].devices, known)
        rows[at] = replace(rows[at], resolved_ns=ns, gain_ns=max(0, unchanged_ns - ns))
    return Alternatives(
        what_ifs=tuple(rows),
        control_ns=control_ns,
        sweep=control.result.sweep if control.result else (),
        structure_only_ns=blind.result.makespan_ns if blind and blind.result else None,
    )


def _moved(playback: Playback, hardware: Hardware) -> Execution:
    """Copy the plan's execution onto other hardware. An exclusive op takes a pool of any size in full."""
    placement = playback.placement
    demand = [
        op.modes_on(hardware.resources_on(device))[0][1] if op.exclusive and held else held
        for op, device, held in zip(playback.graph.ops, placement.device_of, placement.demand, strict=True)
    ]
    return varied(playback.execution, hardware=hardware, demand=demand)


def _changes(playback: Playback) -> list[_Change]:
    hardware, devices = playback.hardware, max(1, playback.verdict.devices)
    changes = []
    if hardware.event_latency_ns or hardware.event_wait_ns:
        free = replace(hardware, event_latency_ns=0, event_wait_ns=0)
        changes.append(_Change("free_events", "free events", free, devices))
    for pool in sorted({pool for op in playback.graph.ops for pool in op.demand}):
        changes.append(_Change(f"double_{pool}", f"twice the {pool} pool", _doubled(hardware, pool), devices))
    count = hardware.device_count and max(hardware.device_count, devices + 1)
    larger, used = replace(hardware, device_count=count), set(playback.placement.device_of) or {0}
    others = set(larger.distinct_devices(devices + 1)) - used
    has_link = any(larger.link_between(device, other) for device in used for other in others)
    obstacle = None if has_link and devices < MAX_DEVICES else "the hardware has no link to one"
    return [*changes, _Change("another_device", "another device", larger, devices + 1, obstacle)]


def _doubled(hardware: Hardware, pool: str) -> Hardware:
    def double(sizes: Mapping[str, int]) -> dict[str, int]:
        return {name: min(2 * size, MAX_UNITS) if name == pool else size for name, size in sizes.items()}

    devices = {at: replace(device, resources=double(device.resources)) for at, device in hardware.devices.items()}
    return replace(hardware, resources=double(hardware.resources), devices=devices)
