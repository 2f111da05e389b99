"""Turns the keyword options of `solve` and `compare` into a `Request`."""

from dataclasses import replace
from typing import TypedDict

from streamplan.driver.methods import with_own_cap
from streamplan.models.errors import InputError, quote
from streamplan.models.hardware import Hardware
from streamplan.models.request import Capacity, Caps, Objective, Order, Request
from streamplan.models.targets import TARGETS


class Options(TypedDict, total=False):
    """The arguments of `Request`."""

    method: str
    solver: str | None
    streams: Caps | None
    devices: Caps | None
    objective: Objective
    capacity: Capacity | None
    core_limits: bool | None
    order: Order | None
    time_limit_s: float | None
    work_limit: int | None
    workers: int | None
    seed: int
    reserve_bytes: int
    ignore_activations: bool
    min_devices: bool
    group_layers: bool
    split_tensors: bool
    compression: float | None
    codec_gb_s: float | None
    robust: bool
    noise: float | None
    target: str | None
    fuse: bool
    fuse_launch_us: float | None
    fuse_gb_s: float | None
    within: float | str | None


def request_of(options: Options) -> Request:
    request = Request(**options)
    return request if options.get("streams") is not None else with_own_cap(request)


def supported_by_target(request: Request, hardware: Hardware, options: Options) -> Request:
    """Turn core limits off if the target cannot set them on this hardware. Raise if they were asked for."""
    if request.target is None or TARGETS[request.target].limits_cores_on(hardware):
        return request
    if options.get("core_limits"):
        raise InputError(
            f"--for {request.target} sets no core limits on {quote(hardware.name)}, "
            "so --core-limits cannot apply; drop one of them"
        )
    return replace(request, core_limits=False)
