"""Reads the events of a JSON trace one at a time, and mends the strings that a profiler did not escape."""

import json
import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any

from streamplan.formats.content import CHUNK
from streamplan.formats.text_stream import TextStream, too_long
from streamplan.models import limits
from streamplan.models.errors import InputError

MAX_MENDED_CHARS = 1 << 16
_DECODER = json.JSONDecoder(parse_float=Decimal, strict=False)
_GAP = re.compile(r"[\s,]*")
_EVENT_KEY = r'"(?:ph|cat|name|pid|tid|ts|dur|args)"\s*:'
_EVENT_END = re.compile(rf'\}}(?=\s*+(?:,\s*+\{{\s*+{_EVENT_KEY}|,?\s*+\]\s*+(?:\Z|\}}\s*\Z|,\s*+"[^"]*+"\s*+:)))')
_NAME = re.compile(rf'("name"\s*:\s*)"(.*?)"(?=\s*+(?:,\s*+{_EVENT_KEY}|\}}[\s}}]*+\Z))', re.DOTALL)
_NODE_NAME = re.compile(r'(\{\s*+(?:"id": [0-9]++, )?"name": )"(.{0,9999}?)"(?=, "(?:ctrl_deps|id)": [0-9])')
_PLAIN_ARG = re.compile(r'"[^"\\]*+"\s*+:\s*+(?:-?[0-9][0-9.eE+-]*+|\[[0-9,\s]*+\]|"[^"\\]*+")(?=\s*+[,}])')


def json_items(
    stream: TextStream, key: str, where: object, tick: Callable[[], None], around: list[str] | None = None
) -> Iterator[Any]:
    """Yield the items of the file's list, or of the list under `key`, with fractions as exact decimals.

    `around` receives the text before the list and the text after it. The standard library parses each item, since
    streaming parsers lose real traces: ijson refuses NaN and trailing commas, and its C back end crashes on a huge
    integer; json-stream refuses trailing commas and rounds time stamps to floats.
    """
    buffer, lines = stream.text.read(CHUNK), 1
    if not (opening := re.match(rf'\s*\[|(?s:.*?)"{key}"\s*:\s*\[', buffer)):
        raise InputError(f'{where}: it has no list of "{key}"; give the profiler\'s trace')
    at = opening.end()
    while not buffer.startswith("]", at := _GAP.match(buffer, at).end()):  # type: ignore[union-attr]
        if found := _item_at(buffer, at):
            item, at = found
            yield item
            continue
        lines += buffer.count("\n", 0, at)
        if len(buffer) - at > limits.MAX_RECORD_CHARS:
            raise too_long(where, f"an event at line {lines}")
        # Each error of the decoder counts the lines of its buffer, so the buffer stays small.
        if not (more := stream.text.read(max(CHUNK // 16, len(buffer) - at))):
            raise InputError(f"{where}: the trace is truncated or damaged at line {lines}; export or copy it again")
        buffer, at = buffer[at:] + more, 0
        tick()
    if around is not None:
        around += opening[0], buffer[at:] + stream.text.read(4 * CHUNK)


def value_in(text: str, key: str) -> Any:
    """Return the value of the first `key` in a part of a JSON document, or None if there is none that parses."""
    try:
        found = re.search(rf'"{key}"\s*:\s*', text)
        return found and _DECODER.raw_decode(text, found.end())[0]
    except (ValueError, RecursionError, ArithmeticError):
        return None


def _item_at(buffer: str, at: int) -> tuple[Any, int] | None:
    """Parse an item, and return it with its end. Return None if it is damaged, or goes on past the buffer."""
    try:
        return _DECODER.raw_decode(buffer, at)
    except json.JSONDecodeError as error:
        if (name := _NODE_NAME.match(buffer, at)) and re.search(r'["\\]', name[2]):
            return _with_escaped_name(buffer, name)
        if error.msg.startswith("Unterminated") or not (end := _EVENT_END.search(buffer, error.pos)):
            return None
        item = _mended(buffer[at : end.end()])
        return None if item is None else (item, end.end())
    except (ValueError, RecursionError, ArithmeticError):
        return None


def _with_escaped_name(buffer: str, name: re.Match[str]) -> tuple[Any, int] | None:
    """Parse a node of PyTorch's execution trace, whose name is written as it stands."""
    head = name[1] + json.dumps(name[2])
    try:
        item, end = _DECODER.raw_decode(head + buffer[name.end() :])
    except (ValueError, RecursionError, ArithmeticError):
        return None
    return item, name.end() + end - len(head)


def _mended(event: str) -> Any:
    """Parse one event whose strings hold bare quotes or backslashes, as `torch.profiler` writes them.

    A name is taken as it stands. If the arguments are at fault too, only their numbers and plain strings are kept.
    """
    if len(event) > MAX_MENDED_CHARS or len(re.findall(r'"ph"\s*:', event)) != 1:
        return None
    event = _NAME.sub(lambda name: name[1] + json.dumps(name[2]), event, count=2)
    head, *args = re.split(r'(?<!\\)"args"\s*:\s*\{', event, maxsplit=1)
    plain = [f'{head}"args": {{{",".join(_PLAIN_ARG.findall(text))}}}}}' for text in args if '"ts"' in head]
    for text in (event, *plain):
        try:
            return _DECODER.decode(text)
        except (ValueError, RecursionError, ArithmeticError):
            continue
    return None
