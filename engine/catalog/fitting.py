"""Fits a graph's durations and demands to the chosen hardware, which borrows a preset's rates if it has none."""

from collections.abc import Mapping
from dataclasses import replace

from streamplan.catalog.presets import is_preset, preset
from streamplan.costs.compiled import is_priced
from streamplan.costs.describe import describe_unknown_ops
from streamplan.costs.retarget import fit_measured, with_rates_of
from streamplan.costs.roofline import price
from streamplan.importers.attribute_values import ANY_POOL
from streamplan.models.compilation import Compilation
from streamplan.models.errors import InputError, quote, warn
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.op import Op

DEFAULT = "ascend-910b"
CPU = "cpu"


def for_hardware(graph: Graph, hardware: Hardware) -> Graph:
    recorded, kinds = graph.hardware, graph.op_table.kinds
    if ANY_POOL not in hardware.resources and hardware.resources and any(ANY_POOL in op.demand for op in kinds):
        graph = _with_named_pool(graph, next(iter(hardware.resources)))
    if recorded == hardware:
        return graph
    if recorded and any(op.timing == "measured" for op in kinds):
        if not _differ_in_cores_alone(recorded, hardware):
            warn_measured_elsewhere(graph.measured_on or quote(recorded.name), hardware)
        graph = fit_measured(graph, with_roofline(hardware))
    if any(map(is_priced, graph.op_table.kinds)):
        if hardware.roofline is None:
            warn(
                f"the hardware {quote(hardware.name)} has no roofline, so durations are estimated with the rates of "
                f'{quote(_donor(hardware).name)}; add a "roofline" to its file to use its own'
            )
        graph = price(graph, with_roofline(hardware))
        if unknown := describe_unknown_ops(graph):
            warn(unknown)
    return graph.on(hardware)


def compiled_as(graph: Graph, asked: Compilation, profiled: bool) -> Graph:
    """Apply the user's choices of precision and fusions. With a profile nothing is fused unasked: it shows what was."""
    own = graph.compilation
    if (asked.precision or asked.fusions) and not any(map(is_priced, graph.ops)):
        flag = "--precision" if asked.precision else "--fusions"
        raise InputError(f"it has its durations already, so {flag} cannot apply; leave it out")
    fusions = asked.fusions or ("none" if profiled and own.graph_compiler else own.fusions)
    if (chosen := replace(own, precision=asked.precision or own.precision, fusions=fusions)) == own:
        return graph
    graph, hardware = replace(graph, compilation=chosen), graph.hardware
    return graph if hardware is None else replace(price(graph, with_roofline(hardware)), hardware=hardware)


def _with_named_pool(graph: Graph, pool: str) -> Graph:
    def named(op: Op, demand: Mapping[str, int]) -> dict[str, int]:
        if ANY_POOL in demand and demand.get(pool, demand[ANY_POOL]) != demand[ANY_POOL]:
            raise InputError(f"op {quote(op.name)} has cores of {quote(pool)} and cores of no pool; name their pool")
        return {pool if name == ANY_POOL else name: units for name, units in demand.items()}

    ops = [
        replace(op, demand=named(op, op.demand), modes=tuple(replace(m, demand=named(op, m.demand)) for m in op.modes))
        for op in graph.ops
    ]
    warn(f"cores that name no pool count as {quote(pool)}; write them like {pool}=8, or add a column of pools")
    return replace(graph, ops=tuple(ops))


def is_cpu(hardware: Hardware) -> bool:
    return CPU in hardware.resources and (hardware.roofline is None or hardware.roofline.matrix_pool == CPU)


def _differ_in_cores_alone(first: Hardware, second: Hardware) -> bool:
    """Whether both are CPU presets. `cpu` and `cpu:8` stand for whichever CPU was profiled."""
    return all(is_cpu(hardware) and is_preset(hardware.name) for hardware in (first, second))


def _donor(hardware: Hardware) -> Hardware:
    return preset(CPU if is_cpu(hardware) else DEFAULT)


def with_roofline(hardware: Hardware) -> Hardware:
    return hardware if hardware.roofline else with_rates_of(_donor(hardware), hardware)


def warn_measured_elsewhere(measured_on: str, hardware: Hardware) -> None:
    warn(
        f"the durations measured with {measured_on} are kept for {quote(hardware.name)}, where they may differ, "
        "and demands are fitted to its pools; load the model with no profile for an estimate on that hardware"
    )
