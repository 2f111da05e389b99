"""Reading and writing whole files. Every failure is an InputError that names the file."""

import contextlib
import gzip
import os
import stat
import sys
from collections.abc import Iterator
from pathlib import Path

from streamplan.formats.content import cause, read_bytes
from streamplan.formats.json_text import dump_json, parse_json
from streamplan.models.errors import InputError
from streamplan.models.limits import MAX_UNPACKED_BYTES

__all__ = [
    "MAX_UNPACKED_BYTES",
    "dump_json",
    "parse_json",
    "read_bytes",
    "require_writable",
    "write_atomic",
]

_STANDARD_STREAMS = {"/dev/stdout": 1, "/dev/fd/1": 1, "/dev/stderr": 2, "/dev/fd/2": 2}


def require_writable(path: str | os.PathLike[str]) -> None:
    """Fail now if `write_atomic` is sure to fail later. Nothing is left behind."""
    with _writing(path):
        if os.fspath(path) not in _STANDARD_STREAMS and (target := _replaceable(path)):
            with _temporary_beside(target) as temporary:
                temporary.touch(exist_ok=False)


def write_atomic(path: str | os.PathLike[str], data: bytes) -> None:
    """Replace a file all at once or not at all. A name that ends in `.gz` gets gzip, the same bytes each time."""
    if os.fspath(path).lower().endswith(".gz"):
        data = gzip.compress(data, compresslevel=6, mtime=0)
    with _writing(path):
        if descriptor := _STANDARD_STREAMS.get(os.fspath(path)):
            # Opening it anew would empty a file that the shell is appending to.
            (sys.stdout if descriptor == 1 else sys.stderr).flush()
            with os.fdopen(descriptor, "wb", closefd=False) as file:
                file.write(data)
        elif target := _replaceable(path):
            _replace(target, data)
        else:
            Path(path).write_bytes(data)


def _replace(target: Path, data: bytes) -> None:
    with _temporary_beside(target) as temporary:
        with temporary.open("xb") as file:
            with contextlib.suppress(OSError):  # a new file, or a file system without permissions
                temporary.chmod(stat.S_IMODE(target.stat().st_mode))
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)


def _replaceable(path: str | os.PathLike[str]) -> Path | None:
    """The regular file behind any links, or None for a device or a pipe, which is written in place."""
    given = Path(path)
    if given.is_dir() or os.fspath(path).endswith(os.sep):
        raise InputError(f"{path}: this is a folder; name a file in it")
    with contextlib.suppress(FileNotFoundError):
        is_regular = stat.S_ISREG(given.stat().st_mode)
        if not os.access(given, os.W_OK):
            raise InputError(f"{path}: the file is read-only; choose another path")
        if not is_regular:
            return None
    target = Path(os.path.realpath(given))
    if not target.parent.is_dir():
        raise InputError(f"{path}: its folder does not exist; create it, or choose another path")
    return target


@contextlib.contextmanager
def _temporary_beside(target: Path) -> Iterator[Path]:
    temporary = target.with_name(f".streamplan-{os.urandom(6).hex()}.tmp")
    try:
        yield temporary
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


@contextlib.contextmanager
def _writing(path: object) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot write it ({cause(error)}); choose another path") from None
