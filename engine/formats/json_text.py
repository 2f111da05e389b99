"""Bytes to JSON values and back, for files as people really save them."""

import contextlib
import gc
import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from streamplan.formats.json_sizes import check_lists
from streamplan.formats.text import decode_text
from streamplan.models.errors import InputError, quote, within_memory
from streamplan.models.limits import MAX_NESTING

_UNFINISHED_VALUE = re.compile(r"(-|\.|[eE][-+]?|t|tr|tru|f|fa|fal|fals|n|nu|nul|u[0-9a-fA-F]{0,4})?[\s\x00]*")
_ONE_A_LINE = frozenset({"ops", "edges", "streams", "events", "transfers", "links", "devices", "sweep"})
_OPENED = frozenset({"hardware", "result", "core_limits", "sources", "roofline"})


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Reading makes millions of objects and no garbage; searching them for cycles would double its time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def parse_json(data: bytes, where: str) -> Any:
    """The value in a JSON file. NaN and Infinity pass, so that whoever knows their place can name it."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        fields = dict(pairs)
        if len(fields) < len(pairs):
            [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
            owner = f"the object named {quote(fields['name'])}" if "name" in fields else "one object"
            raise InputError(f"{where}: {owner} has the field {quote(key)} twice; keep one")
        return fields

    with within_memory(where):
        text = decode_text(data, where)
    try:
        check_lists(text)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    try:
        with within_memory(where), collector_paused():
            return json.loads(text.rstrip("\x1a"), object_pairs_hook=unique)
    except json.JSONDecodeError as error:
        raise InputError(f"{where}: {_explain(error)}") from None
    except RecursionError:
        raise InputError(f"{where}: the JSON is nested too deeply; keep it within {MAX_NESTING} levels") from None
    except InputError:
        raise
    except ValueError:
        raise InputError(f"{where}: a number has thousands of digits; shorten it") from None


def _explain(error: json.JSONDecodeError) -> str:
    if "trailing comma" in error.msg:  # Python 3.13 points at the comma, and earlier ones at the bracket after it.
        after = error.doc[error.pos + 1 :]
        error = json.JSONDecodeError(error.msg, error.doc, len(error.doc) - len(after.lstrip()))
    text, at = error.doc, error.pos
    place, ahead = f"line {error.lineno}, column {error.colno}", text[at : at + 20]
    if not text.strip():
        return "the file is empty; save or copy it again"
    if ahead.startswith(("//", "/*", "#")):
        return f"there is a comment at {place}, which JSON does not allow; remove it"
    if error.msg == "Extra data":
        return f"more text follows the JSON document at {place}; keep one document in a file"
    if not text[:at].strip():
        return f"this is not JSON: it starts with {quote(ahead)}; check that it is the right file"
    if error.msg.startswith("Unterminated string") or _UNFINISHED_VALUE.fullmatch(text, at):
        return f"the file is truncated: the JSON breaks off at {place}; save or copy it again"
    if ahead.startswith(("]", "}")) and text[:at].rstrip().endswith(","):
        return f"there is a trailing comma before {place}, which JSON does not allow; remove it"
    if ahead.startswith(("'", "\u201c", "\u201d", "\u2018")):
        return f"the quotation mark at {place} is not JSON; use plain double quotes"
    cause = error.msg.removesuffix(" at")
    return f"the JSON is broken at {place}, near {quote(ahead)} ({cause[0].lower()}{cause[1:]}); correct it there"


def dump_json(document: Any) -> bytes:
    """UTF-8 JSON with one op, edge, stream or event on each line, so that it reads and diffs well."""
    try:
        text = "".join(_lines(document, "") if isinstance(document, dict) and document else [_inline(document)])
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"cannot write this as JSON ({error}); keep only JSON values in meta") from None
    return f"{text}\n".encode(errors="backslashreplace")  # a lone surrogate becomes its JSON escape


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):  # numpy's numbers and arrays
        return value.tolist()
    raise TypeError(f"it holds a {type(value).__name__}")


_inline = json.JSONEncoder(ensure_ascii=False, default=_plain).encode


def _lines(fields: dict[Any, Any], margin: str) -> Iterator[str]:
    inner = margin + " "
    for at, (key, value) in enumerate(fields.items()):
        yield f"{',' if at else '{'}\n{inner}{_inline(str(key))}: "
        if key in _OPENED and isinstance(value, dict) and value:
            yield from _lines(value, inner)
        elif key in _ONE_A_LINE and isinstance(value, list) and value:
            yield "[\n" + ",\n".join(f"{inner} {_inline(item)}" for item in value) + f"\n{inner}]"
        else:
            yield _inline(value)
    yield f"\n{margin}}}"
