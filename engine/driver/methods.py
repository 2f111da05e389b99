"""The registries of stream planners, device mappers and event placers. Their modules are imported on use."""

import pkgutil
import sys
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from streamplan.driver.user_methods import UserPlanner, as_planner
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.mapping.mapping import Mapper
from streamplan.heuristics.structure.schedule import Planner
from streamplan.models.errors import InputError, MethodUnavailableError, quote, suggestion
from streamplan.models.graph import Graph
from streamplan.models.limits import MAX_CAP
from streamplan.models.request import Request
from streamplan.models.targets import stages_for
from streamplan.models.values import EMPTY


def _resolve(path: str) -> Any:
    """Find `module:function`. Importing a solver is start-up, so the clock stands still for it."""
    with nullcontext() if path.partition(":")[0] in sys.modules else Budget.paused():
        return pkgutil.resolve_name(path)


@dataclass(frozen=True, slots=True)
class Method:
    summary: str
    planner: str | UserPlanner
    """A `Planner` as `module:function`, or a user's function."""
    kind: Literal["direct", "search", "exact"] = "direct"
    """A direct method is run once for each cap. The other two use what budget they get, and an exact one proves."""
    most_ops: int | None = None
    queues: bool = False
    """Its ops queue for cores, as its authors' do, so it runs under `queue` capacity."""
    fixed_order: bool = False
    """Its runtime takes only stream ids."""
    picks_streams: bool = False
    """It has no cap of its own, so by default it is given none."""
    compared: bool = True
    """`compare` runs it without being asked."""
    options: Mapping[str, object] = EMPTY
    """Keyword arguments for a built-in planner."""

    def load(self, name: str, graph: Graph) -> Planner:
        if isinstance(self.planner, str):
            return partial(_resolve(self.planner), **self.options)
        return as_planner(name, self.planner, graph)


AUTO, EVEN_LAYERS = "auto", "even-layers"

_ARTICLE, _BASELINES = "streamplan.heuristics.baselines.article.method:plan", "streamplan.heuristics.baselines"

METHODS = {
    "greedy": Method("critical-path list scheduling", "streamplan.heuristics.streams.greedy:plan"),
    "dp": Method("dynamic programming over series and parallel parts", "streamplan.heuristics.streams.dp:plan"),
    "search": Method("local search from greedy", "streamplan.heuristics.streams.search:plan", "search"),
    "cpsat": Method(
        "CP-SAT, hinted by greedy", "streamplan.solvers.cpsat.streams.planner:plan", "exact", most_ops=5000
    ),
    "lns": Method(
        "CP-SAT on time windows of greedy's plan",
        "streamplan.solvers.cpsat.streams.lns:plan_windows",
        "search",
        compared=False,
    ),
    "milp": Method(
        "MILP through PuLP, started from greedy", "streamplan.solvers.milp.streams.planner:plan", "exact", most_ops=300
    ),
    "article": Method("the article's method, weighted by the profile", _ARTICLE),
    "article-structure": Method(
        "the article's method without a profile", _ARTICLE, queues=True, options={"profiled": False}
    ),
    **{
        f"article-{strategy}{suffix}": Method(
            f"article{suffix}, by {strategy.replace('-', ' ')} alone",
            _ARTICLE,
            queues=bool(suffix),
            compared=False,
            options={"strategy": strategy, "profiled": not suffix},
        )
        for strategy in ("labels-first", "load-balance", "main-stream")
        for suffix in ("", "-structure")
    },
    "single": Method("one stream, in the graph order", f"{_BASELINES}.single:plan", queues=True),
    "ge-load-balance": Method("GE's LoadBalance", f"{_BASELINES}.ge_load_balance:plan", queues=True, fixed_order=True),
    "ge-main-stream": Method("GE's MainStream", f"{_BASELINES}.ge_main_stream:plan", queues=True, fixed_order=True),
    "ge-weighted": Method("GE's WeightedLoadBalance", f"{_BASELINES}.ge_weighted:plan", queues=True, fixed_order=True),
    "apex": Method("apex torchsched: longest path, and round-robin", f"{_BASELINES}.apex:plan", queues=True),
    "nimble": Method(
        "Nimble: a stream for each path of a cover", f"{_BASELINES}.nimble:plan", queues=True, picks_streams=True
    ),
    "opara": Method(
        "Opara: ops inherit their inputs' streams", f"{_BASELINES}.opara:plan", queues=True, picks_streams=True
    ),
    "heft": Method("HEFT, with insertion", f"{_BASELINES}.heft:plan", queues=True),
    "ios": Method("IOS: stages between barriers", f"{_BASELINES}.ios:plan", queues=True),
}

STAGES = {
    "greedy-large": Method("list scheduling in few passes", "streamplan.heuristics.streams.greedy:plan_frugally"),
    "search-large": Method("local search with few decodings", "streamplan.heuristics.streams.search.large_graph:plan"),
    "energetic": Method("bounds alone", "streamplan.heuristics.bounds.energetic.piece_bounds:prove"),
    "antichains": Method("bounds by fitted weights", "streamplan.heuristics.bounds.antichains.proof:prove"),
    "cpsat-pieces": Method("CP-SAT on small pieces", "streamplan.solvers.cpsat.streams.pieces:plan_pieces"),
}
"""Planners that only the driver calls."""


@dataclass(frozen=True, slots=True)
class MappingMethod:
    summary: str
    mapper: str
    """A `Mapper` as `module:function`."""
    kind: Literal["direct", "search", "exact"] = "direct"
    baseline: bool = False

    def load(self) -> Mapper:
        mapper: Mapper = _resolve(self.mapper)
        return mapper


_MAPPING = "streamplan.heuristics.mapping"

MAPPERS = {
    EVEN_LAYERS: MappingMethod(
        "the manual split into equal runs of layers", f"{_BASELINES}.even_layers:map_devices", baseline=True
    ),
    "least-loaded": MappingMethod(
        "largest op first, on the idlest device", f"{_BASELINES}.least_loaded:map_devices", baseline=True
    ),
    "greedy": MappingMethod("earliest finish, with links and memory", f"{_MAPPING}.greedy:map_devices"),
    "dp": MappingMethod("the best contiguous split", f"{_MAPPING}.contiguous:map_devices"),
    "search": MappingMethod("local search from greedy and dp", f"{_MAPPING}.search:map_devices", "search"),
    "cpsat": MappingMethod("CP-SAT, hinted by dp", "streamplan.solvers.cpsat.devices.mapper:map_devices", "exact"),
    "milp": MappingMethod("MILP, started from dp", "streamplan.solvers.milp.devices.mapper:map_devices", "exact"),
}

TENSOR_PARALLEL = "tensor-parallel"
"""A baseline that changes the graph, so it is no `Mapper`."""

EVENT_PLACERS = {
    "greedy": "streamplan.heuristics.streams.event_placer:place_events",
    "cpsat": "streamplan.solvers.cpsat.events.placer:place_events",
    "milp": "streamplan.solvers.milp.events.placer:place_events",
}


def register_method(name: str, planner: UserPlanner, *, summary: str = "", queues: bool = False) -> None:
    """Add a method of your own to `solve` and `compare`. Registering a name again replaces it.

    `planner(graph, hardware, cap)` is called for each cap on streams. It returns the op names of each stream in order,
    or a whole `Plan`. With `queues`, its ops queue for cores as the baselines' do.
    """
    if name in summaries() and not is_users(name):
        raise InputError(f"the method {quote(name)} is built in; choose another name")
    METHODS[name] = Method(summary or "registered by the user", planner, queues=queues)


def summaries() -> dict[str, str]:
    known = {AUTO: "the best mix of our methods for the graph's size"} | {n: m.summary for n, m in METHODS.items()}
    for name, mapper in MAPPERS.items():
        known[name] = "; ".join(filter(None, [known.get(name), f"over devices: {mapper.summary}"]))
    return known | {TENSOR_PARALLEL: "over devices: every large MatMul and attention op sharded over all of them"}


def is_users(name: str) -> bool:
    return name in METHODS and not isinstance(METHODS[name].planner, str)


def is_anytime(name: str) -> bool:
    """Whether the method starts from greedy's plan, and improves it for as long as its budget lasts."""
    method = METHODS.get(name) or MAPPERS.get(name)
    return name == AUTO or (method is not None and method.kind != "direct")


def is_ours(name: str) -> bool:
    """Whether the method's plans may be improved afterwards. A baseline's, or a user's, stand as they are."""
    return is_anytime(name) or name in ("greedy", "dp")


def is_baseline(mapper: str) -> bool:
    return mapper == TENSOR_PARALLEL or (mapper in MAPPERS and MAPPERS[mapper].baseline)


def require_known(name: str) -> None:
    if name not in summaries():
        advice = suggestion(name, summaries(), "`streamplan methods` lists them")
        raise InputError(f"--method {quote(name)} is unknown; {advice}")


def adapted(request: Request, op_count: int) -> Request:
    """The request as its method runs it. Refuses an unknown method, and one that cannot take so many ops."""
    require_known(request.method)
    if request.solver is not None and request.method != "milp":
        raise InputError("--solver names a solver for --method milp; add that, or leave it out")
    if stages_for(request.target) and request.method not in (AUTO, "dp", EVEN_LAYERS, "single"):
        raise MethodUnavailableError(
            f"{request.method} does not keep to the stages of --for {request.target}; use auto, dp or {EVEN_LAYERS}"
        )
    if request.within is not None and not is_ours(request.method):
        request = replace(request, within=None)
    if is_baseline(request.method) and request.devices[-1] == 1:
        raise MethodUnavailableError(f"{request.method} maps a graph onto several devices; add --devices")
    if request.method == TENSOR_PARALLEL:
        return replace(request, split_tensors=True)
    if (method := METHODS.get(request.method)) is None:
        return request
    if request.devices[-1] > 1 and request.method not in MAPPERS:
        raise MethodUnavailableError(f"{request.method} plans one device; leave out --devices, or use --method auto")
    if method.most_ops is not None and op_count > method.most_ops:
        limit = f"{request.method} takes up to {method.most_ops} ops, and the graph has {op_count}"
        raise MethodUnavailableError(f"{limit}; use --method auto")
    if not method.queues:
        return request
    return replace(request, capacity="queue", order="fixed" if method.fixed_order else request.order)


def with_own_cap(request: Request) -> Request:
    """Lift the default cap on streams for a method that picks its own number of them."""
    method = METHODS.get(request.method)
    return replace(request, streams=(MAX_CAP,)) if method and method.picks_streams else request
