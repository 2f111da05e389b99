"""Writes files by one rule, so that none of the user's is lost.

A path that the user named may be replaced. Any other is replaced or removed only if streamplan wrote it and nobody has
changed it since. Neither may be a file that the command reads, or another of its outputs.
"""

import contextlib
import gzip
import hashlib
import os
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypeVar

from streamplan.models.errors import InputError
from streamplan.system import atomic

FilePath = str | os.PathLike[str]
_Path = TypeVar("_Path", bound=FilePath)


class Ownership(NamedTuple):
    """How to tell streamplan's own file at a path that the user did not name."""

    is_ours: Callable[[Path], bool]
    """Whether streamplan wrote this regular file, and it is unchanged."""
    fix: str
    """What the user can do if it is not."""
    force: bool = False
    """The user has allowed any file there to be replaced."""


class Outputs:
    """The files that one command writes. Declare them before the work, so that a refusal comes first."""

    def __init__(self, inputs: Iterable[FilePath] = ()) -> None:
        """`inputs` are the files that the command reads. They are listed only if an output exists already."""
        self._inputs = inputs
        self._declared: dict[str, tuple[Path | None, Ownership | None]] = {}
        self._targets: set[Path] = set()

    def name(self, *paths: FilePath | None) -> None:
        """Declare outputs that the user named. A symbolic link is followed, and None is skipped."""
        for path in (os.fspath(path) for path in paths if path is not None):
            if path == "-":
                raise InputError('the output is "-"; name a file, or /dev/stdout')
            with atomic.blaming(path):
                self._declare(path, None if atomic.is_stream(path) else _writable_file(path), None)

    def claim(self, path: FilePath, ownership: Ownership, data: bytes | None = None) -> None:
        """Declare a file that the user did not name, to write or to remove. `data` is its new content, if known."""
        path = os.fspath(path)
        with atomic.blaming(path):
            target = Path(os.path.realpath(Path(path).parent), Path(path).name)
            self._declare(path, target, ownership)
            _require_ours(path, ownership, data)

    def write(self, files: Mapping[_Path, bytes | None]) -> None:
        """Write declared files, all or none. None removes one. A name that ends in `.gz` gets gzip, with no date."""
        changes = []
        given: FilePath
        for given, data in files.items():
            target, ownership = self._declared[path := os.fspath(given)]
            if data is not None and path.lower().endswith(".gz"):
                data = gzip.compress(data, compresslevel=6, mtime=0)
            if ownership:
                with atomic.blaming(path):
                    _require_ours(path, ownership, data)  # It may have been edited during the work.
            if data is not None or os.path.lexists(path):
                changes.append(atomic.Change(path, target, data))
        atomic.apply(changes)

    def require_no_input(self, path: FilePath) -> None:
        """Refuse a path that is, under any name, a file that the command reads."""
        if (identity := _identity(path)) and identity in self._input_identities:
            raise InputError(f"{path}: this is also an input, and would be lost; write to another path")

    def _declare(self, path: str, target: Path | None, ownership: Ownership | None) -> None:
        is_claimed_again = ownership is not None and self._declared.get(path, (None, None))[1] is not None
        if target is not None and not is_claimed_again:
            self.require_no_input(path)
            if target in self._targets:
                raise InputError(f"{path}: two outputs would go there; give each its own file")
            self._targets.add(target)
        self._declared[path] = target, ownership

    @cached_property
    def _input_identities(self) -> set[tuple[int, int] | None]:
        return set(map(_identity, self._inputs))


def write_file(path: FilePath, data: bytes) -> None:
    """Write the one named output of a call that reads no file."""
    outputs = Outputs()
    outputs.name(path)
    outputs.write({path: data})


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_plain_file(path: Path) -> bool:
    """Whether it is a regular file. streamplan makes no links, so a symbolic link is never its own."""
    return not path.is_symlink() and path.is_file()


def _identity(path: FilePath) -> tuple[int, int] | None:
    """Return the device and inode, which all names of one file share. None if there is no such file."""
    try:
        status = Path(path).stat()
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino


def _writable_file(path: str) -> Path:
    if Path(path).is_dir() or path.endswith(os.sep):
        raise InputError(f"{path}: this is a folder; name a file in it")
    with contextlib.suppress(FileNotFoundError):
        Path(path).stat()  # A loop of links, or a name that is too long, raises here.
        if not os.access(path, os.W_OK):
            raise InputError(f"{path}: the file is read-only; choose another path")
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise InputError(f"{path}: its folder does not exist; create it, or choose another path")
    atomic.probe(target)
    return target


def _require_ours(shown: str, ownership: Ownership, data: bytes | None) -> None:
    """Refuse to replace a file that is not streamplan's own, unless it holds the new content already."""
    path = Path(shown)
    if not path.is_symlink() and not path.exists():
        return
    if path.is_dir():
        raise InputError(f"{shown}: this is a folder, where streamplan has a file to write; move it")
    if ownership.force:
        return
    if not is_plain_file(path) or not (
        ownership.is_ours(path) or (data is not None and file_hash(path) == hashlib.sha256(data).hexdigest())
    ):
        raise InputError(
            f"{shown}: this file was edited, or is not from streamplan, and would be lost; {ownership.fix}"
        )
    if not os.access(path, os.W_OK):
        raise InputError(f"{shown}: the file is read-only; {ownership.fix}")
