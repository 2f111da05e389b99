"""Reads the tables of a GPU's timeline that `nsys stats` and `nvprof --print-gpu-trace` write."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path

from streamplan.formats.saved_tables import (
    TableLayout,
    find_layout,
    is_empty,
    is_note,
    split_rows,
    split_title,
    with_units,
)
from streamplan.formats.table_totals import TOTAL, warn_left_out
from streamplan.formats.text_stream import TextStream
from streamplan.models.errors import InputError
from streamplan.profiles.device.numbers import read_times
from streamplan.profiles.device.table import add_durations, add_starts, block_count, place_from_cells
from streamplan.profiles.device.tasks import COPY, CUDA, FILL, NSIGHT, ReadProgress, TaskKind, Tasks

# Titles with all but letters and digits taken out, and without their unit.
_COLUMNS = {
    "name": ("name", "kernelname"),
    "start": ("start", "kernelstart"),
    "duration": ("duration", "kerneldur"),
    "stream": ("strm", "stream"),
    "device": ("device", "devid"),
    "x": ("grdx", "gridx", "gridxyz"),
    "y": ("grdy", "gridy"),
    "z": ("grdz", "gridz"),
}
_OWN_TITLES = {"corrid", "strm", "grdx", "gridx", "gridxyz", "instances", "numcalls"}


def find_header(head: str) -> TableLayout | None:
    """Find the header, if the text begins one of Nsight's reports."""

    def fits(cells: Sequence[str]) -> bool:
        titles = {split_title(cell)[0] for cell in cells}
        return bool(titles & _OWN_TITLES and titles.intersection(_COLUMNS["name"]))

    return find_layout(head, fits)


def read(stream: TextStream, path: Path, tasks: Tasks, rank: str, progress: ReadProgress) -> bool:
    """Add the file's tasks. False if it is no such table."""
    if (layout := find_header(stream.head)) is None:
        return False
    split = split_rows(stream.text, layout.separator, path)
    header = next(cells for line, cells in split if line >= layout.header_line)
    below = list(islice(split, 1))
    if below and (titles := with_units(header, below[0][1])):
        header, below = titles, []
    column = _find_columns(header, path)
    lines, starts, durations = list[int](), list[str](), list[str]()
    kind_of, place_of = lru_cache(1 << 16)(_kind), lru_cache(1 << 12)(place_from_cells)
    for line, cells in _rows(chain(below, split), header, column, path):
        name, start, duration, lane, device, *grid = cells
        try:
            kind = kind_of(name, *grid)
        except InputError as error:
            raise InputError(f"{path}: line {line}: {error}") from None
        chip = re.fullmatch(r"(.*\S)\s*\(([0-9]+)\)", device)
        tasks.chip = tasks.chip or (chip and chip[1])
        tasks.add(kind, place_of(rank, chip[2] if chip else device, "", lane))
        lines.append(line)
        starts.append(start)
        durations.append(duration)
        if not len(lines) % 4096:
            progress(0.8 * stream.share_read)
    add_durations(
        tasks, *read_times(durations, lines, header[column["duration"]].strip(), layout.separator, path), path
    )
    add_starts(tasks, read_times(starts, lines, header[column["start"]].strip(), layout.separator, path)[0], path)
    tasks.source = NSIGHT
    return True


def _find_columns(header: Sequence[str], path: Path) -> dict[str, int]:
    titles = [split_title(cell)[0] for cell in header]
    column = {name: titles.index(one) for name, spellings in _COLUMNS.items() for one in spellings if one in titles}
    if not ({"name", "start", "duration"} <= column.keys() and column.keys() & {"stream", "x"}):
        raise InputError(
            f"{path}: this report of Nsight Systems is a summary or lists the host's calls; "
            "give the table of `nsys stats --report cuda_gpu_trace --format csv`"
        )
    return column


def _rows(
    split: Iterator[tuple[int, list[str]]], header: Sequence[str], column: Mapping[str, int], path: Path
) -> Iterator[tuple[int, list[str]]]:
    """Yield each task's line and its cells in the order of `_COLUMNS`, without notes, totals and repeated headers."""
    needed, left_out = max(column.values()) + 1, []
    for line, row in split:
        if is_empty(row) or row == header:
            continue
        cells = [row[at].strip() if (at := column.get(name, len(row))) < len(row) else "" for name in _COLUMNS]
        is_total = not (cells[0] and cells[1]) and any(TOTAL.fullmatch(cell.strip()) for cell in row)
        if is_total or (not cells[2] and is_note(row)):
            left_out.append(line)
        elif len(row) < needed or "".join(row[len(header) :]).strip():
            problem = f"it has {len(row)} cells and the header {len(header)}"
            raise InputError(f"{path}: line {line}: {problem}; the file is truncated, or a cell lacks its quotes")
        else:
            yield line, cells
    warn_left_out(path, left_out)


def _kind(name: str, x: str, y: str, z: str) -> TaskKind:
    if move := re.match(r"\[CUDA\s(?:Unified\sMemory\s)?(memcpy|memset)", name, re.IGNORECASE):
        return TaskKind(name, name, COPY if move[1].lower() == "memcpy" else FILL)
    sizes = [block_count(size) for size in (x.split()[:3] if not (y or z) else (x, y, z)) if size]
    return TaskKind(name, name, CUDA, math.prod(sizes) if sizes else 0)
