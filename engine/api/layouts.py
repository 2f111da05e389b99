"""`layouts`, which sweeps the ways to spread a language model over devices."""

import math
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from streamplan.catalog.fitting import DEFAULT, for_hardware
from streamplan.driver.layouts.results import Layouts, Workload
from streamplan.driver.layouts.sweep import sweep_layouts
from streamplan.formats.content import read_bytes
from streamplan.formats.documents import reading
from streamplan.importers.pytorch.hugging_face import MAX_SIZE, ConfigSource
from streamplan.importers.pytorch.steps import NotServedError
from streamplan.importers.registry import import_source
from streamplan.loading.input_files import config_in
from streamplan.loading.sources import FilePath, load_hardware
from streamplan.models.errors import InputError, quote, suggestion, warn
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.limits import MAX_DEVICES
from streamplan.models.plan import ReadWith
from streamplan.models.request import Caps, parse_caps
from streamplan.models.values import count
from streamplan.system.collector import collector_relaxed

BATCHES = (1, 2, 4, 8, 16, 32, 48, 64, 96, 128, 192, 256)
SEQUENCE = OUTPUT = 1024
RESERVED_SHARE = 10
"""vLLM leaves about one such part of a device's memory alone."""
_USUAL_SERVER = 8
_DIMS = ("batch", "sequence", "past")


def layouts(
    config: FilePath,
    hardware: Hardware | FilePath | None = None,
    *,
    devices: Caps | None = None,
    dims: Mapping[str, int] | None = None,
    output_tokens: int | None = None,
    max_first_token_ms: float | None = None,
    max_token_ms: float | None = None,
    reserve_bytes: int | None = None,
    progress: Callable[[float], None] | None = None,
) -> Layouts:
    """Simulate each layout of a Hugging Face config on each count of devices, and pick the best within the limits.

    `dims` has the prompt's `sequence`, a decode step's `batch`, which is searched if left out, and its `past`, by
    default the prompt and half of the answer.
    The result's `best` and `plan` are None if no layout fits or meets the limits, and its `reason` then says why.
    """
    machine, where = load_hardware(DEFAULT if hardware is None else hardware), os.fspath(config_in(config))
    counts = parse_caps(
        f"1-{min(MAX_DEVICES, machine.device_count or _USUAL_SERVER)}" if devices is None else devices,
        "--devices",
        MAX_DEVICES,
    )
    if machine.memory_bytes is None:
        raise InputError(f"the hardware {quote(machine.name)} has no memory_bytes, which limit the cache; add them")
    workload = replace(
        _sizes(dims or {}, OUTPUT if output_tokens is None else count(output_tokens, "--output-tokens", 1, MAX_SIZE)),
        max_first_token_ns=_limit_ns(max_first_token_ms, "--max-first-token-ms"),
        max_token_ns=_limit_ns(max_token_ms, "--max-token-ms"),
        reserve_bytes=count(
            machine.memory_bytes // RESERVED_SHARE if reserve_bytes is None else reserve_bytes, "--reserve-bytes"
        ),
    )
    data = read_bytes(where)
    with reading(where):
        source = import_source(data, where)
    if not isinstance(source, ConfigSource):
        raise InputError(f"{where} is no Hugging Face config.json; give one, or use `solve --for vllm`")
    if counts[-1] > _USUAL_SERVER and machine.devices_per_node is None and machine.device_count is None:
        warn(
            f"the hardware {quote(machine.name)} has no nodes, so all {counts[-1]} devices count as one server's; "
            "for servers joined by a network, see `streamplan hardware`"
        )

    def build(sizes: Mapping[str, int]) -> Graph:
        with reading(where):
            try:
                return for_hardware(source.build(sizes), machine)
            except InputError as error:
                if isinstance(cause := error.__context__, NotServedError):
                    raise InputError(f"it has no decode step to lay out, because {cause}; use `solve`") from None
                raise

    with collector_relaxed():
        found = sweep_layouts(build, machine, counts, workload, progress)
    if found.plan is None or found.best is None:
        return found
    read_with = ReadWith(Path(where).name, {"dims": {"batch": found.best.batch, "past": workload.past}})
    return replace(found, plan=replace(found.plan, read_with=read_with))


def _sizes(dims: Mapping[str, int], output: int) -> Workload:
    for name, size in dims.items():
        if name not in _DIMS:
            raise InputError(
                f"--dim {quote(name)} is unknown; {suggestion(name, _DIMS, 'set batch, sequence or past')}"
            )
        count(size, f"--dim {name}", 1, MAX_SIZE)
    sequence = dims.get("sequence", SEQUENCE)
    batches = (dims["batch"],) if "batch" in dims else BATCHES
    return Workload(sequence=sequence, output=output, past=dims.get("past", sequence + output // 2), batches=batches)


def _limit_ns(limit_ms: float | None, flag: str) -> int | None:
    if limit_ms is not None and not 0 < limit_ms < 1e12:
        raise InputError(f"{flag} is {limit_ms:g}; give milliseconds above 0, such as 50")
    return None if limit_ms is None else math.ceil(limit_ms * 1e6)
