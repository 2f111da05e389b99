"""What a user asks of a solve."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

from streamplan.models.errors import InputError, listing, quote, suggestion
from streamplan.models.limits import MAX_CAP, MAX_DEVICES, MAX_SECONDS, MAX_SWEEP_ROWS, MAX_WHOLE, MAX_WORK, MAX_WORKERS
from streamplan.models.targets import GE_OPTION, target_named
from streamplan.models.values import count, positive, settle

Objective = Literal["latency", "throughput"]
Capacity = Literal["windows", "strict", "queue"]
Order = Literal["free", "fixed"]
Caps = int | str | Iterable[int]


def parse_caps(caps: Caps, option: str, most: int = MAX_CAP) -> tuple[int, ...]:
    """Ascending caps from `4`, `"1-8"`, `"1,2,4"` or any iterable of numbers."""
    if isinstance(caps, str):
        numbers: set[int] = set()
        for part in caps.split(","):
            match = re.fullmatch(r"\s*([0-9]{1,9})\s*(?:-\s*([0-9]{1,9})\s*)?", part)
            if not match or int(match[2] or match[1]) < int(match[1]):
                raise InputError(f"{option} {quote(caps)} is not understood; write it like 4, 1-8 or 1,2,4")
            numbers.update(range(int(match[1]), count(int(match[2] or match[1]), option, 1, most) + 1))
        caps = numbers
    checked = {count(cap, option, 1, most) for cap in (caps if isinstance(caps, Iterable) else [caps])}
    if not checked:
        raise InputError(f"{option} is empty; write it like 4, 1-8 or 1,2,4")
    return tuple(sorted(checked))


@dataclass(frozen=True, slots=True, init=False)
class Request:
    """The options of `solve`, checked, with the defaults that depend on each other filled in."""

    method: str
    solver: str | None
    """For `milp`: a solver that PuLP knows. None is HiGHS."""
    streams: tuple[int, ...]
    devices: tuple[int, ...]
    objective: Objective
    capacity: Capacity
    core_limits: bool
    order: Order
    time_limit_s: float | None
    work_limit: int | None
    """Replaces the clock, so that results repeat. A unit is roughly a millisecond of one core."""
    workers: int | None
    """None is every core that the process may use."""
    seed: int
    reserve_bytes: int
    """Memory on each device that weights and state must leave free. Activations may use it."""
    ignore_activations: bool
    """Only weights and state must fit a device's memory."""
    min_devices: bool
    """Stop the sweep at the fewest devices that fit."""
    group_layers: bool
    split_tensors: bool
    compression: float | None
    """Transfers may be made this many times smaller."""
    codec_gb_s: float | None
    """How fast a device compresses, or decompresses, counted in plain bytes."""
    robust: bool
    """Return the plan with the least mean value under noise, not the least value."""
    noise: float | None
    """The standard deviation of each duration, as a share of it. None is 0.1."""
    target: str | None
    """The runtime that must be able to obey the plan. It sets the defaults of the options that it cannot follow."""
    fuse: bool
    """Neighbouring element-wise, dispatch and combine ops may be merged into one."""
    fuse_launch_us: float | None
    """What a merge saves of each launch. None is the roofline's figure."""
    fuse_gb_s: float | None
    """The memory's rate, which prices the traffic that a merge saves. None is the roofline's."""
    within: float | None
    """Return the simplest plan that is at most this share slower than the best one found."""

    def __init__(
        self,
        *,
        method: str = "auto",
        solver: str | None = None,
        streams: Caps | None = None,
        devices: Caps | None = None,
        objective: Objective = "latency",
        capacity: Capacity | None = None,
        core_limits: bool | None = None,
        order: Order | None = None,
        time_limit_s: float | None = None,
        work_limit: int | None = None,
        workers: int | None = None,
        seed: int = 0,
        reserve_bytes: int = 0,
        min_devices: bool = False,
        group_layers: bool = False,
        split_tensors: bool = False,
        compression: float | None = None,
        codec_gb_s: float | None = None,
        robust: bool = False,
        noise: float | None = None,
        target: str | None = None,
        fuse: bool = False,
        fuse_launch_us: float | None = None,
        fuse_gb_s: float | None = None,
        ignore_activations: bool = False,
        within: float | str | None = None,
    ) -> None:
        if target is not None:
            can = target_named(target)
            is_many = devices is not None and parse_caps(devices, "--devices", MAX_DEVICES) != (1,)
            fixed, original = "derives order and events itself", "applies a plan to the original model"
            ranks = "ranks GE's plans by their latency"
            for able, why, is_asked, flag in (
                (not can.fixed_order, fixed, order == "free", "--order free"),
                (not can.fixed_order, fixed, capacity in ("windows", "strict"), f"--capacity {capacity}"),
                (can.core_limits != "never", "sets no core limits", core_limits, "--core-limits"),
                (can.several_devices, "drives one device", is_many, "--devices"),
                (can.several_devices, "drives one device", min_devices, "--min-devices"),
                (can.derived_graphs, original, split_tensors, "--split-tensors"),
                (can.derived_graphs, original, compression is not None, "--compression"),
                (can.derived_graphs, original, fuse, "--fuse"),
                (target != GE_OPTION, ranks, objective == "throughput", "--objective throughput"),
                (target != GE_OPTION, ranks, robust, "--robust"),
                (target != GE_OPTION, ranks, within is not None, "--within"),
            ):
                if is_asked and not able:
                    raise InputError(f"--for {target} {why}, so {flag} cannot apply; drop one of them")
            streams = can.default_streams if streams is None else streams
            order = "fixed" if can.fixed_order and order is None else order
            core_limits = False if can.core_limits == "never" else core_limits
        order = "free" if order is None else order
        core_limits = True if core_limits is None else core_limits
        capacity = capacity or ("queue" if order == "fixed" else "windows")
        _choose("--objective", objective, get_args(Objective))
        _choose("--capacity", capacity, get_args(Capacity))
        _choose("--order", order, get_args(Order))
        if order == "fixed" and capacity != "queue":
            raise InputError(f"--order fixed cannot add the events that --capacity {capacity} needs; drop one of them")
        time_limit_s = _time_limit(time_limit_s, work_limit)
        if streams is None:
            streams = 1 if objective == "throughput" else "1-8"
        if target is not None and (most := target_named(target).max_streams):
            streams = [min(cap, most) for cap in parse_caps(streams, "--streams")]
        if noise is not None and not (0 < noise <= 1 or (noise == 0 and not robust)):
            raise InputError(f"--noise is {noise}; give a share of each duration above 0 and up to 1, such as 0.1")
        if devices is None:
            devices = "1-64" if min_devices else 1
        _check_compression(compression, codec_gb_s)
        _check_fusion(fuse, fuse_launch_us, fuse_gb_s)
        settle(
            self,
            method=method,
            solver=solver,
            streams=parse_caps(streams, "--streams"),
            devices=parse_caps(devices, "--devices", MAX_DEVICES),
            objective=objective,
            capacity=capacity,
            core_limits=core_limits,
            order=order,
            time_limit_s=time_limit_s,
            work_limit=None if work_limit is None else count(work_limit, "--work-limit", 1, MAX_WORK),
            workers=None if workers is None else count(workers, "--workers", 1, MAX_WORKERS),
            seed=count(seed, "--seed", 0, MAX_WHOLE),
            reserve_bytes=count(reserve_bytes, "--reserve-bytes"),
            ignore_activations=ignore_activations,
            min_devices=min_devices,
            group_layers=group_layers,
            split_tensors=split_tensors,
            compression=compression,
            codec_gb_s=codec_gb_s,
            robust=robust,
            noise=noise,
            target=target,
            fuse=fuse,
            fuse_launch_us=fuse_launch_us,
            fuse_gb_s=fuse_gb_s,
            within=_within(within, robust),
        )
        if (rows := len(self.streams) * len(self.devices)) > MAX_SWEEP_ROWS:
            raise InputError(
                f"--streams and --devices make a sweep of {rows:,} rows, and the limit is {MAX_SWEEP_ROWS:,}; "
                "pick some caps, such as 1,2,4,8"
            )

    @property
    def may_derive(self) -> bool:
        """Whether its plan may be for another graph than the one that was given."""
        return bool(self.split_tensors or self.compression or self.fuse)


def _time_limit(time_limit_s: float | None, work_limit: int | None) -> float | None:
    if work_limit is not None:
        if time_limit_s is not None:
            raise InputError("--work-limit replaces --time-limit; give one of them")
        return None
    time_limit_s = 10.0 if time_limit_s is None else time_limit_s
    positive(time_limit_s, "--time-limit")
    if time_limit_s > MAX_SECONDS:
        raise InputError(f"--time-limit is {time_limit_s:g}; give at most {MAX_SECONDS} seconds")
    return time_limit_s


def _within(within: float | str | None, robust: bool) -> float | None:
    """A share from `0.01`, `"0.01"` or `"1%"`. A bare 1 is refused, since whoever writes it means 1%."""
    if within is None:
        return None
    if robust:
        raise InputError("--robust and --within each choose the plan, by different measures; drop one of them")
    match = re.fullmatch(r"\s*([0-9]{1,9}\.?[0-9]{0,20}|\.[0-9]{1,20})\s*(%?)\s*", str(within))
    share = within if isinstance(within, float) else float(f"{match[1]}e-{2 * len(match[2])}") if match else -1
    if not 0 <= share < 1:
        raise InputError(f"--within is {quote(within)}; give a share from 0 to below 100%, such as 1% or 0.01")
    return abs(share)


def _check_compression(compression: float | None, codec_gb_s: float | None) -> None:
    if (compression is None) != (codec_gb_s is None):
        raise InputError("--compression and --codec-gb-s go together; give both, or neither")
    if compression is not None and codec_gb_s is not None:
        positive(codec_gb_s, "--codec-gb-s")
        if not 1 < compression < math.inf:
            raise InputError(f"--compression is {compression}; give a ratio above 1, such as 2 for half the bytes")


def _check_fusion(fuse: bool, launch_us: float | None, gb_s: float | None) -> None:
    if not fuse and (launch_us, gb_s) != (None, None):
        raise InputError("--fuse-launch-us and --fuse-gb-s are the costs for --fuse; add that, or leave them out")
    if launch_us is not None and not 0 <= launch_us <= 10**9:
        raise InputError(f"--fuse-launch-us is {launch_us}; give the microseconds that a launch takes, such as 2")
    if gb_s is not None:
        positive(gb_s, "--fuse-gb-s")


def _choose(option: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        advice = suggestion(str(value), choices, f"use one of {listing(choices)}")
        raise InputError(f"{option} {quote(value)} is unknown; {advice}")
