"""Says in words where a graph's durations came from."""

from collections import Counter
from itertools import compress

from streamplan.costs.compiled import is_priced, is_wide_float
from streamplan.costs.ops.families import UNKNOWN
from streamplan.models.errors import quote
from streamplan.models.graph import Graph
from streamplan.models.op import Op

MAX_NAMED_TYPES = 6
BASES = {
    "duration": "the op's time on all its cores",
    "modes": "the op's given or measured modes",
}


def estimate_basis(op: Op) -> str | None:
    """Return the key in `BASES` of what the op's modes were estimated from, or None if they were not."""
    if op.limit_rule != "cap":
        return None
    return "duration" if all(mode.estimated for mode in op.modes) else "modes"


def describe_durations(graph: Graph) -> str:
    """Return a phrase that can follow "durations": `estimated by a roofline model for ascend-910b`."""
    hardware, ops = graph.hardware, graph.op_table
    target = f" for {hardware.name}" if hardware else ""
    assumed = " (with assumed rates)" if hardware and hardware.roofline is None else ""
    phrases = {
        "measured": f"measured with {graph.measured_on}" if graph.measured_on else "measured on unnamed hardware",
        "estimated": f"estimated by a roofline model{target}{assumed}{_describe_compilation(graph)}",
        "unpriced": "estimated otherwise" if any(op.work for op in ops.kinds) else "estimated in the graph file",
        "fused": "estimated by the fusion rule",
        "given": "given in the graph file",
    }
    # Beside measured ops, those that take no time do not count as estimates.
    sources = ops.by_kind(_source_of)
    timed = Counter(compress(sources, ops.column("duration_ns")))
    counts = timed if timed["measured"] else Counter(sources)
    limits = _describe_modes(graph) + _describe_guesses(graph)
    if len(counts) <= 1:
        return phrases[next(iter(counts), "given")] + limits
    return ", ".join(f"{counts[timing]} {phrase}" for timing, phrase in phrases.items() if counts[timing]) + limits


def _source_of(op: Op) -> str:
    return ("fused" if op.type == "Fused" else "unpriced") if op.timing == "estimated" and not op.work else op.timing


def _describe_guesses(graph: Graph) -> str:
    guessed = sum(graph.edge_table.column("guessed"))
    return f"; {guessed} of {len(graph.edges)} edges are guessed, so no plan can be exported" if guessed else ""


def describe_unknown_ops(graph: Graph) -> str | None:
    """Name the estimated ops that the table of ops lacks, each type with its share of the graph's time."""
    times = Counter[str]()
    for op in graph.ops:
        if op.timing == "estimated" and op.work and op.work.family == UNKNOWN:
            times[op.type or op.name] += op.duration_ns
    if not (times := +times):
        return None
    total_ns = sum(op.duration_ns for op in graph.ops)
    shares = [f"{quote(name)} {time_ns / total_ns:.1%}" for name, time_ns in times.most_common(MAX_NAMED_TYPES)]
    more = f", and {len(times) - len(shares)} more" * (len(times) > len(shares))
    return (
        f"unknown ops are priced as element-wise, and take {times.total() / total_ns:.1%} of the estimated time "
        f"({', '.join(shares)}{more}); they may really take far longer, which a profile would show"
    )


def _describe_compilation(graph: Graph) -> str:
    """Return `, in fp16 for the model's fp32, with the usual fusions`, or nothing for a model priced as it is."""
    rates, how = graph.hardware.roofline if graph.hardware else None, graph.compilation
    if rates is None:
        return ""
    written = {op.work.dtype for op in graph.op_table.kinds if op.work and op.work.dtype and is_priced(op)}
    changed = {
        dtype: new for dtype in written if is_wide_float(dtype) and (new := how.dtype_for(dtype, rates)) != dtype
    }
    types = f", in {min(changed.values())} for the model's {' and '.join(sorted(changed))}" if changed else ""
    fused = ", with the usual fusions" if how.fuses(rates) else ""
    flags = " and ".join(flag for flag, said in (("--precision", types), ("--fusions", fused)) if said)
    return f"{types}{fused} (see {flags})" if flags else ""


def _describe_modes(graph: Graph) -> str:
    ops = [op for op in graph.op_table.kinds if any(mode.estimated for mode in op.modes)]
    bases = {estimate_basis(op) for op in ops} - {None}
    source = f" from {' or '.join(BASES[basis] for basis in BASES if basis in bases)}" if bases else ""
    return f"; those under core limits estimated{source}" if ops else ""
