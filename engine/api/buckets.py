"""`solve_buckets`, which finds one plan for several shapes or profiles of a graph."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Unpack

from streamplan.api.options import Options, request_of, supported_by_target
from streamplan.driver.buckets.results import SharedPlan
from streamplan.loading.pass_sources import require_source_for
from streamplan.loading.sources import FilePath, load_graph
from streamplan.models.errors import InputError, quote
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.request import Request
from streamplan.models.targets import GE_OPTION, stages_for

MAX_BUCKETS = 16


def solve_buckets(
    buckets: Mapping[str, Graph | FilePath] | Sequence[Graph | FilePath],
    hardware: Hardware | FilePath | None = None,
    *,
    weights: Sequence[float] | None = None,
    progress: Callable[[float, str], None] | None = None,
    **options: Unpack[Options],
) -> SharedPlan:
    """Find one plan that is valid in every bucket and has the least weighted mean makespan.

    The buckets are graphs with the same ops and edges, in a list or by name. `weights` says how often each runs.
    """
    from streamplan.driver.buckets.solve import solve_shared

    named = _named(buckets)
    request, shares = request_for(len(named), options), shares_of(weights, len(named))
    graphs = {}
    for name, source in named.items():
        require_source_for(request.target, source)
        graphs[name] = load_graph(source, hardware=hardware)
    (first, chip), *others = ((name, graph.hardware) for name, graph in graphs.items())
    assert chip is not None
    if other := next((name for name, own in others if own != chip), None):
        raise InputError(f"the buckets {quote(first)} and {quote(other)} are for different hardware; give --hardware")
    request = supported_by_target(request, chip, options)
    return solve_shared(graphs, shares, chip, request, progress or (lambda _done, _what: None))


def request_for(count: int, options: Options) -> Request:
    """The request for so many buckets. Refuses the options that a shared plan cannot have."""
    if not 2 <= count <= MAX_BUCKETS:
        raise InputError(f"give 2 to {MAX_BUCKETS} buckets, not {count}: several graphs, or one with each --bucket")
    request = request_of(options)
    for flag, is_asked in (
        ("--devices", request.devices != (1,)),
        ("--objective throughput", request.objective != "latency"),
        ("--within", request.within is not None),
        ("--method", request.method != "auto"),
        ("--fuse, --split-tensors or --compression", request.may_derive),
        (f"--for {request.target}", request.target == GE_OPTION or stages_for(request.target)),
    ):
        if is_asked:
            raise InputError(f"buckets share the streams of one device, so {flag} cannot apply; solve each by itself")
    return request


def shares_of(weights: Sequence[float] | None, count: int) -> list[float]:
    """The weights, scaled to add up to 1."""
    weights = [1.0] * count if weights is None else list(weights)
    if len(weights) != count:
        raise InputError(f"--weights has {len(weights)} for {count} buckets; give one for each, in their order")
    if not all(isinstance(weight, int | float) and 0 < weight < math.inf for weight in weights):
        raise InputError("--weights has one that is not a number above 0; say how often each bucket runs, such as 8,1")
    scaled = [weight / max(weights) for weight in weights]
    return [weight / sum(scaled) for weight in scaled]


def _named(buckets: Mapping[str, Graph | FilePath] | Sequence[Graph | FilePath]) -> dict[str, Graph | FilePath]:
    """Name listed buckets by their paths or graphs, with their places in the list if that is not enough."""
    if isinstance(buckets, Mapping):
        return {str(name): source for name, source in buckets.items()}
    sources = [buckets] if isinstance(buckets, str | os.PathLike | Graph) else list(buckets)
    names = [source.name if isinstance(source, Graph) else os.fspath(source) for source in sources]
    if len(set(names)) < len(names):
        names = [f"{at}: {name}" for at, name in enumerate(names, 1)]
    return dict(zip(names, sources, strict=True))
