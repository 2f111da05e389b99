"""Writes a folder of outputs, such as an export. A receipt in it tells streamplan's files from all others."""

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from streamplan.models.errors import InputError
from streamplan.system import atomic
from streamplan.system.outputs import Outputs, Ownership, file_hash, is_plain_file

RECEIPT = ".streamplan-files.json"
"""The hash of each file of the last write, by its name."""


class OutputFolder:
    def __init__(self, path: Path, outputs: Outputs, *, force: bool = False) -> None:
        """`force` also replaces files that are not ours, but never an input."""
        self._path, self._outputs, self._force = path, outputs, force

    def claim(self, names: Iterable[str]) -> None:
        """Refuse now, before long work, what `write` is sure to refuse."""
        self._claim(dict.fromkeys(names))

    def write(self, files: Mapping[str, bytes]) -> None:
        """Write all or none. Unchanged files of the last write that this one lacks are removed."""
        if wrong := [name for name in files if not _is_plain_name(name)]:
            raise ValueError(f"{wrong[0]!r} is not the name of a file within a folder")
        changes = self._claim(files)
        hashes = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
        changes[self._path / RECEIPT] = json.dumps(hashes, indent=1).encode()
        is_new = not self._path.is_dir()
        try:
            with atomic.blaming(self._path):
                self._path.mkdir(exist_ok=True)
            self._outputs.write(changes)
        except BaseException:
            if is_new:
                with contextlib.suppress(OSError):
                    self._path.rmdir()
            raise

    def _claim(self, files: Mapping[str, bytes | None]) -> dict[Path, bytes | None]:
        folder = self._path
        with atomic.blaming(folder):
            if not folder.is_dir() and os.path.lexists(folder):
                raise InputError(f"{folder}: this is a file, and the output is a folder of files; name a folder")
            if not folder.parent.is_dir():
                raise InputError(f"{folder}: its folder does not exist; create it, or choose another path")
            atomic.probe(folder / RECEIPT if folder.is_dir() else folder)
            hashes = _read_receipt(folder / RECEIPT) or {}
            listed = Ownership(
                lambda path: file_hash(path) == hashes.get(path.name),
                "choose another folder, or add --force",
                self._force,
            )
            others = (folder / name for name in hashes if _is_plain_name(name) and name not in files)
            stale = [path for path in others if is_plain_file(path) and listed.is_ours(path)]
        self._outputs.claim(folder / RECEIPT, listed._replace(is_ours=lambda path: _read_receipt(path) is not None))
        changes = {folder / name: data for name, data in files.items()} | dict.fromkeys(stale)
        for path, data in changes.items():
            self._outputs.claim(path, listed, data)
        return changes


def _is_plain_name(name: str) -> bool:
    return Path(name).name == name and name not in ("", "..", RECEIPT) and "\0" not in name


def _read_receipt(path: Path) -> dict[str, str] | None:
    """Read a receipt. None if there is none, or if the file is something else."""
    try:
        hashes = dict(json.loads(path.read_bytes()).items()) if is_plain_file(path) else {}
        return hashes if hashes and all(re.fullmatch("[0-9a-f]{64}", known) for known in hashes.values()) else None
    except (OSError, ValueError, TypeError, AttributeError, RecursionError):
        return None
