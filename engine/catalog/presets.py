"""Looks up hardware presets by name."""

import re
from functools import cache

from streamplan.catalog.ascend import CHIPS, ascend
from streamplan.catalog.cpu import cpu
from streamplan.catalog.cuda import GPUS, cuda
from streamplan.catalog.topologies import TOPOLOGIES, topology
from streamplan.models.errors import InputError, quote, suggestion
from streamplan.models.hardware import Hardware

ALIASES = {
    "ascend-910b": "ascend-910b2",
    "ascend-310p": "ascend-310p3",
    "ascend-310b": "ascend-310b1",
    "cuda": "cuda-a100",
}


def preset_names() -> list[str]:
    """List every preset, without aliases."""
    return [*CHIPS, *GPUS, *TOPOLOGIES, "cpu"]


def is_preset(name: str) -> bool:
    """Whether the name is meant as a preset. `cpu:` counts with any ending, so that `preset` can explain a bad one."""
    return _key(name).partition(":")[0] == "cpu" or _key(name) in _CHIP_OF


@cache
def preset(name: str) -> Hardware:
    """Look up a preset, ignoring case, separators and the `ascend` prefix: `Ascend910B3` is `ascend-910b3`."""
    key = _key(name)
    if key in _CHIP_OF:
        chip = _CHIP_OF[key]
        return (topology if chip in TOPOLOGIES else cuda if chip in GPUS else ascend)(chip)
    if key == "cpu":
        return cpu()
    if match := re.fullmatch(r"cpu:\s*([1-9][0-9]{0,3})", name.strip().casefold()):
        return cpu(int(match[1]))
    if key.startswith("cpu:"):
        raise InputError(f"hardware {quote(name)} has no usable core count; write it like cpu:8, from 1 to 9999")
    advice = suggestion(name, [*preset_names(), *ALIASES], "`streamplan hardware` lists the presets")
    raise InputError(f"there is no hardware preset {quote(name)}; {advice}")


def _key(name: str) -> str:
    return re.sub(r"[-_\s]", "", name.casefold()).removeprefix("ascend")


_CHIP_OF = {_key(name): ALIASES.get(name, name) for name in [*CHIPS, *TOPOLOGIES, *GPUS, *ALIASES]}
