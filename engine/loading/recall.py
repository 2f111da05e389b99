"""Reuses the settings that a plan records as the defaults of any command that takes the plan. The user's win."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from streamplan.formats.plan_json import relative_path
from streamplan.loading.input_files import config_in
from streamplan.loading.plans import load_plan
from streamplan.loading.sources import FilePath, load_graph
from streamplan.models.errors import InputError, StreamplanWarning
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.plan import Plan, ReadWith
from streamplan.models.request import Request
from streamplan.models.targets import GE_OPTION

_SEARCH_OPTIONS = frozenset(
    {"method", "solver", "time_limit_s", "work_limit", "workers", "seed", "within"}
    | {"streams", "devices", "min_devices", "group_layers"}
    | {"split_tensors", "compression", "codec_gb_s", "fuse", "fuse_launch_us", "fuse_gb_s"}
)
"""These say how a plan was searched for. Every other field of `Request` is a rule that it was held to."""


def as_plan(plan: Plan | FilePath) -> Plan:
    return plan if isinstance(plan, Plan) else load_plan(plan)


def load_planned(
    source: Graph | FilePath, plan: Plan, hardware: Hardware | FilePath | None = None
) -> tuple[Graph, Hardware]:
    """Load a plan's graph as it was read for the solve, and its hardware."""
    return load_for([plan], source, recalled_reading(source, [plan], {"hardware": hardware}))


def load_for(plans: Sequence[Plan], source: Graph | FilePath, reading: Mapping[str, Any]) -> tuple[Graph, Hardware]:
    """Load a graph and its hardware. The ops are the model's nodes if the plans are for those, and not for kernels."""
    source = _as_planned(source, plans) if isinstance(source, Graph) else source
    graph = _as_planned(load_graph(source, **reading), plans)
    hardware = graph.hardware
    assert hardware is not None
    if plans and plans[0].layout and all(plan.layout == plans[0].layout for plan in plans):
        from streamplan.transforms.sharding.ranks import as_laid_out

        graph = as_laid_out(graph, hardware, plans[0])
    return graph, hardware


def _as_planned(graph: Graph, plans: Sequence[Plan]) -> Graph:
    if (nodes := graph.by_nodes) is None or not plans:
        return graph
    for plan in plans:
        names = {name for stream in plan.streams for name in stream.ops}
        if not (plan.graph_digest == nodes.digest != graph.digest or names == nodes.index.keys() != graph.index.keys()):
            return graph
    message = (
        "the plan is for the model's nodes, so kernels that the compiler added are left out, and nodes with no kernel "
        "keep their estimates; solve again with the profile to plan its kernels"
    )
    warnings.warn(message, StreamplanWarning, stacklevel=4)
    return nodes


def recalled_reading(source: Graph | FilePath, plans: Iterable[Plan], given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments of `load_graph`: those given, and the rest from the first plan that records any.

    Dimensions are merged by name. A recorded profile is left out if the user gives another, or changes a dimension,
    since its times are for the old sizes.
    """
    plans, given = list(plans), {key: value for key, value in given.items() if value or value == ""}
    recorded = dict(next((found for plan in plans if (found := recorded_reading(source, plan))), {}))
    dims = {**recorded.get("dims", {}), **given.get("dims", {})}
    lost = next((path for path in recorded.get("profile", ()) if not _can_be_read_again(path)), None)
    is_replaced = "profile" in given or dims != recorded.get("dims", {})
    if lost and not is_replaced:
        message = f"the plan was solved with the profile {relative_path(lost)}, which is not there now; give --profile"
        warnings.warn(message, StreamplanWarning, stacklevel=3)
    if lost or is_replaced:
        recorded = {key: value for key, value in recorded.items() if key not in ("profile", "force")}
    if "profile" in recorded:
        recorded["profile"] = tuple(map(relative_path, recorded["profile"]))
    hardware = next((plan.hardware for plan in plans if plan.hardware), None)
    return {"hardware": hardware} | recorded | given | {"dims": dims}


def recorded_reading(source: object, plan: Plan) -> Mapping[str, Any]:
    """Return the plan's record of how its model was read, if `source` has that model's name or is its folder."""
    if not (plan.read_with and isinstance(source, str | os.PathLike)):
        return {}
    is_same = plan.read_with.graph in (Path(source).name, Path(config_in(source)).name)
    return plan.read_with.options if is_same else {}


def record_reading(source: Graph | FilePath, reading: Mapping[str, Any]) -> ReadWith | None:
    """Return what a plan should record of these arguments of `load_graph`. The hardware has its own field."""
    options = {key: value for key, value in reading.items() if value and key != "hardware"}
    profiles = options.pop("profile", ())
    if profiles and all(map(_can_be_read_again, profiles)):
        options["profile"] = tuple(map(os.path.realpath, profiles))
    if isinstance(source, Graph) or options.keys() <= {"force"}:
        return None
    return ReadWith(Path(source).name, options)


def recalled_rules(plans: Iterable[Plan], given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments of `Request`: those given, and the rules on which the solved `plans` agree.

    A recorded rule gives way to an argument that it cannot go with, as a fixed order does to a strict capacity.
    """
    requests, options = [plan.request for plan in plans if plan.request], dict(given)
    so_far = Request(**options)
    rules = [field.name for field in fields(Request) if field.name not in _SEARCH_OPTIONS]
    # The target and the order come first, since they set the defaults of others.
    for rule in dict.fromkeys(("target", "order", *rules)):
        values = {getattr(request, rule) for request in requests}
        if rule == "target" and GE_OPTION in values:
            continue  # It is a search among GE's own plans. The rules that it implies are recalled one by one.
        if given.get(rule) is None and len(values) == 1 and getattr(so_far, rule) not in values:
            tried = options | {rule: values.pop()}
            try:
                so_far, options = Request(**tried), tried
            except InputError:
                continue
    return options


def _can_be_read_again(path: str) -> bool:
    """Whether the path is a file or a folder, and not a pipe such as a shell's `<(...)`."""
    return os.path.isfile(path) or os.path.isdir(path)
