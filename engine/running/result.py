"""The result of `streamplan.run`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from streamplan.running.outputs import Agreement
from streamplan.running.timing import Timing

PLANNED = "plan"


@dataclass(frozen=True, slots=True)
class Run:
    """A plan's measured time beside its simulated one and the baselines'. True if the outputs agree."""

    model: str
    device: str
    devices: int
    streams: int
    """On all devices together."""
    cores: int
    """Given to the framework's own threading."""
    warmups: int
    measured: Timing
    baselines: Mapping[str, Timing]
    predicted_ns: int
    predicted_from: Literal["profile", "this machine"]
    hardware: str
    """The name of the hardware whose costs the prediction used."""
    durations: str
    """Where its durations came from, in words."""
    agreement: Agreement

    def __bool__(self) -> bool:
        return bool(self.agreement)

    @property
    def prediction_error(self) -> float:
        """Predicted minus measured, as a share of the measured median."""
        return self.predicted_ns / max(1, self.measured.median_ns) - 1

    @property
    def speedups(self) -> Mapping[str, float]:
        """How many times as fast as each baseline the plan is, by medians."""
        return {name: timing.median_ns / max(1, self.measured.median_ns) for name, timing in self.baselines.items()}

    @property
    def fastest(self) -> str:
        """`plan`, or a baseline's name. A tie goes to the baseline."""
        timings = {**self.baselines, PLANNED: self.measured}
        return min(timings, key=lambda name: timings[name].median_ns)
