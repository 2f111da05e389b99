"""Reads the text of a cell or an attribute as the value that a field of the graph file takes."""

import json
import math
import re
from collections.abc import Callable, Collection
from fractions import Fraction

from streamplan.formats.saved_tables import folded
from streamplan.formats.table_numbers import NS_PER_UNIT
from streamplan.models.errors import InputError, quote
from streamplan.models.limits import check_nesting

Number = int | float | Fraction
NumberReader = Callable[[str], tuple[Number, str]]
"""Splits text into a number and the unit after it. A table has its own, which knows the table's decimal mark."""

POOLS = ("aic", "aiv", "aicpu", "hccl", "hbm", "sm", "cpu")
ANY_POOL = "cores"
"""For a count that names no pool. On hardware without a pool of that name, it is the first that it has."""

BYTES_PER_UNIT = {"b": 1, "byte": 1, "bytes": 1} | {
    f"{prefix}{suffix}": base**power
    for power, prefix in enumerate("kmgt", 1)
    for suffix, base in (("b", 1000), ("ib", 1024))
}

_MAX_DEMAND_CHARS = 2000
_KINDS = {"cube": "aic", "aicore": "aic", "vector": "aiv", "aivector": "aiv", "aivectorcore": "aiv", "sms": "sm"}
_NUMBER = re.compile(r"\+?((?:[0-9]{1,40}\.?[0-9]{0,40}|\.[0-9]{1,40})(?:[eE][-+]?[0-9]{1,2})?)\s*([^\W\d_]*)")
_PAIR = re.compile(r"([^\W\d]\w*)\s*+[=:]?\s*+([0-9]{1,10})(?:[.,]0+)?(?![\w.])|([0-9]{1,10})\s*+x?\s*+([^\W\d]\w*)")
_PYTHON = re.compile(r"'([^'\\]*)'|\b(?:True|False|None)\b")
_DEVICE = re.compile(r"(?:(?:cuda|[gnx]pu|dev|device|rank)[ :_]?)?([0-9]{1,6})(?:[.,]0+)?")
_TRUE = {"true", "t", "yes", "y", "1", "1.0", "x", "\u2713", "\u2714", "\u221a", "wahr", "vrai", "\u662f"}
_FALSE = {"false", "f", "no", "n", "0", "0.0", "falsch", "faux", "\u5426"}


def squashed(name: str) -> str:
    """Drops a name's letter case and punctuation, so that `Weight_Bytes` and `weightBytes` compare equal."""
    return re.sub(r"[\W_]+", "", folded(name))


def plain_number(text: str) -> tuple[Number, str]:
    """Splits a number, written as programs write it, from the unit after it."""
    if not (match := _NUMBER.fullmatch(text.strip())):
        raise InputError(f"{quote(text)} is not a number of 0 or more; correct it")
    return int(match[1]) if match[1].isdigit() else float(match[1]), match[2]


def parse_ns(value: Number, unit: str) -> int:
    if (scale := NS_PER_UNIT.get(folded(unit))) is None:
        raise InputError(f"{quote(unit)} is no known unit of time; give the duration in ns, us, ms or s")
    return round(value * scale)


def parse_bytes(value: Number, unit: str) -> Number:
    """Rounds a size in a larger unit to whole bytes. Part of a byte is left for the graph's own check to refuse."""
    if (scale := BYTES_PER_UNIT.get(folded(unit or "b"))) is None:
        raise InputError(f"{quote(unit)} is no known unit of size; give bytes, or a unit such as KB or MiB")
    return round(value * scale) if scale > 1 or value == math.floor(value) else float(value)


def parse_flag(text: str) -> bool:
    if (word := folded(text).strip()) not in _TRUE and word not in _FALSE:
        raise InputError(f"{quote(text)} is neither true nor false; write one of the two")
    return word in _TRUE


def parse_device(text: str) -> int:
    if not (match := _DEVICE.fullmatch(folded(text).strip())):
        raise InputError(f"the device {quote(text)} is not a number; correct it")
    return int(match[1])


def parse_nested(text: str) -> object:
    """Reads a JSON list or object, also with Python's quotes. Any other text is returned as it is."""
    if not text.lstrip().startswith(("{", "[")):
        return text
    for is_python in (False, True):
        try:
            value = json.loads(_PYTHON.sub(_as_json, text) if is_python else text)
        except ValueError:
            continue
        except RecursionError:
            check_nesting(len(text))
            break
        check_depth(value)
        return value
    return text


def _as_json(match: re.Match[str]) -> str:
    return {"True": "true", "False": "false", "None": "null"}.get(match[0]) or json.dumps(match[1])


def check_depth(value: object) -> None:
    """Refuses lists and objects that lie too deep within each other to be saved again."""
    depth, level = 0, [value]
    while containers := [item for item in level if isinstance(item, dict | list)]:
        check_nesting(depth := depth + 1)
        level = [inner for item in containers for inner in (item.values() if isinstance(item, dict) else item)]


def parse_weights(text: str, number: NumberReader) -> object:
    """Reads `embedding=4096; head=2 MiB`, or a JSON object."""
    if text.lstrip().startswith("{"):
        return parse_nested(text)
    pairs = [re.split(r"[=:](?=[^=:]*$)", part) for part in re.split(r"[;|\n]|,(?![0-9])", text) if part.strip()]
    if any(len(pair) != 2 for pair in pairs):
        raise InputError(f"{quote(text)} names no weights; write them like emb=4096, or give a size as weight_bytes")
    return {name.strip(): parse_bytes(*number(size.strip())) for name, size in pairs}


def known_pool(name: str, pools: Collection[str]) -> str | None:
    """Finds the pool that a name stands for, among the hardware's `pools` and then the usual ones."""
    if name in pools:
        return name
    if not (key := squashed(name)):
        return None
    return next((pool for pool in (*pools, *POOLS) if squashed(pool) == key), _KINDS.get(key))


def pool_named(name: str, pools: Collection[str]) -> str:
    return known_pool(name, pools) or folded(name).strip()


def parse_demand(text: str, pool: str, pools: Collection[str]) -> list[tuple[str, object]]:
    """Reads `aic=24 aiv=8`, `24 aic`, a JSON object, or a bare count of `pool`, as pairs of a pool and its units."""
    if count := re.fullmatch(r"\s*([0-9]{1,10})(?:[.,]0+)?\s*", text):
        return [(pool or ANY_POOL, int(count[1]))]
    if isinstance(nested := parse_nested(text), dict) and not any(isinstance(units, str) for units in nested.values()):
        return [(known_pool(name, pools) or name, units) for name, units in nested.items()]
    plain = re.sub(r"[{}\"']", "", text)
    if len(text) > _MAX_DEMAND_CHARS or re.search(r"[^\s,;+&|]", _PAIR.sub("", plain)):
        raise InputError(f"the cores {quote(text)} are not understood; write a count, or pools such as aic=24 aiv=8")
    pairs = [(pool_named(pair[1] or pair[4], pools), int(pair[2] or pair[3])) for pair in _PAIR.finditer(plain)]
    return [(pool if pool and name in (ANY_POOL, "core") else name, units) for name, units in pairs]
