"""Records which files of a folder a batch wrote, and whether they are unchanged.

Each written file has an empty marker, whose name is a hash of the file's name and content. The marker is made before
the file, so a batch that is killed at any moment still knows its own. Nothing depends on times or absolute paths, so
the folder can be moved or copied.
"""

import contextlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path

from streamplan.batching.layout import INDEX, RECORDS, SUMMARIES, plan_path, report_path
from streamplan.batching.messages import PLAN
from streamplan.batching.records import read_record
from streamplan.batching.results import rows_of, summary_files
from streamplan.batching.tasks import digest
from streamplan.system.atomic import blaming
from streamplan.system.outputs import file_hash, is_plain_file

_STYLE = re.compile(rb"<style>.*?</style>", re.DOTALL)
_RELEASED_STYLE = "49c6062419b8f1f9d0d986b004e74a9f46813300b416f63d7011272c2d05dc52"
"""The hash of the style in an index of release 0.1.0."""


class FileLedger:
    def __init__(self, folder: Path) -> None:
        self._folder, self._markers = folder, folder / RECORDS / "written"
        self._started = self._markers / "started"

    def is_ours(self, path: Path) -> bool:
        marker = self._marker(path, file_hash(path))
        return marker.exists() or marker in self._inferred

    def start(self) -> None:
        """Make the ledger, if the folder has none."""
        self._markers.mkdir(exist_ok=True)
        for marker in (*self._inferred, self._started):
            _make(marker)

    @contextlib.contextmanager
    def recording(self, changes: Mapping[Path, bytes | None]) -> Iterator[None]:
        """Mark the new files before the block writes them, and forget those that they replace after it."""
        new = {self._marker(path, digest(data)) for path, data in changes.items() if data is not None}
        with blaming(self._folder):
            old = {self._marker(path, file_hash(path)) for path in changes if is_plain_file(path)}
            for marker in new:
                _make(marker)
        yield
        for marker in old - new:
            with contextlib.suppress(OSError):
                if is_plain_file(marker) and not marker.stat().st_size:
                    marker.unlink()

    def _marker(self, path: Path, content_hash: str) -> Path:
        return self._markers / digest(ascii((path.relative_to(self._folder).as_posix(), content_hash)).encode())

    @cached_property
    def _inferred(self) -> set[Path]:
        """Work out the markers of a folder that has records and no ledger, as release 0.1.0 left it."""
        if os.path.lexists(self._started) or not (self._folder / RECORDS).is_dir():
            return set()
        records = filter(None, map(read_record, (self._folder / RECORDS).iterdir()))
        known = [(plan_path(one.stem, ending), found) for one in records for ending, found in one.hashes.items()]
        known += [(name, digest(data)) for name, data in _summaries_and_index(self._folder).items()]
        return {self._marker(self._folder / name, content_hash) for name, content_hash in known}


def _make(marker: Path) -> None:
    with contextlib.suppress(FileExistsError):
        marker.touch(exist_ok=False)


def _summaries_and_index(folder: Path) -> dict[str, bytes]:
    """Rebuild the summaries and the index from the folder's rows. An edited summary differs from the other one."""
    try:
        found = {name: (folder / name).read_bytes() for name in SUMMARIES if is_plain_file(folder / name)}
        document = json.loads(found["summary.json"])
        if summary_files(document) != found:
            return {}
        if not is_plain_file(folder / INDEX):
            return found
        from streamplan.batching.index import index_of

        rows = rows_of(document)
        reports = (row.plan and report_path(Path(row.plan).name.removesuffix(PLAN)) for row in rows)
        index = index_of(rows, [link if link and (folder / link).is_file() else None for link in reports])
        for style in _STYLE.findall((folder / INDEX).read_bytes())[:1]:
            if digest(style) == _RELEASED_STYLE:
                index = style.join(_STYLE.split(index, maxsplit=1))
        return found | {INDEX: index}
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return {}
