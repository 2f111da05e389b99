"""Turns a file's bytes into text. Every reader of text goes through here."""

import json
import math
import re
from collections.abc import Iterable
from itertools import chain, dropwhile

from streamplan.formats.binary_files import refuse_binary
from streamplan.models.errors import InputError, warn

_PIECE = 1 << 16
_LEGACY = {"gb18030": "GB18030 (GBK)", "cp1252": "Windows-1252"}
_NOT_ASCII = bytes(range(0x80, 0x100))
_ACCENTED_WORD = re.compile(rb"[A-Za-z]{0,20}(?:[\x80-\xff]++[0-9@-~]?[A-Za-z]{0,20})++")


def decode_text(data: bytes, where: str) -> str:
    """Decode a whole file, without its byte order mark. A warning names a legacy encoding, since that is a guess."""
    refuse_binary(data, head_text(data), where)
    encoding = encoding_of(data[at : at + _PIECE] for at in range(0, len(data), _PIECE))
    try:
        text = data.decode(encoding).lstrip("\ufeff")
    except UnicodeDecodeError as error:
        raise undecodable(error, where, f"byte {error.start}") from None
    warn_if_guessed(encoding, where)
    return text


def head_text(data: bytes, size: int = _PIECE) -> str:
    """Decode the start of any file, to tell its format. It never fails or warns."""
    head = data[:size].rstrip(_NOT_ASCII)
    return head.decode(encoding_of([head]), "replace").lstrip("\ufeff")


def encoding_of(pieces: Iterable[bytes]) -> str:
    """Name the encoding of a file that is given in pieces. Only as many are read as it takes.

    The first bytes give UTF-16 and UTF-32 exactly. Among the rest one call of charset-normalizer chooses, and valid
    UTF-8 always wins. It is shown only the words that are not ASCII: given a whole table, which is nearly all ASCII,
    it takes Windows-1252 for GB18030 and the reverse.
    """
    rest = iter(pieces)
    head = next(rest, b"")
    if (marked := json.detect_encoding(head)) != "utf-8":
        return marked
    window = bytearray()
    for piece in dropwhile(bytes.isascii, chain([head], rest)):
        window += piece
        if piece[-1:].isascii():  # no character is cut in two
            break
    if not window:
        return "utf-8"
    from charset_normalizer import from_bytes

    words = b" ".join(dict.fromkeys(_ACCENTED_WORD.findall(window))) + b" "
    sample = words * (1 + 256 // len(words))  # its measures ignore a text of a few characters
    matches = from_bytes(sample, cp_isolation=["utf_8", *_LEGACY], threshold=math.inf, preemptive_behaviour=False)
    fitting = [match.encoding for match in matches]
    return "utf-8" if "utf_8" in fitting or not fitting else fitting[0]


def warn_if_guessed(encoding: str, where: object) -> None:
    if name := _LEGACY.get(encoding):
        warn(f"{where}: it is not UTF-8, so it is read as {name}; if a name looks wrong, save it as UTF-8")


def undecodable(error: UnicodeDecodeError, where: object, place: str) -> InputError:
    """Describe bytes that do not fit the encoding of the rest of their file."""
    if error.reason in ("unexpected end of data", "truncated data", "incomplete multibyte sequence"):
        return InputError(f"{where}: the file is truncated inside a character; save or copy it again")
    name = _LEGACY["cp1252"] if error.encoding == "charmap" else error.encoding.upper()
    return InputError(f"{where}: {place} is not {name} text; save it as UTF-8")
