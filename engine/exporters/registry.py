"""The exporters by name. Each is a module with `export(request) -> Exported`, imported on use.

One that has the name of a target in `models/targets.py` gets only plans that the target obeys. Any other, such as a
viewer's, gets every valid plan.
"""

import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING

from streamplan.models.errors import InputError, listing, quote, suggestion

if TYPE_CHECKING:
    from streamplan.exporters.request import Exported, ExportRequest

EXPORTERS = {
    "ge-pass": "streamplan.exporters.ge_pass",
    "torch": "streamplan.exporters.pytorch.module",
    "torchair": "streamplan.exporters.pytorch.torchair_scopes",
    "recipe": "streamplan.exporters.recipe",
    "launch-list": "streamplan.exporters.launch_list",
    "onnx": "streamplan.exporters.onnx_model",
    "ort-streams": "streamplan.exporters.ort_streams",
    "vllm": "streamplan.exporters.vllm",
    "pipelining": "streamplan.exporters.split_points",
    "device-map": "streamplan.exporters.device_map",
    "trace": "streamplan.exporters.trace",
    "dot": "streamplan.exporters.dot",
}


def require_exporter(name: str) -> None:
    if name == "run":
        raise InputError('--to "run" needs no export; give the model and the plan to `streamplan run`')
    if name == "ge-option":
        raise InputError('"ge-option" needs no export; `streamplan solve --for ge-option` prints the flag for ATC')
    if name not in EXPORTERS:
        advice = suggestion(str(name), EXPORTERS, f"use one of {listing(list(EXPORTERS))}")
        raise InputError(f"--to {quote(name)} is unknown; {advice}")


def exporter(name: str) -> Callable[["ExportRequest"], "Exported"]:
    require_exporter(name)
    export: Callable[[ExportRequest], Exported] = importlib.import_module(EXPORTERS[name]).export
    return export
