"""The `device-map` export: the JSON of a `device_map` for Accelerate and transformers."""

from collections.abc import Mapping

from streamplan.exporters.request import Exported, ExportRequest
from streamplan.formats.json_text import dump_json
from streamplan.heuristics.mapping.stages.modules import ModuleNotes, paths_to
from streamplan.heuristics.mapping.stages.units import devices_of, units_of
from streamplan.models.errors import listing, warn


def export(request: ExportRequest) -> Exported:
    graph, units = request.graph, units_of(request.graph, "device-map")
    devices, notes = devices_of(units, request.plan), ModuleNotes.of(graph)
    assert notes is not None  # or there would be no units
    if len(set(devices)) < 2:
        return dump_json({"": min(devices, default=0)})
    placed = {name: device for unit, device in zip(units, devices, strict=True) for name in unit.names}
    home = {
        weight: device
        for unit, device in zip(units, devices, strict=True)
        for op in unit.ops
        for weight in graph.ops[graph.index[op]].weights
    }
    rest = _rest(placed, {name: home.get(weight) for name, weight in notes.tensors.items()})
    if unread := [name for name, device in rest.items() if device is None]:
        warn(
            f"the planned run never reads {listing(unread, most=4)}, so the map puts that on device {devices[0]}, "
            "and the plan's memory does not count it"
        )
    return dump_json(placed | {name: devices[0] if device is None else device for name, device in rest.items()})


def _rest(placed: Mapping[str, int], tensors: Mapping[str, int | None]) -> dict[str, int | None]:
    """Cover the tensors outside the placed modules. Those that no op reads get None.

    Accelerate first moves all of a module to its device, so no key of a map may lie within another.
    """
    left = {name: device for name, device in tensors.items() if placed.keys().isdisjoint(paths_to(name))}
    below: dict[str, set[int | None]] = {}
    for name, device in left.items():
        for path in paths_to(name):
            below.setdefault(path, set()).add(device)
    containers = {path for name in placed for path in paths_to(name)}
    return {
        next(path for path in paths_to(name) if path not in containers and len(below[path]) == 1): device
        for name, device in left.items()
    }
