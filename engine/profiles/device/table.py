"""Reads Ascend's `op_summary_*.csv` and `kernel_details.csv`. Columns are found by name, across CANN versions."""

import operator
import re
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain, islice, repeat
from pathlib import Path
from sys import intern

from streamplan.formats.saved_tables import (
    SPACES,
    TableLayout,
    find_layout,
    folded,
    is_blank,
    is_empty,
    is_note,
    split_rows,
    split_title,
    with_units,
)
from streamplan.formats.table_numbers import is_number
from streamplan.formats.table_totals import TOTAL, totals_among, warn_kept, warn_left_out
from streamplan.formats.text_stream import TextStream
from streamplan.models.errors import InputError, quote, warn
from streamplan.models.limits import MAX_DURATION_NS
from streamplan.profiles.device.numbers import MISSING, read_times
from streamplan.profiles.device.tasks import ASCEND, ReadProgress, TaskKind, TaskPlace, Tasks, unit_named

# Titles with all but letters and digits taken out, and without their unit.
_COLUMNS = {
    "name": ("opname", "name"),
    "type": ("optype", "type"),
    "unit": ("tasktype", "acceleratorcore"),
    "blocks": ("blockdim", "blocknum"),
    "mix": ("mixblockdim", "mixblocknum"),
    "inputs": ("inputshapes",),
    "input_types": ("inputdatatypes",),
    "outputs": ("outputshapes",),
    "output_types": ("outputdatatypes",),
    "rank": ("deviceid",),
    "step": ("stepid", "inferid"),
    "stream": ("streamid",),
    "start": ("taskstarttime", "starttime"),
    "duration": ("taskduration", "duration"),
    "input_layouts": ("inputformats",),
    "output_layouts": ("outputformats",),
    "cube_time": ("aicoretime", "aictime"),
    "vector_time": ("aivtime",),
}
_COUNTERS = ("cube_time", "vector_time")


@dataclass
class _Rows:
    """The rows that may be tasks, as columns. Times stay text until their whole column has shown its decimal mark."""

    kinds: list[TaskKind] = field(default_factory=list)
    places: list[TaskPlace] = field(default_factory=list)
    starts: list[str] = field(default_factory=list)
    durations: list[str] = field(default_factory=list)
    lines: "array[int]" = field(default_factory=lambda: array("q"))
    core_ns: "array[int]" = field(default_factory=lambda: array("q"))
    suspects: list[int] = field(default_factory=list)
    """The rows that only their duration can tell from a total."""
    left_out: list[int] = field(default_factory=list)
    """The lines of totals and notes."""
    short: list[int] = field(default_factory=list)
    """The lines that have fewer cells than the header."""

    def leave_out(self, rows: Iterable[int]) -> None:
        for at in sorted(rows, reverse=True):
            self.left_out.append(self.lines[at])
            del self.kinds[at], self.places[at], self.starts[at], self.durations[at], self.lines[at], self.core_ns[at]


def find_header(head: str) -> TableLayout | None:
    """Find the header, if the text begins such a table."""

    def fits(cells: Sequence[str]) -> bool:
        titles = {split_title(cell)[0] for cell in cells}
        return all(titles.intersection(_COLUMNS[column]) for column in ("name", "duration"))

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
    rows = _read_rows(
        chain(below, split), header, layout.separator, path, rank, lambda: progress(0.8 * stream.share_read)
    )

    def times(name: str, cells: list[str]) -> tuple[list[int], float]:
        return read_times(cells, rows.lines, header[column[name]].strip(), layout.separator, path)

    if rows.suspects:
        totals = totals_among(rows.suspects, [max(0, ns) for ns in times("duration", rows.durations)[0]])
        warn_kept(path, [(rows.lines[at], rows.kinds[at].name) for at in rows.suspects if at not in totals])
        rows.leave_out(totals)
    warn_left_out(path, rows.left_out)
    add_durations(tasks, *times("duration", rows.durations), path)
    rows.durations.clear()
    progress(0.9)
    add_starts(tasks, times("start", rows.starts)[0] if "start" in column else [MISSING] * len(rows.lines), path)
    tasks.core_ns.extend(chain(repeat(0, len(tasks) - len(tasks.core_ns)), rows.core_ns))
    for kind, place in zip(rows.kinds, rows.places, strict=True):
        tasks.add(kind, place)
    tasks.source = ASCEND
    return True


def _whole_rows(
    split: Iterable[tuple[int, list[str]]], width: int, needed: int, path: Path, rows: _Rows
) -> Iterator[tuple[int, list[str]]]:
    """Pad or trim each row to `width` cells. One with fewer than `needed` is a note, or else an error."""
    for line, row in split:
        if len(row) == width:
            yield line, row
        elif is_empty(row):
            continue
        elif len(row) < needed and is_note(row):
            rows.left_out.append(line)
        elif len(row) < needed or "".join(row[width:]).strip():
            problem = f"it has {len(row)} cells and the header {width}"
            raise InputError(f"{path}: line {line}: {problem}; the file is truncated, or a cell lacks its quotes")
        else:
            rows.short += [line] * (len(row) < width)
            yield line, row[:width] + [""] * (width - len(row))


def _read_rows(
    split: Iterable[tuple[int, list[str]]],
    header: list[str],
    separator: str,
    path: Path,
    rank: str,
    tick: Callable[[], None],
) -> _Rows:
    column, width = _find_columns(header, path), max(at for at, cell in enumerate(header, 1) if cell.strip())
    pick = operator.itemgetter(*(column.get(name, width) for name in _COLUMNS))
    needed = width if separator == SPACES else max(column["name"], column["duration"]) + 1
    kind_of, place_of = lru_cache(1 << 16)(kind_from_cells), lru_cache(1 << 12)(place_from_cells)
    rows, duration_title = _Rows(), header[column["duration"]]
    counters = [(column[name], split_title(header[column[name]])[1] or 1000) for name in _COUNTERS if name in column]
    for line, row in _whole_rows(split, width, needed, path, rows):
        row.append("")  # what an absent column holds
        cells = pick(row)
        name, start, duration = cells[0].strip(" \t-=:+"), cells[12].strip(), cells[13].strip()
        if not (name and duration) or TOTAL.fullmatch(name) or cells[13] == duration_title:
            if cells[13] == duration_title or is_empty(row):
                continue
            if _is_total_or_note(row, cells, "start" in column):
                rows.left_out.append(line)
                continue
            if duration and not (name and cells[1].strip()):
                rows.suspects.append(len(rows.lines))
        try:
            kind = kind_of(*cells[:9], *cells[14:16])
        except InputError as error:
            if rows.short[-1:] != [line]:
                raise InputError(f"{path}: line {line}: {error}") from None
            kind = kind_of(*cells[:3], "", "")
        rows.kinds.append(kind)
        rows.places.append(place_of(rank, *cells[9:12]))
        rows.starts.append(start)
        rows.durations.append(duration)
        rows.core_ns.append(max([_counted_ns(row[at], scale_ns, separator) for at, scale_ns in counters], default=0))
        rows.lines.append(line)
        if not len(rows.lines) % 4096:
            tick()
    if short := sorted(set(rows.short) - set(rows.left_out)):
        lines_are = f"line {short[0]} has" if len(short) == 1 else f"line {short[0]} and {len(short) - 1} more have"
        warn(f"{path}: {lines_are} fewer cells than the header, so may be shifted or cut short; check the file")
    return rows


def _counted_ns(cell: str, scale_ns: int, separator: str) -> int:
    """Read the time that a task's cores counted. It is 0 if they counted none, or if the cell is not usable."""
    try:
        time_ns = float(cell.replace(",", "" if "." in cell or separator == "," else ".")) * scale_ns
    except ValueError:
        return 0
    return round(time_ns) if 0 < time_ns <= MAX_DURATION_NS else 0


def _find_columns(header: list[str], path: Path) -> dict[str, int]:
    titles, column = [split_title(cell)[0] for cell in header], {}
    for name, spellings in _COLUMNS.items():
        if spelling := next((spelling for spelling in spellings if spelling in titles), None):
            if titles.count(spelling) > 1:
                raise InputError(f"{path}: two columns are named {quote(header[titles.index(spelling)])}; remove one")
            column[name] = titles.index(spelling)
    if not {"name", "duration"} <= column.keys():
        raise InputError(f"{path}: its header is split over lines; check its quotes")
    return column


def _is_total_or_note(row: Sequence[str], cells: Sequence[str], has_starts: bool) -> bool:
    """Whether a row is surely no task. A task may be named Sum, but it has a type, or a start and a duration."""
    name, op_type, start, duration = (cells[at].strip() for at in (0, 1, 12, 13))
    if not name:
        return any(TOTAL.fullmatch(cell.strip()) for cell in row if cell is not cells[1]) or not (op_type or start)
    if not is_blank(op_type):
        return False
    if TOTAL.fullmatch(name):
        return not is_number(duration) or (has_starts and not is_number(start))
    return is_note(row)


def kind_from_cells(name: str, op_type: str, unit: str, blocks: str, mix: str, *tensors: str) -> TaskKind:
    """Describe a task. `tensors` are the inputs' shapes and types, the outputs', and then the layouts of both."""
    op_type = "" if is_blank(op_type.strip()) else op_type.strip()
    listed = intern("\n".join(cell.replace("\n", "") for cell in tensors))
    return TaskKind(name.strip(), op_type, unit_named(unit), block_count(blocks), block_count(mix), tensors=listed)


def place_from_cells(file_rank: str, *cells: str) -> TaskPlace:
    rank, step, stream = ("" if is_blank(cell.strip()) else re.sub(r"[.,]0+$", "", cell.strip()) for cell in cells)
    return TaskPlace("/".join(filter(None, (file_rank, rank))), step, stream)


def block_count(cell: str) -> int:
    if is_blank(text := folded(cell).strip().removeprefix("'")):
        return 0
    if not (match := re.fullmatch(r"\+?([0-9]{1,10})(?:[.,]0{1,2}|[.,]0{4,})?|([0-9]{1,3}(?:[., ][0-9]{3})+)", text)):
        raise InputError(f"the block count {quote(cell)} is not a whole number; correct it")
    return int(re.sub(r"\D", "", match[1] or match[2]))


def add_durations(tasks: Tasks, durations_ns: list[int], total_us: float, path: Path) -> None:
    if missing := durations_ns.count(MISSING):
        warn(f"{path}: {missing} of its tasks have no duration, and count as 0")
    tasks.duration_ns.extend(max(0, duration_ns) for duration_ns in durations_ns)
    tasks.total_us += total_us


def add_starts(tasks: Tasks, starts_ns: list[int], path: Path) -> None:
    """Add the start times, and warn if they are missing or rounded.

    A spreadsheet keeps 15 digits of a number, which here is a step of 10 us.
    """
    coarse = len(starts_ns) > 3 and all(start > 10**17 and start % 10_000 == 0 for start in starts_ns)
    if coarse or MISSING in starts_ns:
        tasks.timed = False
        cause = "were rounded, as by a spreadsheet" if coarse else "are missing"
        warn(
            f"{path}: start times {cause}, so overlap and idle gaps are unknown; use the profiler's own file for those"
        )
    tasks.start_ns.extend(starts_ns)
