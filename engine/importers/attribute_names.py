"""Maps the names of columns and attributes to the fields of the graph file."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from streamplan.formats.graph_json import WorkJson
from streamplan.formats.saved_tables import folded
from streamplan.formats.table_numbers import NS_PER_UNIT
from streamplan.importers.attribute_values import BYTES_PER_UNIT, known_pool, pool_named, squashed


class Meaning(NamedTuple):
    """The field that a column or an attribute fills."""

    field: str
    key: str = ""
    """The entry that it fills in a field that is an object, such as one pool of `demand`."""
    unit: str = ""
    """The unit that its name states."""
    rank: int = 0
    """A loose name, such as `time`, has a higher rank, and yields to a name of lower rank."""


Spellings = Mapping[str, tuple[str, ...]]
"""For each field, a pattern for each rank. A space stands for any punctuation, or none."""

_TIME = rf"(?: (?:in )?(?P<unit>{'|'.join(unit for unit in NS_PER_UNIT if unit != 's')}|\bs))?"
_SIZE = rf" (?:in )?(?P<unit>{'|'.join(unit for unit in BYTES_PER_UNIT if unit != 'b')}|\bb)"
_OWNER = "(?:(?:op|task|node|kernel) )?"

OP_FIELDS: Spellings = {
    "duration_us": (
        rf"{_OWNER}durations?{_TIME}",
        rf"{_OWNER}(?:(?:exec|execution|run|compute|elapsed) )?(?:time|latency|dur|duration){_TIME}",
        r"(?:task )?(?:duration|time|latency)\b (?P<unit>[^\W_]+)",
    ),
    "time_unit": ("(?:duration|time) units?",),
    "type": ("type", "(?:op|operator|task|node|kernel) type"),
    "demand": ("demands?|cores?", "(?:num|n|number of) cores|cores? (?:count|num|used)"),
    "pool": ("pool|core type", "resource|accelerator core"),
    "unit": ("unit",),
    "modes": ("modes",),
    "stream": ("stream(?: label)?", "stream (?:id|index|name)"),
    "device": ("device", "device (?:id|index)"),
    "group": ("group", "group (?:id|name)"),
    "weight_bytes": (rf"weights?(?: size)?{_SIZE}", rf"param(?:eter)?s?(?: size)?{_SIZE}"),
    "state_bytes": (rf"state(?: size)?{_SIZE}",),
    "weights": ("(?:(?:tied|shared) )?weights",),
    "exclusive": ("(?:is )?exclusive",),
    "backward": ("(?:is )?backward",),
    "collective": ("(?:is )?collective",),
    "streamless": ("(?:is )?streamless",),
    "launch_us": ("launch us",),
    "sync": ("sync",),
    "limit_rule": ("limit rule",),
    "timing": ("timing",),
    "origin": ("origin",),
    "work": ("work",),
    "meta": ("meta", "meta data"),
}
EDGE_FIELDS: Spellings = {
    "bytes": ("bytes", rf"(?:edge|tensor|transfer|data|size|num|n)(?: size)?{_SIZE}"),
    "tensor": ("tensor", "tensor name"),
    "guessed": ("guessed",),
}
GRAPH_FIELDS: Spellings = {
    "name": ("name",),
    "hardware": ("hardware",),
    "measured_on": ("measured on",),
    "ge_stage": ("ge stage",),
    "constraints": ("constraints",),
    "meta": ("meta",),
}
TABLE_FIELDS: Spellings = {
    "name": ("(?:(?:op|task|node) )?name", "op|task|node", "(?:operator|kernel|layer)(?: name)?", f"{_OWNER}id"),
    "predecessors": ("predecessors?|preds?|depends(?: on)?|dependenc(?:y|ies)|deps", "after|inputs|parents"),
    **OP_FIELDS,
    "bytes": (rf"(?:edge|input)s?{_SIZE}", "bytes"),
    "tensor": ("(?:edge|input) tensors?", "tensors?"),
    "output_bytes": (rf"out(?:put)?(?: size)?{_SIZE}",),
}

_GUESSED = "name", "duration_us", "predecessors"
"""Their loose names, such as `op` and `time`, often mean something else, so they fill no gap left by a better name."""
_ENTRY = re.compile(r"(?i)(weights|meta)\.(.+)|work[\W_]*(.+)")
_COUNT_WORD = r"(?:demands?|cores?|units|count|num|number|of|n)"
_POOL_IN_NAME = re.compile(rf"(?i)(?:{_COUNT_WORD}[\W_]+)*(.+?)(?:[\W_]+{_COUNT_WORD})*\W*")
_SURELY_A_POOL = re.compile(r"(?i)demands?[\W_]+(\w[\w-]*)\W*|cores?\s*[.(\[]\s*(\w[\w-]*)\W*")
_MAX_NAME_CHARS = 200


def meanings(
    names: Iterable[str], fields: Spellings, pools: Collection[str] = (), duration_from: str | None = None
) -> dict[str, Meaning]:
    """Maps each name that is read to its meaning. `pools` are the hardware's, and `duration_from` is the user's."""
    found = {name: meaning for name in names if (meaning := _meaning(name, fields, pools, duration_from))}
    best = {field: min((one.rank for one in found.values() if one.field == field), default=0) for field in _GUESSED}
    return {name: meaning for name, meaning in found.items() if meaning.rank == best.get(meaning.field, meaning.rank)}


def _meaning(name: str, fields: Spellings, pools: Collection[str], duration_from: str | None) -> Meaning | None:
    if len(name) > _MAX_NAME_CHARS:
        return None
    words = re.findall(r"[^\W_]+", folded(name))
    if duration_from is not None and (chosen := _chosen_duration(name, words, duration_from)):
        return chosen
    if "%" in folded(name):  # `Time (%)` and `cpu %` are shares.
        return None
    spelt = (
        Meaning(field, unit=match.groupdict().get("unit") or "", rank=rank)
        for field, patterns in fields.items()
        for rank, pattern in enumerate(patterns)
        if (match := re.fullmatch(pattern.replace(" ", " ?"), " ".join(words)))
    )
    meaning = min(spelt, key=lambda meaning: meaning.rank, default=None)
    if meaning and meaning.field == "duration_us" and duration_from is not None:
        return None
    return meaning or (_entry(name.strip(), pools) if "demand" in fields else None)


def _chosen_duration(name: str, words: list[str], duration_from: str) -> Meaning | None:
    """Matches `NAME` or `NAME:UNIT`. Without a unit there, the name's last word may state one."""
    wanted, _, unit = duration_from.rpartition(":")
    if folded(unit) not in NS_PER_UNIT:
        wanted, unit = duration_from, words[-1] if words[1:] and words[-1] in NS_PER_UNIT else ""
    same = (squashed(name) or name) == (squashed(wanted) or wanted)
    return Meaning("duration_us", unit=unit) if same else None


def _entry(name: str, pools: Collection[str]) -> Meaning | None:
    """Reads a name for one entry of an object: `work.flops`, `meta.layer`, `cores (aic)` or a pool's own name."""
    if match := _ENTRY.fullmatch(name):
        if match[1]:
            return Meaning(match[1].casefold(), match[2])
        if key := next((key for key in WorkJson.__annotations__ if squashed(key) == squashed(match[3])), None):
            return Meaning("work", key)
    inner = _POOL_IN_NAME.fullmatch(name)
    joined = re.sub(r"^(?:demand|cores|num)|(?:demand|cores|count)$", "", squashed(name))
    for spelling in (name, inner[1] if inner else "", joined, joined.removesuffix("s")):
        if pool := known_pool(spelling, pools):
            return Meaning("demand", pool)
    if match := _SURELY_A_POOL.fullmatch(name):
        return Meaning("demand", pool_named(match[1] or match[2], pools))
    return None
