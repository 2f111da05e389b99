"""Chooses devices for the ops that are not split."""

import math
from collections.abc import Hashable, Sequence

from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.op import resident_bytes
from streamplan.transforms.sharding.layout import Role, ShardLayout


def homes(graph: Graph, layout: ShardLayout, hardware: Hardware, device_ids: Sequence[int]) -> dict[int, int]:
    """Give each whole op a position in `device_ids`: its group's pin, else the first device with room for the group."""
    units: dict[Hashable, list[int]] = {}
    for at in graph.order:
        if layout.role[at] is Role.WHOLE:
            group = graph.ops[at].group
            units.setdefault(at if group is None else (group,), []).append(at)
    roles = list(zip(graph.ops, layout.role, strict=True))
    copied = resident_bytes(op for op, role in roles if role in (Role.COPIED, Role.TERMS))
    split = resident_bytes(op for op, role in roles if role not in (Role.WHOLE, Role.COPIED, Role.TERMS))
    spread = copied + math.ceil(split / len(device_ids))
    room = [math.inf if (size := hardware.memory_on(device)) is None else size - spread for device in device_ids]

    def pin(unit: Sequence[int]) -> int | None:
        return next((graph.ops[at].device for at in unit if graph.ops[at].device is not None), None)

    home: dict[int, int] = {}
    for unit in sorted(units.values(), key=lambda unit: pin(unit) is None):
        size = resident_bytes(graph.ops[at] for at in unit)
        if (pinned := pin(unit)) is not None:
            part = device_ids.index(pinned)
        else:
            part = next((part for part, left in enumerate(room) if left >= size), room.index(max(room)))
        room[part] -= size
        home.update(dict.fromkeys(unit, part))
    return home
