"""Reads text files that are too large to hold in memory, a piece at a time."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO

from streamplan.formats.binary_files import refuse_binary
from streamplan.formats.content import CHUNK, chunks, head_of, is_regular, opened, unpacked
from streamplan.formats.text import encoding_of, head_text, undecodable, warn_if_guessed
from streamplan.models import limits
from streamplan.models.errors import InputError, within_memory
from streamplan.models.values import show_bytes


class TextStream:
    """An open text file.

    `head` costs one small read. The first use of `text` goes through the file once, for its encoding and size.
    """

    def __init__(self, raw: IO[bytes], path: Path) -> None:
        self._raw, self._content, self._path = raw, unpacked(raw), path
        self._size = max(1, os.fstat(raw.fileno()).st_size)
        head = head_of(self._content, path)
        self.head = head_text(head, CHUNK)
        refuse_binary(head, self.head, path)
        self._is_json = self.head.lstrip().startswith(("[", "{"))

    @cached_property
    def text(self) -> io.TextIOWrapper:
        pieces = self._pieces()
        encoding = encoding_of(pieces)
        for _ in pieces:
            pass
        self._content.seek(0)
        warn_if_guessed(encoding, self._path)
        return io.TextIOWrapper(self._content, encoding, newline="")

    @property
    def share_read(self) -> float:
        return self._raw.tell() / self._size

    def _pieces(self) -> Iterator[bytes]:
        """Yield the content within the limits on size and line length.

        A trace may be one line, so `json_items` limits its events instead.
        """
        line = 0
        for chunk in chunks(self._content, self._raw, self._path, limits.MAX_STREAMED_BYTES):
            end = max(chunk.rfind(b"\n"), chunk.rfind(b"\r"))
            line = line + len(chunk) if end < 0 else len(chunk) - end - 1
            if line > limits.MAX_RECORD_CHARS and not self._is_json:
                raise too_long(self._path, "a line")
            yield chunk


@contextmanager
def open_text(path: Path) -> Iterator[TextStream]:
    """Open a text file, which may be gzipped."""
    with opened(path) as raw, within_memory(path):
        if not is_regular(raw):
            raise InputError(f"{path}: a profile is read twice, so it cannot be a pipe or a device; save it as a file")
        try:
            yield TextStream(raw, path)
        except UnicodeDecodeError as error:
            raise undecodable(error, path, "a part of it") from None


def too_long(where: object, record: str) -> InputError:
    size = show_bytes(limits.MAX_RECORD_CHARS)
    return InputError(f"{where}: {record} is damaged, or longer than {size}, the limit; export or copy the file again")
