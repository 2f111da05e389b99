"""Parses a whole JSON file with clear errors, and writes JSON that reads and diffs well."""

import json
import re
import secrets
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from streamplan.formats.text import decode_text
from streamplan.models import limits
from streamplan.models.errors import InputError, quote, within_memory
from streamplan.models.values import show_bytes

_ONE_A_LINE = frozenset({"ops", "edges", "streams", "events", "transfers", "links", "devices", "sweep"})
_OPENED = frozenset({"hardware", "result", "core_limits", "sources", "roofline", "families", "collectives"})


def parse_json(data: bytes, where: str) -> Any:
    """Parse a JSON file. NaN and Infinity pass, so that the format's own check can name their place."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        fields = dict(pairs)
        if len(fields) < len(pairs):
            [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
            owner = f"the object named {quote(fields['name'])}" if "name" in fields else "one object"
            raise InputError(f"{where}: {owner} has the field {quote(key)} twice; keep one")
        return fields

    if len(data) > limits.MAX_JSON_BYTES:
        most = show_bytes(limits.MAX_JSON_BYTES)
        raise InputError(f"{where}: it has more than {most} of JSON, the limit; give a part of it")
    try:
        with within_memory(where):
            return json.loads(decode_text(data, where).rstrip("\x1a"), object_pairs_hook=unique)
    except json.JSONDecodeError as error:
        rest = error.doc[error.pos :]
        if error.msg.startswith("Unterminated") or (re.fullmatch(r"\\?[\w.+-]{0,5}[\s\0]*", rest)):
            raise InputError(f"{where}: the file is truncated or empty ({error}); save or copy it again") from None
        raise InputError(f"{where}: this is not JSON near {quote(rest[:20])} ({error}); correct it there") from None
    except RecursionError:
        raise InputError(f"{where}: it is nested too deeply; keep it within {limits.MAX_NESTING} levels") from None
    except InputError:
        raise
    except ValueError:
        raise InputError(f"{where}: a number has thousands of digits; shorten it") from None


def dump_json(document: Any) -> bytes:
    """Write UTF-8 JSON with one op, edge, stream or event on each line."""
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
            yield "[\n" + _one_a_line(value, inner + " ") + f"\n{inner}]"
        else:
            yield _inline(value)
    yield f"\n{margin}}}"


def _one_a_line(items: list[Any], margin: str) -> str:
    """Encode the items in one call, which is several times as quick, with a random mark where each line ends."""
    mark = secrets.token_hex(16)
    marked = [mark] * (2 * len(items) - 1)
    marked[::2] = items
    return margin + _inline(marked)[1:-1].replace(f', "{mark}", ', f",\n{margin}")
