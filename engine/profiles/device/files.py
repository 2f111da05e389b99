"""Reads a profile's file, or finds the files in its folder."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from streamplan.formats.content import read_head
from streamplan.formats.tar_archive import as_folder
from streamplan.formats.text import head_text
from streamplan.formats.text_stream import open_text
from streamplan.models.errors import InputError
from streamplan.profiles.device import database, nsight, table
from streamplan.profiles.device.kineto import Trace, is_trace, read_trace
from streamplan.profiles.device.tasks import ASCEND, ReadProgress, Tasks
from streamplan.profiles.device.trace import add_trace

_ANY_JSON = r".*\.json"
_TRACE_FORMS = (r"trace_view.*\.json", r"msprof_.*\.json", r".*\.trace\.json", _ANY_JSON)
# A folder holds one run in several forms. Traces come last, because Ascend's have no core counts.
_FORMS = (
    r"kernel_details.*\.csv",
    r"op_summary.*\.csv",
    r"ascend_pytorch_profiler.*\.db",
    r"msprof_[0-9]*\.db",
    r".*gpu_?trace.*\.csv",
    *_TRACE_FORMS,
)
_CHIP_FILES = "*info*.json*"


def read_tasks(source: str | os.PathLike[str], progress: ReadProgress | None = None) -> Tasks:
    """Read a profile's file, folder or tar archive."""
    tasks = Tasks()
    with as_folder(Path(source)) as path:
        is_folder = os.path.isdir(path)
        files = _files_in(path) if is_folder else [path]
        ranks = _Ranks(files)
        for at, file in enumerate(files):

            def report(share: float, at: int = at) -> None:
                if progress:
                    progress((at + share) / len(files))

            _read_file(file, tasks, ranks, report)
        if is_folder:
            tasks.chip = tasks.chip or _chip_in(path)
    if not len(tasks):
        raise InputError(f"{source}: it holds no task of a device; profile again, with the device's activities on")
    return tasks


def read_traces(source: str | os.PathLike[str], with_args: bool = False) -> Iterator[tuple[str, Trace]]:
    """Yield the rank and the records of each Chrome trace in a file, a folder or a tar archive.

    The rank is empty if there is one file. A profile that has only tables or databases yields nothing.
    """
    with as_folder(Path(source)) as path:
        files = _of_first_form(path, _TRACE_FORMS) if os.path.isdir(path) else [path]
        ranks = _Ranks(files)
        for file in (file for file in files if not database.is_database(file)):
            with open_text(file) as stream:
                trace = read_trace(stream, file, with_args) if is_trace(stream.head) else None
            if trace:
                yield ranks.of_trace(file, trace), trace


class _Ranks:
    """Tells which rank each file of a profile belongs to."""

    def __init__(self, files: list[Path]) -> None:
        self._files = files
        self._homes = list(dict.fromkeys(map(self._home, files)))
        self._steps: dict[str, set[str]] = {}

    @staticmethod
    def _home(file: Path) -> Path:
        """Ascend's profiler writes a folder or a database for each rank, and others a file with a time stamp."""
        if re.match(r"kernel_details|op_summary|trace_view|msprof_", file.name, re.IGNORECASE) and file.suffix != ".db":
            return file.parent
        return file.with_name(re.sub(r"\.[0-9]{10,}(?=\.pt\.)", "", file.name))

    def of_file(self, file: Path) -> str:
        return str(self._homes.index(self._home(file))) if len(self._homes) > 1 else ""

    def of_trace(self, file: Path, trace: Trace) -> str:
        """Return the rank that the trace states. A rank's second file joins it only if it marks other steps."""
        if len(self._files) == 1 or trace.source == ASCEND:
            return self.of_file(file)
        rank = self.of_file(file) if trace.rank is None else str(trace.rank)
        steps = {step.name for step in trace.steps}
        if rank in self._steps and not (steps and self._steps[rank] and steps.isdisjoint(self._steps[rank])):
            rank = f"{rank or 0}.{self._files.index(file)}"
        self._steps.setdefault(rank, set()).update(steps)
        return rank


def _read_file(file: Path, tasks: Tasks, ranks: _Ranks, progress: ReadProgress) -> None:
    if database.is_database(file):
        database.read(file, tasks, ranks.of_file(file), progress)
        return
    with open_text(file) as stream:
        if is_trace(stream.head):
            trace = read_trace(stream, file, tick=lambda: progress(0.9 * stream.share_read))
            add_trace(trace, tasks, ranks.of_trace(file, trace))
        elif re.match(r'\s*(\{\s*["}]|\[\s*\])', stream.head):
            raise InputError(
                f"{file}: this JSON has no traceEvents, so it is no profile; give the profiler's trace, "
                "such as the file of export_chrome_trace or trace_view.json"
            )
        elif not any(read(stream, file, tasks, ranks.of_file(file), progress) for read in (nsight.read, table.read)):
            raise InputError(
                f"{file}: it is not a profile, or no row names its Name and Duration(us) columns; "
                "give op_summary_*.csv, kernel_details.csv, the profiler's .db, a trace, "
                "Nsight's cuda_gpu_trace table, or their folder"
            )


def profile_files(folder: Path) -> list[Path]:
    """List the files of the profile in a folder: those that are read, and the same run in the other forms."""
    named = "|".join(_FORMS[:-2])  # The last forms are any trace, and so may be an export of ours.
    others = (file for file in folder.rglob("*") if re.fullmatch(rf"({named})(\.gz)?", file.name, re.IGNORECASE))
    return [*_files_in(folder), *others, *folder.rglob(_CHIP_FILES)]


def _files_in(folder: Path) -> list[Path]:
    if files := _of_first_form(folder, _FORMS):
        return files
    raise InputError(
        f"{folder}: it holds no kernel_details.csv, op_summary_*.csv, trace or profiler's .db; export the profile"
    )


def _of_first_form(folder: Path, forms: Sequence[str]) -> list[Path]:
    found = (file for file in folder.rglob("*") if file.is_file() and not file.name.startswith("._"))
    ordered = in_natural_order(found)
    for form in forms:
        files = [file for file in ordered if re.fullmatch(rf"{form}(\.gz)?", file.name, re.IGNORECASE)]
        if files := list(filter(is_kineto, files)) if form == _ANY_JSON else files:
            return _latest_exports(files)
    return []


def in_natural_order(files: Iterable[Path]) -> list[Path]:
    """Sort files by name, with rank 2 before rank 10."""
    return sorted(files, key=lambda file: re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), str(file)))


def is_kineto(file: Path) -> bool:
    """Whether a file with any name is a profiler's trace, and neither a trace that we exported nor other JSON."""
    with contextlib.suppress(InputError):
        head = head_text(read_head(file))
        marks = r'"schemaVersion"\s*:|"cat"\s*:\s*"(cpu_op|[kK]ernel|cuda_runtime)"'
        return bool(
            re.search(r'"traceEvents"\s*:', head) and re.search(marks, head) and not re.search(r'"ops"\s*:', head)
        )
    return False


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
