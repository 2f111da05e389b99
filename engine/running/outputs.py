"""Compares the outputs of two runs of a model."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamplan.models.errors import quote
from streamplan.running.backend import Model, Tensors

TOLERANCES = {"float64": 1e-7, "complex128": 1e-7, "float32": 1e-3, "complex64": 1e-3, "float16": 2e-2}
_COARSE_TOLERANCE = 5e-2
"""For bfloat16 and smaller."""


@dataclass(frozen=True, slots=True)
class Agreement:
    """The result of comparing outputs. It is true if they are equal, bit for bit or within their type's tolerance."""

    identical: bool = True
    largest_error: float = 0.0
    """Of any finite element, relative to its expected size plus the median size of its output's non-zero elements."""
    output: str | None = None
    """The output that differs, or else the one with the largest error."""
    mismatch: str | None = None
    """How that output differs."""
    skipped: tuple[str, ...] = ()
    """Outputs that were not compared, as the plain model does not repeat them."""

    def __bool__(self) -> bool:
        return self.mismatch is None


def compare_outputs(model: Model, got: Tensors, expected: Tensors) -> Agreement:
    """Compare two runs. Finite floats must be close; shapes, types and all other elements must be equal."""

    def compare(name: str) -> Agreement:
        if name not in got:
            return replace(_differs("it is missing"), output=name)
        found = _compare(model.to_array(got[name]), model.to_array(expected[name]))
        return found if found.identical else replace(found, output=name)

    return worst(map(compare, expected))


def worst(agreements: Iterable[Agreement]) -> Agreement:
    return max(agreements, key=lambda one: (not one, one.largest_error, not one.identical), default=Agreement())


def describe_mismatch(agreement: Agreement) -> str:
    return f"output {quote(agreement.output)} differs from the plain model's: {agreement.mismatch}"


class ExpectedOutputs:
    """The plain model's outputs. Those that differ between two plain runs, such as random ones, are left out."""

    def __init__(self, model: Model) -> None:
        self._model = model
        first, second = model.reference(), model.reference()
        self._outputs = {name: value for name, value in first.items() if compare_outputs(model, second, {name: value})}
        self.skipped = tuple(name for name in first if name not in self._outputs)

    def compare(self, got: Tensors) -> Agreement:
        return replace(compare_outputs(self._model, got, self._outputs), skipped=self.skipped)


def _differs(how: str, error: float = 0.0) -> Agreement:
    return Agreement(identical=False, largest_error=error, mismatch=how)


def _compare(got: object, expected: object) -> Agreement:
    if isinstance(expected, Mapping):
        if not isinstance(got, Mapping) or got.keys() != expected.keys():
            return _differs("it has other keys")
        return worst(_compare(got[key], expected[key]) for key in expected)
    if isinstance(expected, list | tuple):
        if not isinstance(got, list | tuple) or len(got) != len(expected):
            return _differs(f"it is not a sequence of {len(expected)}")
        return worst(map(_compare, got, expected))
    if isinstance(got, Mapping | list | tuple):
        return _differs("it is not one tensor")
    return _compare_arrays(np.asarray(got), np.asarray(expected))


def _compare_arrays(got: NDArray[Any], expected: NDArray[Any]) -> Agreement:
    if got.shape != expected.shape:
        return _differs(f"its shape is {list(got.shape)}, not {list(expected.shape)}")
    is_text = {got.dtype.kind, expected.dtype.kind} <= set("OSU")
    if got.dtype != expected.dtype and not is_text:
        return _differs(f"its type is {got.dtype}, not {expected.dtype}")
    if not is_text and got.tobytes() == expected.tobytes():
        return Agreement()
    shape, kind, got, expected = got.shape, got.dtype.name, got.ravel(), expected.ravel()
    largest = 0.0
    if "float" in kind or "complex" in kind:
        errors = _errors(got, expected)
        wrong, at = errors > TOLERANCES.get(kind, _COARSE_TOLERANCE), int(errors.argmax())
        largest = float(errors[np.isfinite(errors)].max(initial=0))
        if not wrong.any():
            return Agreement(identical=False, largest_error=largest)
    elif (wrong := got != expected).any():
        at = int(wrong.argmax())
    else:
        return Agreement()
    place = [int(index) for index in np.unravel_index(at, shape)]
    values = [quote(array[at]) if is_text else str(array[at]) for array in (got, expected)]
    how = f"{wrong.sum():,} of {wrong.size:,} elements are off; at {place} it is {values[0]}, not {values[1]}"
    return _differs(how, largest)


def _errors(got: NDArray[Any], expected: NDArray[Any]) -> NDArray[np.float64]:
    """Compute each element's error, relative to its expected size plus the median size.

    The median keeps elements near zero from failing on rounding, and a few huge ones from hiding all else.
    """
    wide = np.complex128 if expected.dtype.kind == "c" else np.float64
    with np.errstate(all="ignore"):
        got, expected = got.astype(wide), expected.astype(wide)
        sizes = np.abs(expected)
        usual = sizes[np.isfinite(sizes) & (sizes > 0)]
        typical = np.quantile(usual, 0.5, method="lower") if usual.size else 1.0
        errors: NDArray[np.float64] = np.abs(got - expected) / (sizes + typical)
    errors[np.isnan(errors)] = np.inf
    errors[(got == expected) | (np.isnan(got) & np.isnan(expected))] = 0
    return errors
