"""The options that several commands share."""

import functools
import re
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple, TypeVar, get_args

import click

from streamplan.cli import shells
from streamplan.models.compilation import Fusions, Precision
from streamplan.models.targets import TARGETS

Command = TypeVar("Command", bound=Callable[..., Any])

CAPACITIES = click.Choice(["windows", "strict", "queue"])
ORDERS = click.Choice(["free", "fixed"])
OBJECTIVES = click.Choice(["latency", "throughput"])


def _together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def parse_dims(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> dict[str, int]:
    dims: dict[str, int] = {}
    for text in given:
        name, _, value = text.rpartition("=")
        if not name or not (value.isascii() and value.isdigit() and len(value) < 19):
            raise click.BadParameter(f"{text!r} is not NAME=VALUE with a whole number, such as seq=128.")
        if dims.setdefault(name, int(value)) != int(value):
            raise click.BadParameter(f"{name!r} is given two values.")
    return dims


class Reading(NamedTuple):
    """How to read a command's GRAPH: the arguments of `load_graph`."""

    hardware: str | None
    profile: tuple[str, ...]
    dims: dict[str, int]
    force: bool
    estimate_modes: bool
    duration_from: str | None
    precision: Precision | None
    fusions: Fusions | None


def graph_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options that go with a GRAPH. The command gets them as one argument, `reading`."""

    @functools.wraps(command)
    def with_reading(**arguments: Any) -> None:
        reading = Reading._make(arguments.pop(name) for name in Reading._fields)
        command(reading=reading, **arguments)

    return _together(
        click.option(
            "--hardware",
            metavar="PRESET|FILE",
            shell_complete=shells.presets,
            help="See `streamplan hardware`.  [default: the plan's, the graph's, the profile's, else ascend-910b]",
        ),
        click.option(
            "--profile",
            metavar="PATH",
            multiple=True,
            help="Take durations from it; without one they are estimated. Repeat it for runs under other core limits.",
        ),
        click.option(
            "--dim",
            "dims",
            metavar="NAME=VALUE",
            multiple=True,
            callback=parse_dims,
            help="Fix an open dimension; repeat it for each.",
        ),
        click.option("--force", is_flag=True, help="Take a profile even if less than half of it matches."),
        click.option("--estimate-modes", is_flag=True, help="Estimate how long ops take under any core limit."),
        click.option(
            "--duration-from",
            metavar="NAME[:UNIT]",
            help="The column or attribute that holds a table's or drawing's durations.  [default: duration_us]",
        ),
        click.option(
            "--precision",
            type=click.Choice(get_args(Precision)),
            help="Estimate in this type.  [default: the chip's usual one for ONNX on an accelerator, else the model's]",
        ),
        click.option(
            "--fusions",
            type=click.Choice(get_args(Fusions)),
            help="Estimate with a compiler's fusions.  [default: usual for ONNX on an accelerator, else none]",
        ),
    )(with_reading)


def _parse_bytes(_context: click.Context, _option: click.Parameter, text: str) -> int:
    if not (match := re.fullmatch(r"\s*([0-9]{1,18}(?:\.[0-9]{1,9})?)\s*(?:([kmgt])(i?))?b?\s*", text.lower())):
        raise click.BadParameter(f"{text!r} is not a size such as 1073741824, 512MiB or 1.5GB.")
    return int(Fraction(match[1]) * (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " "))


def optional_size(context: click.Context, option: click.Parameter, text: str | None) -> int | None:
    return None if text is None else _parse_bytes(context, option, text)


def methods_option(help_text: str) -> Callable[[Command], Command]:
    """Make the `--method` option. The command gets the names as one list, `methods`, or None for none."""
    return click.option(
        *("--method", "--methods", "methods"),
        metavar="NAME,...",
        multiple=True,
        callback=lambda _context, _option, given: [name.strip() for one in given for name in one.split(",")] or None,
        shell_complete=shells.method_lists,
        help=help_text,
    )


request_options = _together(
    click.option(
        "--for",
        "target",
        metavar="TARGET",
        shell_complete=shells.one_of(TARGETS),
        help=f"Use only what this runtime obeys: {', '.join(TARGETS)}.",
    ),
    click.option("--streams", metavar="CAPS", help="Caps on streams to sweep: 4, 1-8 or 1,2,4.  [default: 1-8]"),
    click.option("--devices", metavar="CAPS", help="Caps on devices to sweep.  [default: 1]"),
    click.option(
        "--objective", type=OBJECTIVES, default="latency", show_default=True, help="Throughput minimises the period."
    ),
    click.option(
        "--capacity",
        type=CAPACITIES,
        help="Ops never queue for cores in the predicted timeline, never at any durations, or may.  [default: windows]",
    ),
    click.option(
        "--order",
        type=ORDERS,
        help="Fixed is for runtimes, such as GE, that take only a stream id for each op.  [default: free]",
    ),
    click.option(
        "--solver",
        metavar="NAME",
        shell_complete=shells.one_of(["highs", "cbc"]),
        help="For milp: highs, cbc or an installed commercial one.  [default: highs]",
    ),
    click.option(
        "--core-limits/--no-core-limits", default=None, help="Let ops run in their slower modes.  [default: on]"
    ),
    click.option(
        "--time-limit", "time_limit_s", type=float, metavar="SECONDS", help="For the whole sweep.  [default: 10]"
    ),
    click.option(
        "--work-limit", type=int, metavar="N", help="Count work, not time, so that results repeat. 1000 is about 1 s."
    ),
    click.option("--workers", type=int, metavar="N", help="Threads to use.  [default: all cores]"),
    click.option("--seed", type=int, default=0, show_default=True, metavar="N", help="Seeds the search."),
    click.option(
        "--within", metavar="SHARE", help="Give the simplest plan that is at most this much slower, such as 1%."
    ),
    click.option("--robust", is_flag=True, help="Search for the plan that is fastest on average under noise."),
    click.option(
        "--noise", type=float, metavar="SHARE", help="How far durations deviate; 0 gives no spread.  [default: 0.1]"
    ),
    click.option(
        "--reserve-bytes",
        metavar="SIZE",
        default="0",
        callback=_parse_bytes,
        help="Memory on each device that weights and state must leave free.",
    ),
    click.option("--ignore-activations", is_flag=True, help="Only weights and state must fit a device's memory."),
    click.option("--min-devices", is_flag=True, help="Plan for the fewest devices that fit."),
    click.option("--group-layers", is_flag=True, help="Keep each layer, found from name scopes, on one device."),
    click.option(
        "--split-tensors", is_flag=True, help="Allow large MatMul and attention ops to be sharded over devices."
    ),
    click.option(
        "--compression", type=float, metavar="RATIO", help="Allow transfers to be compressed this many times."
    ),
    click.option("--codec-gb-s", type=float, metavar="RATE", help="How fast a device compresses and decompresses."),
    click.option("--fuse", is_flag=True, help="Merge element-wise, dispatch and combine ops where the plan gains."),
    click.option("--fuse-launch-us", type=float, metavar="US", help="What a launch costs.  [default: the roofline's]"),
    click.option("--fuse-gb-s", type=float, metavar="RATE", help="The memory's rate.  [default: the roofline's]"),
)

device_option = click.option(
    "--device",
    metavar="NAME",
    shell_complete=shells.one_of(["cpu", "cuda", "npu"]),
    help="For a PyTorch model: cpu, cuda or npu.",
)
stages_option = click.option("--stages", metavar="FILE.py", help="For live feeds: has a function for each stage.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
