"""The `vllm` export: a shell script that serves the model with a layout's sizes and stages."""

import os
import shlex
from collections import Counter
from collections.abc import Sequence

from streamplan.exporters.request import Exported, ExportRequest
from streamplan.formats.content import read_bytes, read_head
from streamplan.formats.json_text import parse_json
from streamplan.heuristics.mapping.stages.units import devices_of, units_of
from streamplan.importers.registry import importer_of
from streamplan.models.errors import InputError
from streamplan.models.hardware import Hardware
from streamplan.models.layout import Layout, vllm_refusal
from streamplan.models.targets import ASCEND_POOLS

_LAYER_COUNTS = ("num_hidden_layers", "n_layer", "n_layers", "num_layers")


def export(request: ExportRequest) -> Exported:
    units, stages = units_of(request.graph, "vllm"), Counter[int]()
    for unit, device in zip(units, devices_of(units, request.plan), strict=True):
        stages[device] += len(unit.names)
    layout, layers, model = Layout(pipeline=len(stages), layers=tuple(stages.values())), stages.total(), None
    if request.source and (importer_of(read_head(request.source)) or "").endswith("hugging_face"):
        layers = _layers_in(request.source) or layers
        model = os.path.abspath(request.source.parent)
    if reason := vllm_refusal(layout, layers=layers):
        raise InputError(f"vllm cannot run this plan: {reason}; plan the whole of a decoder-only model")
    if (sizes := request.plan.layout) is None:
        return serve_script(layout, request.hardware, model, list(stages))
    # Its heads and experts were held to vLLM's rules when one rank's graph was made.
    if sizes.layers != layout.layers:
        raise InputError("the layers of the plan's layout are not those of its streams; solve it again")
    return serve_script(sizes, request.hardware, model)


def serve_script(layout: Layout, hardware: Hardware, model: str | None = None, devices: Sequence[int] = ()) -> bytes:
    """Write the script for a layout that `vllm_refusal` accepts.

    `model` is served unless the script is given another. `devices` are the ranks' devices, by default the first ones.
    """
    is_ascend = not ASCEND_POOLS.isdisjoint(hardware.resources)
    usage = 'echo "usage: $0 MODEL [options of vllm serve]" >&2; exit 2'
    lines = [
        "#!/bin/sh",
        f"# Serves a model with {'vllm-ascend' if is_ascend else 'vLLM'}, in a layout that streamplan chose.",
        f"# Usage: sh SCRIPT {'MODEL' if model is None else '[MODEL]'} [options of vllm serve]",
        'case "${1:--}" in',
        f"  -*) {usage if model is None else f'model={shlex.quote(model)}'} ;;",
        "  *) model=$1; shift ;;",
        "esac",
    ]
    if list(devices) != list(range(len(devices))):
        visible = "ASCEND_RT_VISIBLE_DEVICES" if is_ascend else "CUDA_VISIBLE_DEVICES"
        lines.append(f'export {visible}="${{{visible}:-{",".join(map(str, devices))}}}"')
    flags = [
        f"--tensor-parallel-size {layout.tensor}",
        f"--pipeline-parallel-size {layout.pipeline}",
        f"--data-parallel-size {layout.data}",
        *["--enable-expert-parallel"] * (layout.expert > 1),
    ]
    if layout.requests:  # Without the second, vLLM stops unless the cache holds the model's longest context.
        flags += [f"--max-num-seqs {layout.requests}", "--max-model-len=-1"]
    lines.append(f"export VLLM_PP_LAYER_PARTITION={','.join(map(str, layout.layers))}")
    lines.append(" \\\n  ".join(['exec vllm serve "$model"', *flags, '"$@"']))
    return os.fsencode("\n".join(lines) + "\n")


def _layers_in(path: os.PathLike[str]) -> int | None:
    """Read the number of layers that vLLM will count, if the config gives it."""
    config = parse_json(read_bytes(path), os.fspath(path))
    if config.get("is_encoder_decoder"):
        raise InputError(f"{os.fspath(path)}: vllm has no stages for an encoder-decoder model; use --for pipelining")
    text = config["text_config"] if isinstance(config.get("text_config"), dict) else config
    return next((text[key] for key in _LAYER_COUNTS if isinstance(text.get(key), int)), None)
