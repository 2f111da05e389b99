"""Reads a file's content, unpacked and within the limits."""

import contextlib
import gzip
import io
import os
import stat
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from streamplan.models import limits
from streamplan.models.errors import InputError, within_memory
from streamplan.models.values import show_bytes

CHUNK = 1 << 20
HEAD_BYTES = 1 << 16
"""Enough to tell a file's format."""

_GZIP = b"\x1f\x8b"
_MAX_PACKINGS = 2  # a browser may pack a packed file again
_PIECE = 1 << 16  # a larger one costs a fresh mapping of memory each time
_WITH_WEIGHTS = b"\x08", b"PK"  # ONNX and zip: their weights may be all zeros


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    """Return a file's content, unpacked if it is gzip, whatever its name."""
    with opened(path) as file, within_memory(path):
        content = unpacked(file)
        if content is file and is_regular(file):
            head_of(file, path)
            return file.read()
        held = io.BytesIO()
        held.writelines(chunks(content, file, path, limits.MAX_UNPACKED_BYTES))
        return _plausible(held.getvalue(), path)


def read_head(path: str | os.PathLike[str]) -> bytes:
    """Return the first `HEAD_BYTES` of what `read_bytes` would give. The file must not be a pipe."""
    with opened(path) as file:
        return head_of(unpacked(file), path)[:HEAD_BYTES]


@contextlib.contextmanager
def opened(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """Open a file without unpacking it. A failure to read or unpack it becomes an InputError that names it."""
    try:
        if "\0" in os.fspath(path):
            raise OSError("embedded null byte")
        with Path(path).open("rb") as file:
            if (size := os.fstat(file.fileno()).st_size) > limits.MAX_FILE_BYTES:
                raise InputError(
                    f"{path}: it has {show_bytes(size)}, and the limit is {show_bytes(limits.MAX_FILE_BYTES)}; "
                    "give a part of the model, or a profile of fewer steps"
                )
            yield file
    except FileNotFoundError:
        raise InputError(f"{path}: there is no such file; check the path") from None
    except IsADirectoryError:
        raise InputError(f"{path}: this is a folder; name a file in it") from None
    except EOFError:
        raise InputError(f"{path}: the gzip file is truncated or damaged; save or copy it again") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{path}: the gzip file is truncated or damaged ({error}); save or copy it again") from None
    except (OSError, UnicodeEncodeError) as error:
        cause = str(getattr(error, "strerror", None) or error).lower()
        raise InputError(f"{path}: cannot read it ({cause}); check the path and its permissions") from None


def is_regular(file: IO[bytes]) -> bool:
    """Whether the file is neither a pipe nor a device, which can be read only once and may never end."""
    return stat.S_ISREG(os.fstat(file.fileno()).st_mode)


def unpacked(file: IO[bytes]) -> IO[bytes]:
    """Wrap a gzip file in a reader that unpacks it. Any other file is returned as it is."""
    content: Any = file
    for _ in range(_MAX_PACKINGS):
        if content.peek(2).startswith(_GZIP):
            content = gzip.open(content)  # noqa: SIM115  It holds nothing open but `file`.
    return content  # type: ignore[no-any-return]


def head_of(content: IO[bytes], path: object) -> bytes:
    """Return the first `CHUNK` and rewind the file. An empty or zero-filled file is refused."""
    head = _plausible(content.read(CHUNK), path)
    content.seek(0)
    return head


def _plausible(head: bytes, path: object) -> bytes:
    if not head:
        raise InputError(f"{path}: the file is empty; save or copy it again")
    if head.count(0, 0, CHUNK) == CHUNK:
        raise InputError(f"{path}: it starts with {show_bytes(CHUNK)} of zero bytes; save or copy it again")
    return head


def chunks(content: IO[bytes], file: IO[bytes], path: object, max_bytes: int) -> Iterator[bytes]:
    """Give the content that comes from `file`, piece by piece. Past a limit, raise InputError."""
    chunk, size, limit = _plausible(content.read(CHUNK), path), 0, show_bytes(max_bytes)
    by_ratio = max(limits.MAX_ANY_RATIO_BYTES, limits.MAX_PACKING_RATIO * os.fstat(file.fileno()).st_size)
    if by_ratio < max_bytes and is_regular(file) and not chunk.startswith(_WITH_WEIGHTS):
        max_bytes = by_ratio
        limit = f"{show_bytes(limits.MAX_ANY_RATIO_BYTES)} and {limits.MAX_PACKING_RATIO} times its size"
    while chunk:
        if (size := size + len(chunk)) > max_bytes:
            raise InputError(f"{path}: it gives more than {limit}, the limit; save it as a plain file, or give a part")
        yield chunk
        chunk = content.read(_PIECE)
