"""Gives the presets the constants that `scripts/fit_presets.py` fitted to public measurements."""

import json
from functools import cache
from pathlib import Path
from typing import Any

from streamplan.catalog.sheet import Figure, assumed, measured_by_others

CONSTANTS = Path(__file__).with_name("fitted.json")
FIT_OF = {
    **{f"cuda-{name}": f"cuda-{name}" for name in ("h100", "a100", "v100", "b200")},
    **{f"ascend-{name}": f"ascend-{name}" for name in ("910-9362", "910b2", "950dt", "910b-gen1")},
    "ascend-910b4": "ascend-910-9362",
}
"""The chips that were recorded, and the fit that their recordings go into."""
BORROWED_ERROR = 1.5
"""A chip that borrows a relative's constants is taken to err so many times as much."""


@cache
def _fits() -> dict[str, Any]:
    fits: dict[str, Any] = json.loads(CONSTANTS.read_bytes())
    return fits


def fitted_figures(chip: str, relative: str) -> dict[str, Figure]:
    """Return the chip's fitted constants, or those of its `relative` if it was never recorded."""
    fit = _fits().get(FIT_OF.get(chip, relative))
    if fit is None:
        return {}
    if chip in FIT_OF:
        return {
            f"roofline.{field}": (measured_by_others if source["fitted"] else assumed)(fit[field], source["note"])
            for field, source in fit["sources"].items()
        }
    note = f"no public recording; taken from {relative}"
    figures = {f"roofline.{field}": assumed(fit[field], note) for field in fit["sources"]}
    error = {level: round(BORROWED_ERROR * spread, 2) for level, spread in fit["error"].items()}
    return figures | {"roofline.error": assumed(error, f"{BORROWED_ERROR:g} times that of {relative}")}
