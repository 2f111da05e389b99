"""The `pipelining` export: the modules at which `torch.distributed.pipelining` begins each stage."""

from itertools import groupby

from streamplan.exporters.request import Exported, ExportRequest
from streamplan.formats.json_text import dump_json
from streamplan.heuristics.mapping.stages.units import devices_of, units_of


def export(request: ExportRequest) -> Exported:
    units = units_of(request.graph, "pipelining")
    placed = zip(devices_of(units, request.plan), units, strict=True)
    firsts = [next(stage) for _, stage in groupby(placed, lambda pair: pair[0])]
    return dump_json(
        {
            "split_spec": {unit.names[0]: "BEGINNING" for _, unit in firsts[1:]},
            "devices": [device for device, _ in firsts],
        }
    )
