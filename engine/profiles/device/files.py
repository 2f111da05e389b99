"""Reads a profile's file, or finds the files in its folder."""

import contextlib
import os
import re
from pathlib import Path

from streamplan.formats.text_stream import open_text
from streamplan.models.errors import InputError
from streamplan.profiles.device import database, table, trace
from streamplan.profiles.device.tasks import ReadProgress, Tasks

# A folder holds one run in several forms. Traces come last, because they have no core counts.
_FORMS = (
    r"kernel_details.*\.csv",
    r"op_summary.*\.csv",
    r"ascend_pytorch_profiler.*\.db",
    r"msprof_[0-9]*\.db",
    r"trace_view.*\.json",
    r"msprof_.*\.json",
    r".*\.trace\.json",
)
_CHIP_FILES = "*info*.json*"


def read_tasks(source: str | os.PathLike[str], progress: ReadProgress | None = None) -> Tasks:
    """Read a profile's file or folder. The files of one sub-folder are one rank, and so is each database."""
    path, tasks = Path(source), Tasks()
    is_folder = os.path.isdir(path)
    files = _files_in(path) if is_folder else [path]
    homes = [file if file.suffix == ".db" else file.parent for file in files]
    ranks = list(dict.fromkeys(homes))
    for at, file in enumerate(files):

        def report(share: float, at: int = at) -> None:
            if progress:
                progress((at + share) / len(files))

        rank = str(ranks.index(homes[at])) if len(ranks) > 1 else ""
        if database.is_database(file):
            database.read(file, tasks, rank, report)
            continue
        with open_text(file) as stream:
            if not any(read(stream, file, tasks, rank, report) for read in (trace.read, table.read)):
                raise InputError(
                    f"{file}: it is not a profile, or no row names its Name and Duration(us) columns; "
                    "give op_summary_*.csv, kernel_details.csv, the profiler's .db, a trace, or their folder"
                )
    if not len(tasks):
        raise InputError(f"{path}: it holds no task of a device; profile again, with the device's activities on")
    if is_folder:
        tasks.chip = tasks.chip or _chip_in(path)
    return tasks


def profile_files(folder: Path) -> list[Path]:
    """List the files of the profile in a folder: those that are read, and the same run in the other forms."""
    named = "|".join(_FORMS[:-1])  # The last form is any trace, and so may be an export of ours.
    others = (file for file in folder.rglob("*") if re.fullmatch(rf"({named})(\.gz)?", file.name, re.IGNORECASE))
    return [*_files_in(folder), *others, *folder.rglob(_CHIP_FILES)]


def _files_in(folder: Path) -> list[Path]:
    found = sorted(file for file in folder.rglob("*") if file.is_file())
    for form in _FORMS:
        if files := [file for file in found if re.fullmatch(rf"{form}(\.gz)?", file.name, re.IGNORECASE)]:
            return _latest_exports(files)
    raise InputError(
        f"{folder}: it holds no kernel_details.csv, op_summary_*.csv, trace_view.json or profiler's .db; "
        "export the profile"
    )


def _latest_exports(files: list[Path]) -> list[Path]:
    """Keep the latest export of each file. Each export of a run has a later time stamp in its names."""
    return list({(file.parent, re.sub(r"_[0-9]{14}(?=\.)", "", file.name)): file for file in files}.values())


def _chip_in(folder: Path) -> str | None:
    """Look for the chip's name, such as `Ascend910B3`, in the profiler's small JSON files."""
    for file in sorted(folder.rglob(_CHIP_FILES))[:64]:
        with contextlib.suppress(OSError):
            text = file.read_bytes() if file.is_file() and file.stat().st_size < 1 << 20 else b""
            if chip := re.search(rb'"(Ascend[0-9]{3}[0-9A-Za-z_]*)"', text):
                return chip[1].decode()
    return None
