"""What any profile boils down to."""

from dataclasses import dataclass

from streamplan.importers.source import Kernel


@dataclass(frozen=True, slots=True)
class RuntimeProfile:
    kernels: tuple[Kernel, ...]
    """Each once, in the order in which they started."""
    runtime: str
    device: str
    """`CPU`, or the runtime's word for what else ran the kernels."""
    runs: int
    """How many runs the durations are the median of."""

    @property
    def on_cpu(self) -> bool:
        return self.device == "CPU"

    def describe(self, matched: str) -> str:
        runs = f"median of {self.runs} runs" if self.runs > 1 else "one run"
        return f"{self.runtime} on {self.device} ({runs}, {matched} of the profile's time matched)"
