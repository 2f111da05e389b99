"""Reads and validates a pipeline file of the kind `kernel`."""

import keyword
import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Annotated, Any, Literal, Required, get_args

from pydantic import Discriminator, Tag, with_config
from typing_extensions import TypedDict

from streamplan.catalog.presets import preset
from streamplan.formats.documents import Format, stem
from streamplan.formats.fields import CLOSED, FULL, SHORT, WANTED, Items, Microseconds, Natural, Rate, Whole
from streamplan.formats.graph_json import named_hardware
from streamplan.formats.pipeline_json import Heading, require_dims
from streamplan.models.errors import InputError, listing, quote, suggestion
from streamplan.models.hardware import Hardware
from streamplan.models.values import count, to_ns
from streamplan.pipelines.kernel.core import GLOBAL_MEMORY, Core, Pipe, core_of
from streamplan.pipelines.kernel.formula import Formula
from streamplan.pipelines.kernel.model import Axis, KernelStage, RingBuffer, TiledKernel, When

MAX_DEPTH, MAX_TASKS, MAX_TILINGS = 8, 64, 20_000

Arithmetic = Annotated[
    Annotated[float, Tag(SHORT)] | Annotated[str, Tag(FULL)],
    Discriminator(
        lambda value: {int: SHORT, float: SHORT, str: FULL}.get(type(value)),
        custom_error_type=WANTED,
        custom_error_message='a number, or a formula such as "2 * tm * tk"',
    ),
]


@with_config(CLOSED)
class TileJson(TypedDict):
    """One loop: its extent, and the tile sizes to try."""

    of: Arithmetic
    sizes: Items[Natural]


@with_config(CLOSED)
class KernelStageJson(TypedDict, total=False):
    """Instructions on one pipe, with their `work` or their `duration_us`."""

    name: Required[str]
    pipe: Required[str]
    when: When
    work: Arithmetic
    duration_us: Arithmetic
    instructions: Arithmetic
    uncached_bytes: Arithmetic


@with_config(CLOSED)
class KernelBufferJson(TypedDict, total=False):
    """Slots of `bytes` each, which the `stages` use in turn."""

    name: Required[str]
    memory: Required[str]
    bytes: Required[Arithmetic]
    stages: Required[Items[str]]
    depths: Items[Natural]


@with_config(CLOSED)
class PipeJson(TypedDict, total=False):
    per_cycle: Rate
    fixed_cycles: Whole


@with_config(CLOSED)
class CoreJson(TypedDict, total=False):
    """Overrides the chip's figures."""

    cores: Natural
    mhz: Rate
    memory_gb_s: Rate
    memories: dict[str, Whole]
    pipes: dict[str, PipeJson]
    flag_ids: Natural
    flag_latency_us: Microseconds


@with_config(CLOSED)
class KernelJson(Heading, total=False):
    """A tiled kernel, with the tile sizes and depths to try."""

    kind: Required[Literal["kernel"]]
    sizes: dict[str, Natural]
    tiles: Required[dict[str, TileJson]]
    inner: Required[str]
    stages: Required[Items[KernelStageJson]]
    buffers: Required[Items[KernelBufferJson]]
    depths: Items[Natural]
    core: CoreJson


KERNEL = Format("pipeline", KernelJson)


def kernel_from_json(document: Any, where: str, hardware: Hardware | None, dims: Mapping[str, int]) -> TiledKernel:
    checked = KERNEL.validate(document)
    chip = hardware or named_hardware(checked.get("hardware"), preset) or preset("ascend-910b")
    core = _overridden(core_of(chip), checked.get("core", {}))
    sizes, tiles = checked.get("sizes", {}), checked["tiles"]
    names = [*sizes, *tiles, *(f"{tile}_count" for tile in tiles), "cores", "vector_cores"]
    for name in names:
        if not (name.isidentifier() and name.isascii()) or keyword.iskeyword(name):
            raise InputError(f"{quote(name)} cannot stand in a formula; use a name such as tile_m")
    pinnable = [*(buffer["name"] for buffer in checked["buffers"]), "depth"]
    _require_distinct([*names, *pinnable], "sizes, tiles, buffers and built-in names")
    require_dims(dims, [*sizes, *tiles, *pinnable, "cores"])
    for name, value in dims.items():
        count(value, f"--dim {name}", 1)
    core = replace(core, cores=dims.get("cores", core.cores))
    values = {name: dims.get(name, size) for name, size in sizes.items()}
    values |= {"cores": core.cores, "vector_cores": core.vector_cores}
    _require_known(checked["inner"], tiles, '"inner" names the tile')
    axes = {name: _axis(name, tile, values, dims) for name, tile in tiles.items()}
    if (tilings := math.prod(len(axis.choices) for axis in axes.values())) > MAX_TILINGS:
        raise InputError(f"the tile sizes make {tilings:,} tilings; give fewer, for at most {MAX_TILINGS:,}")
    count(len(checked["stages"]), "the number of stages", 1, MAX_TASKS)
    _require_distinct((stage["name"] for stage in checked["stages"]), "stages")
    tasks = [_task(stage, core, names) for stage in checked["stages"]]
    tasks.sort(key=lambda task: get_args(When).index(task.when))
    if not any(task.when == "each" for task in tasks):
        raise InputError('no stage runs in the inner loop; leave "when" out of one')
    rings = []
    for buffer in checked["buffers"]:
        pinned = dims.get(buffer["name"], dims.get("depth") if len(buffer["stages"]) > 1 else None)
        usual = checked.get("depths", [1, 2, 3]) if len(buffer["stages"]) > 1 else [1]
        rings.append(_ring(buffer, [pinned] if pinned else buffer.get("depths", usual), tasks, core, names))
    return TiledKernel(
        checked.get("name", stem(where)), core, values, axes, checked["inner"], tuple(tasks), tuple(rings)
    )


def _overridden(core: Core, given: CoreJson) -> Core:
    fields: dict[str, Any] = dict(given)
    pipes = dict(core.pipes)
    for name, rates in fields.pop("pipes", {}).items():
        if name not in pipes and "per_cycle" not in rates:
            advice = suggestion(name, pipes, 'to add it, give its "per_cycle"')
            raise InputError(f"{core.chip} has no pipe {quote(name)}; {advice}")
        pipes[name] = pipes.get(name, Pipe(1, 0))._replace(**rates)
    if "flag_latency_us" in fields:
        fields["flag_latency_ns"] = to_ns(fields.pop("flag_latency_us"))
    fields["memories"] = {**core.memories, **given.get("memories", {})}
    named = [*(key for key in given if key not in ("pipes", "memories")), *given.get("memories", ())]
    named += [f"{name} {key}" for name, rates in given.get("pipes", {}).items() for key in rates]
    return replace(core, pipes=pipes, given=tuple(named), **fields)


def _axis(name: str, tile: TileJson, values: Mapping[str, int], dims: Mapping[str, int]) -> Axis:
    what = f"the extent of tile {quote(name)}"
    extent = count(math.ceil(Formula(tile["of"], what, values)(values)), what, 1)
    count(len(tile["sizes"]), f"the number of sizes of tile {quote(name)}", 1)
    sizes = [dims[name]] if name in dims else tile["sizes"]
    return Axis(extent, tuple(sorted({min(size, extent) for size in sizes})))


def _task(stage: KernelStageJson, core: Core, names: Collection[str]) -> KernelStage:
    this, fields = f"stage {quote(stage['name'])}", dict[str, Any]({"instructions": 1, **stage})
    pipe = stage["pipe"] if stage["pipe"] in core.pipes else core.aliases.get(stage["pipe"], stage["pipe"])
    _require_known(pipe, core.pipes, f"{this} is on the pipe")
    if ("work" in stage) == ("duration_us" in stage):
        raise InputError(f'{this} needs one of "work" and "duration_us"; give exactly one')

    def formula(key: str) -> Formula:
        return Formula(fields[key], f'the "{key}" of {this}', names)

    work, duration_us, uncached = (
        formula(key) if key in stage else None for key in ("work", "duration_us", "uncached_bytes")
    )
    uncached = uncached or (work if core.pipes[pipe].reaches_memory else None)
    return KernelStage(
        stage["name"], pipe, stage.get("when", "each"), work, duration_us, formula("instructions"), uncached
    )


def _ring(
    buffer: KernelBufferJson, depths: list[int], tasks: Sequence[KernelStage], core: Core, names: list[str]
) -> RingBuffer:
    this, index = f"buffer {quote(buffer['name'])}", {task.name: at for at, task in enumerate(tasks)}
    _require_known(buffer["memory"], [*core.memories, GLOBAL_MEMORY], f"{this} is in the memory")
    count(len(buffer["stages"]), f"the number of stages of {this}", 1)
    count(len(depths), f"the number of depths of {this}", 1)
    for name in buffer["stages"]:
        _require_known(name, index, f"{this} names the stage")
    for first, second in pairwise(buffer["stages"]):
        if index[first] >= index[second]:
            raise InputError(
                f"{this} goes from {quote(first)} to {quote(second)}, which does not come later; "
                "list stages in the order in which they run"
            )
    users = tuple(index[name] for name in buffer["stages"])
    looping = [tasks[user].name for user in users if tasks[user].when == "each"]
    if 1 < len(looping) < len(users):
        raise InputError(f"{this} is held for a whole tile, so {listing(looping)} cannot share it; split it in two")
    choices = tuple(sorted({count(depth, f"the depth of {this}", 1, MAX_DEPTH) for depth in depths}))
    size_bytes = Formula(buffer["bytes"], f'the "bytes" of {this}', names)
    return RingBuffer(buffer["name"], buffer["memory"], size_bytes, users, choices, len(looping) < len(users))


def _require_known(name: str, known: Collection[str], what: str) -> None:
    if name not in known:
        advice = suggestion(name, known, f"use one of {listing(list(known))}" if known else "add it")
        raise InputError(f"{what} {quote(name)}, which is unknown; {advice}")


def _require_distinct(names: Iterable[str], what: str) -> None:
    for name, uses in Counter(names).items():
        if uses > 1:
            raise InputError(f"{quote(name)} stands twice among the {what}; give each its own name")
