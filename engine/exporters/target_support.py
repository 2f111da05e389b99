"""Refuses a plan that a target would change. It judges the plan itself, not the request that it records."""

from collections import Counter

from streamplan.exporters.launches import real_limits
from streamplan.heuristics.mapping.stages.units import stage_change, units_of
from streamplan.models.errors import InputError, InvalidPlanError, listing, quote
from streamplan.models.fixed_order import require_fixed_order
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.placement import Placement
from streamplan.models.plan import Plan
from streamplan.models.targets import target_named
from streamplan.models.values import counted


def require_obeyed(name: str, graph: Graph, hardware: Hardware, plan: Plan) -> None:
    """Refuse a valid plan that the target would not run as it is."""
    if reason := _change(name, graph, hardware, plan):
        raise InputError(f"{name} would change this plan: {reason}; solve with --for {name}")


def require_known_edges(name: str, graph: Graph) -> None:
    """Refuse a plan that rests on guessed edges. If one true edge is missing, the model gives wrong results."""
    if guessed := sum(edge.guessed for edge in graph.edges):
        raise InputError(
            f"the plan rests on {counted(guessed, 'guessed edge')}, so with {name} it could give wrong results; "
            "solve the model itself, or PyTorch's execution trace with the profiler's trace as --profile"
        )


def require_original(name: str, graph: Graph, plan: Plan) -> None:
    """Refuse a plan for fused ops or split tensors. It need not be valid, as it is not for the original graph."""
    if plan.layout and plan.layout.is_split and target_named(name).stages != "layers":
        raise InputError(f"the plan is for one rank of split layers, which only vllm takes; solve with --for {name}")
    if target_named(name).derived_graphs or plan.layout:
        return
    may_derive = plan.request is not None and plan.request.may_derive
    has_new_ops = any(op not in graph.index for stream in plan.streams for op in stream.ops)
    is_derived = any(op.origin and op.name.startswith(f"{op.origin}#") for op in graph.ops)
    if plan.graph is not None or (may_derive and (has_new_ops or is_derived)):
        is_fused = plan.result and plan.result.fusion and plan.result.fusion.merged
        raise InputError(
            f"the plan is for {'fused ops' if is_fused else 'split or compressed tensors'}, "
            f"and {name} applies a plan to the original model; solve with --for {name}"
        )


def _change(name: str, graph: Graph, hardware: Hardware, plan: Plan) -> str | None:
    """Say what the target would change in the plan, or return None."""
    target = target_named(name)
    units = units_of(graph, name) if target.stages else []
    devices = Counter(stream.device for stream in plan.streams if stream.ops)
    if len(devices) > 1 and not target.several_devices:
        return f"it drives one device, and the plan uses {len(devices)}"
    if target.max_streams and (used := max(devices.values(), default=0)) > target.max_streams:
        has = f"{target.max_streams} streams" if target.max_streams > 1 else "one stream on a device"
        return f"it has {has}, and the plan uses {used}"
    if (limits := real_limits(graph, plan)) and not target.limits_cores_on(hardware):
        where = f" on {quote(hardware.name)}" if target.core_limits == "ascend" else ""
        return f"it sets no core limits{where}, and the plan limits {listing(list(limits), most=4)}"
    if target.fixed_order:
        try:
            require_fixed_order(Placement(graph, hardware, plan))
        except InvalidPlanError as error:
            return str(error)
    return target.stages and stage_change(graph, units, target.stages, plan)
