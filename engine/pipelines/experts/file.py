"""Reads and validates a pipeline file of the kind `experts`."""

from collections.abc import Mapping
from fractions import Fraction
from typing import Annotated, Any, Literal, Required

from pydantic import Field, with_config
from typing_extensions import TypedDict

from streamplan.catalog.presets import preset
from streamplan.formats.documents import Format, stem
from streamplan.formats.fields import CLOSED, Items, Microseconds, Natural, Whole
from streamplan.formats.graph_json import named_hardware
from streamplan.formats.pipeline_json import Heading, require_dims
from streamplan.models.errors import InputError, quote
from streamplan.models.hardware import Hardware
from streamplan.models.pipeline import FREE_EVENTS
from streamplan.models.values import count, to_ns
from streamplan.pipelines.experts.layer import MAX_CHUNKS, MAX_EXPERTS, Layer, StepCost, apportioned, even_parts

DIMS = "chunks", "max_chunks", "tokens", "top_k", "ranks", "links", "in_flight"


class _CostJson(TypedDict, total=False):
    fixed_us: Microseconds
    token_us: Microseconds


@with_config(CLOSED)
class ExchangeJson(_CostJson, total=False):
    """What an all-to-all costs for a chunk, and for each token of the fullest rank."""

    token_bytes: Whole


@with_config(CLOSED)
class ComputeJson(_CostJson, total=False):
    """What a rank's experts cost for a chunk, for each token, and for each expert that the chunk uses."""

    expert_us: Microseconds


@with_config(CLOSED)
class ExpertsJson(Heading, total=False):
    """Dispatch, expert compute and combine for one batch."""

    kind: Required[Literal["experts"]]
    dispatch: Required[ExchangeJson]
    compute: Required[ComputeJson]
    combine: Required[ExchangeJson]
    expert_tokens: Items[Whole]
    shares: Items[Annotated[float, Field(ge=0, allow_inf_nan=False)]]
    experts: Natural
    tokens: Natural
    top_k: Natural
    ranks: Natural
    placement: Items[Whole]
    links: Natural
    in_flight: Natural | None
    chunks: Natural | None
    max_chunks: Natural


EXPERTS = Format("pipeline", ExpertsJson)


def read_layer(document: Any, where: str, dims: Mapping[str, int], chosen: Hardware | None) -> tuple[Layer, range]:
    """Read the layer, and the chunk counts to try."""
    require_dims(dims, DIMS)
    given: dict[str, Any] = {**EXPERTS.validate(document), **{name: count(dims[name], name, 1) for name in dims}}
    if "max_chunks" in dims and "chunks" in dims:
        raise InputError("--dim chunks pins the count, so max_chunks cannot apply; give one of them")
    hardware = chosen or named_hardware(given.get("hardware"), preset) or FREE_EVENTS
    hardware = hardware.as_captured().without_overlap_rules()  # Its streams stand for separate ranks and links.
    tokens = _tokens(given)
    placement, ranks = _placement(given, len(tokens))
    dispatch, compute, combine = (_cost(given[step], step, hardware) for step in ("dispatch", "compute", "combine"))
    name, links = given.get("name", stem(where)), count(given.get("links", 2), "links", 1, 2)
    layer = Layer(name, tokens, placement, ranks, dispatch, compute, combine, links, given.get("in_flight"), hardware)
    fullest = max(layer.rank_tokens)
    if given.get("chunks") and "max_chunks" not in dims:
        if (chunks := count(given["chunks"], "chunks", 1, MAX_CHUNKS)) > fullest:
            raise InputError(f"chunks is {chunks}, but no rank has more than {fullest} tokens; give at most that")
        return layer, range(chunks, chunks + 1)
    return layer, range(1, min(fullest, count(given.get("max_chunks", 32), "max_chunks", 1, MAX_CHUNKS)) + 1)


def _tokens(given: Mapping[str, Any]) -> tuple[int, ...]:
    """Read each expert's number of tokens. Counts are scaled to `tokens` where that is given too, as shares are."""
    lists = [field for field in ("expert_tokens", "shares") if field in given]
    if len(lists) > 1 or not (lists or "experts" in given):
        raise InputError('give the loads once: as "expert_tokens", as "shares", or as a number of equal "experts"')
    experts = count(len(given[lists[0]]) if lists else given["experts"], "the number of experts", 1, MAX_EXPERTS)
    if given.get("experts", experts) != experts:
        raise InputError(f"experts is {given['experts']}, but {lists[0]} has {experts}; give one for each expert")
    loads = given[lists[0]] if lists else [1] * experts
    if not any(loads):
        raise InputError(f"{lists[0]} are all 0; give some expert a load")
    if "tokens" in given:
        routed = given["tokens"] * count(given.get("top_k", 1), "top_k", 1, experts)
        return tuple(apportioned(routed, [Fraction(str(load)) for load in loads]))
    if "expert_tokens" not in given or "top_k" in given:
        raise InputError('"tokens" is missing; give the size of the batch, or "expert_tokens" without "top_k"')
    return tuple(loads)


def _placement(given: Mapping[str, Any], experts: int) -> tuple[tuple[int, ...], int]:
    if "placement" not in given:
        ranks = count(given.get("ranks", experts), f"the number of ranks for {experts} experts", 1, experts)
        return tuple(rank for rank, own in enumerate(even_parts(experts, ranks)) for _ in range(own)), ranks
    if len(placement := given["placement"]) != experts:
        raise InputError(f"placement has {len(placement)} ranks for {experts} experts; give one for each expert")
    ranks = count(given.get("ranks", max(placement) + 1), "the number of ranks", 1, MAX_EXPERTS)
    for expert, rank in enumerate(placement):
        count(rank, f"the rank of expert {expert} in placement", most=ranks - 1)
    return tuple(placement), ranks


def _cost(given: Mapping[str, Any], step: str, hardware: Hardware) -> StepCost:
    if given.get("token_bytes") and not (hardware.link and hardware.link.bandwidth_gb_s):
        raise InputError(
            f"{step} has token_bytes, but the hardware {quote(hardware.name)} has no link with a bandwidth; "
            "give --hardware, or token_us in their place"
        )
    token_ns = Fraction(str(given.get("token_us", 0))) * 1000
    fixed_ns, expert_ns = to_ns(given.get("fixed_us", 0)), to_ns(given.get("expert_us", 0))
    return StepCost(fixed_ns, token_ns, expert_ns, given.get("token_bytes", 0))
