"""Says how a model is taken to be compiled when its durations are estimated."""

from dataclasses import dataclass
from typing import Literal, get_args

from streamplan.models.costs import Roofline
from streamplan.models.errors import InputError, listing, quote

Precision = Literal["usual", "model", "fp64", "fp32", "tf32", "fp16", "bf16", "fp8"]
Fusions = Literal["usual", "none"]


@dataclass(frozen=True, slots=True)
class Compilation:
    """The user's choices, and what holds where there is none."""

    graph_compiler: bool = False
    """The model goes through a compiler such as ATC or TensorRT, which on an accelerator lowers and fuses unasked."""
    precision: Precision | None = None
    """A floating-point type, the chip's `usual` one in place of fp32, or the types of the `model`."""
    fusions: Fusions | None = None

    def __post_init__(self) -> None:
        for flag, value, choices in (("precision", self.precision, Precision), ("fusions", self.fusions, Fusions)):
            if value is not None and value not in get_args(choices):
                raise InputError(f"--{flag} is {quote(value)}; use one of {listing(get_args(choices), most=8)}")

    def dtype_for(self, dtype: str, rates: Roofline) -> str:
        """Return the type in which an op of this floating-point type runs."""
        precision = self.precision or ("usual" if self._is_automatic(rates) else "model")
        if precision == "usual":
            return rates.precision or dtype if dtype in ("fp32", "tf32") else dtype
        return dtype if precision == "model" else precision

    def fuses(self, rates: Roofline) -> bool:
        return self.fusions == "usual" if self.fusions else self._is_automatic(rates)

    def _is_automatic(self, rates: Roofline) -> bool:
        """Whether the compiler acts unasked. On a CPU, `run` cuts the model into pieces that it cannot fuse across."""
        return self.graph_compiler and rates.precision is not None and rates.max_cores_per_op != 1
