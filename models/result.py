"""The figures that a solve reports. They are only information: whatever reads a plan simulates it again."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from immutabledict import immutabledict

from streamplan.models.values import EMPTY, settle

Status = Literal["optimal", "feasible", "infeasible", "unknown"]


@dataclass(frozen=True, slots=True)
class DeviceUse:
    """The time, memory and traffic of one device under a plan."""

    device: int
    busy_ns: int
    """The sum of its ops' durations."""
    resident_bytes: int
    """Weights and state."""
    peak_activation_bytes: int
    """The most that the payloads alive on it at one simulated instant add up to, over all passes in flight."""
    sent_bytes: int
    memory_bytes: int | None
    """What the device has."""

    @property
    def peak_bytes(self) -> int:
        return self.resident_bytes + self.peak_activation_bytes

    @property
    def excess_bytes(self) -> int:
        """How far the peak passes the memory."""
        return 0 if self.memory_bytes is None else max(0, self.peak_bytes - self.memory_bytes)


@dataclass(frozen=True, slots=True)
class Replicas:
    """Copies of a smaller plan, side by side."""

    copies: int
    devices: int
    """For each copy."""
    period_ns: int
    """Of all copies together."""


@dataclass(frozen=True, slots=True)
class Spread:
    """A plan's simulated makespan, or period, over runs in which every op's duration is off at random."""

    noise: float
    """The standard deviation of a duration, as a share of it."""
    samples: int
    mean_ns: int
    p5_ns: int
    p50_ns: int
    p95_ns: int


@dataclass(frozen=True, slots=True)
class Capture:
    """What capturing the graph is worth, where the host's launches hold an eager run back."""

    eager_ns: int
    """One stream, launched op by op."""
    one_stream_ns: int
    """One stream, captured."""
    planned_ns: int
    """The best plan found, captured."""
    streams: int
    """That plan's."""
    assumed: bool
    """The result's own plan and figures are of the captured graph. Otherwise they are of an eager run."""
    measured: bool = False
    """`eager_ns` is the step of the graph's profile. All else is simulated."""


@dataclass(frozen=True, slots=True)
class Uncertainty:
    """How far the speed-up may be off, since durations are estimates. Its figures are simulated."""

    estimated_share: float
    """Of the ops' time."""
    errors_measured: bool
    """The errors were drawn from those measured for the hardware, and not from assumed ones."""
    speedup_low: float | None = None
    speedup_high: float | None = None
    """With `speedup_low`, it holds the plan's speed-up in nine of ten draws."""
    potential: float | None = None
    """Where the plan is not sure to gain: the most that streams could gain on a favourable draw."""
    needs_profile: bool = False
    """The estimates cannot say whether more streams pay."""


@dataclass(frozen=True, slots=True)
class Merge:
    """Ops that were made one kernel, or two that were left apart."""

    members: tuple[str, ...]
    apart_ns: int
    """The sum of their durations, and the gaps between them."""
    fused_ns: int | None = None
    """Estimated. None if they may not merge."""
    otherwise_ns: int | None = None
    """The simulated value of the best plan found in which this was decided the other way."""
    op: str | None = None
    """The fused op's name."""
    reason: str | None = None
    """Why it was declined."""


@dataclass(frozen=True, slots=True)
class Fusion:
    """The merges that `fuse` made and declined, and the two costs that it assumed."""

    launch_ns: int
    memory_gb_s: float
    unfused_ns: int | None = None
    """The simulated value of the best plan found with no merge."""
    merged: tuple[Merge, ...] = ()
    declined: tuple[Merge, ...] = ()


@dataclass(frozen=True, slots=True)
class GeCandidate:
    """A value of GE's multi-stream option, and the simulated figures of the plan that GE makes under it."""

    option: str
    makespan_ns: int
    streams: int
    events: int


@dataclass(frozen=True, slots=True)
class GeChoice:
    """How the value of GE's multi-stream option was chosen."""

    candidates: tuple[GeCandidate, ...]
    """The distinct plans that are worth measuring on the device, the best first, and GE's default."""
    plans: int
    """How many distinct plans were simulated."""
    complete: bool
    """Every value within the caps on streams was tried."""
    pass_ns: int | None = None
    """The simulated makespan of the best plan found for a custom stream pass."""
    chip_supported: bool | None = None
    """Whether ATC's manual lists the chip as supporting the option. None if the hardware is no Ascend preset."""


@dataclass(frozen=True, slots=True)
class Alternative:
    """The simulated figures of a plan that is simpler than every faster one that was found."""

    value_ns: int
    """The makespan, or under the throughput objective the period."""
    devices: int
    streams: int
    events: int
    core_limits: int
    chosen: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Score:
    """The simulated figures of the best plan found, if any, beside the proven bound."""

    status: Status
    makespan_ns: int | None = None
    period_ns: int | None = None
    """Under the throughput objective, where the bound and the status speak of it."""
    lower_bound_ns: int | None = None
    queued_ns: int | None = None
    events: int | None = None
    method: str | None = None
    """The planner that found the plan."""
    reason: str | None = None
    """Why there is no plan, or why one stream is the answer."""

    @property
    def value_ns(self) -> int | None:
        return self.makespan_ns if self.period_ns is None else self.period_ns

    @property
    def gap(self) -> float | None:
        """value / bound - 1: the most by which the plan can be slower than the best one."""
        if self.value_ns is None or self.lower_bound_ns is None:
            return None
        if self.value_ns == self.lower_bound_ns:
            return 0.0
        return self.value_ns / self.lower_bound_ns - 1 if self.lower_bound_ns else None


@dataclass(frozen=True, slots=True, kw_only=True)
class SweepRow(Score):
    """The best plan with at most `devices` devices and `streams` streams on each."""

    devices: int
    streams: int
    streams_used: int | None = None
    devices_used: int | None = None
    moved_bytes: int | None = None
    """This field and those below are filled in a sweep over devices."""
    balance: float | None = None
    """The mean busy time of the devices used, over the busiest one's."""
    peak_memory_bytes: int | None = None
    """Weights, state and live activations on the fullest device."""
    efficiency: float | None = None
    """Throughput for each of the row's `devices`, against that on the fewest devices that fit."""
    replicas: Replicas | None = None
    """Under throughput, if they beat the row's own plan."""
    baselines_ns: Mapping[str, int] = EMPTY
    """The baselines' values on exactly that many devices."""

    def __post_init__(self) -> None:
        settle(self, baselines_ns=immutabledict(self.baselines_ns))


@dataclass(frozen=True, slots=True, kw_only=True)
class Result(Score):
    """The best plan of the whole sweep, the most robust or the simplest. `devices` and `streams` are what it uses."""

    devices: int | None = None
    streams: int | None = None
    devices_worth_having: int | None = None
    """The fewest that come within 5% of the best plan."""
    single_stream_ns: int | None = None
    """All ops on one stream, whatever their labels."""
    durations: str | None = None
    """Whether the op durations were measured, estimated or given, and on what."""
    interrupted: bool = False
    streams_kept: bool = False
    """The user gave the streams, so the bound and the status speak only of plans with those."""
    spread: Spread | None = None
    uncertainty: Uncertainty | None = None
    usage: tuple[DeviceUse, ...] = ()
    sweep: tuple[SweepRow, ...] = ()
    fusion: Fusion | None = None
    ge_option: str | None = None
    """Under the target `ge-option`: the value that gives this plan. The bound and the status speak of all plans of
    fixed order, which a custom pass could make, not only of GE's."""
    ge_choice: GeChoice | None = None
    capture: Capture | None = None
    conflict: tuple[int, ...] = ()
    """With no plan: the positions, in the graph's `constraints`, of a minimal set that leaves none."""
    with_queueing_ns: int | None = None
    """The value of a better plan that the request forbids, because its ops queue for cores or share them."""
    trade_off: tuple[Alternative, ...] = ()
    """Under `within`: from the fastest plan to the simplest."""

    def speedup_of(self, score: Score) -> float | None:
        """How many times as fast as one stream a row of the sweep is."""
        if score.value_ns is None or self.single_stream_ns is None:
            return None
        return self.single_stream_ns / score.value_ns if score.value_ns else 1.0

    @property
    def speedup(self) -> float | None:
        return self.speedup_of(self)
