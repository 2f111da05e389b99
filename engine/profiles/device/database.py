"""Reads the SQLite database of Ascend's profiler: `msprof_*.db` and `ascend_pytorch_profiler_*.db`."""

import os
import sqlite3
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import closing
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from streamplan.formats.content import opened
from streamplan.models.errors import InputError
from streamplan.models.limits import MAX_DURATION_NS
from streamplan.profiles.device.table import kind_from_cells
from streamplan.profiles.device.tasks import ASCEND, COMMUNICATION, ReadProgress, TaskPlace, Tasks

_NAMES = ("name", "opType", "taskType")
_TEXTS = ("inputShapes", "inputDataTypes", "outputShapes", "outputDataTypes", "inputFormats", "outputFormats")
_FAMILIES = (None, "Ascend910B", "Ascend310B", "Ascend310P")


class _Row(NamedTuple):
    start_ns: int
    end_ns: int
    device: int | None
    stream: int | None
    task: object
    connection: object
    """The key of the host's call that launched it."""
    cells: list[object]
    """The arguments of `kind_from_cells`."""


def is_database(path: Path) -> bool:
    if not os.path.isfile(path):
        return False
    with opened(path) as raw:
        return raw.read(16) == b"SQLite format 3\0"


def read(path: Path, tasks: Tasks, rank: str, progress: ReadProgress) -> None:
    """Add each run of a compute task, and each collective. The copies and waits within a collective are left out."""
    path = path.resolve() if path.is_symlink() else path
    for journal in (Path(f"{path}-wal"), Path(f"{path}-journal")):
        if os.path.isfile(journal) and journal.stat().st_size:
            raise InputError(
                f"{path}: it has unfinished changes in {journal.name}; close the program that has it open, or run "
                "the query PRAGMA wal_checkpoint(TRUNCATE) on it"
            )
    try:
        # The profiler's databases are in WAL mode, where even a reader makes files unless it is told `immutable`.
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro&immutable=1", uri=True)) as database:
            _add_tasks(database, path, tasks, rank)
    except InputError:
        raise
    except (sqlite3.Error, TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{path}: the SQLite database is truncated or damaged ({error}); copy it again") from None
    tasks.source = ASCEND
    progress(1)


def _add_tasks(database: sqlite3.Connection, path: Path, tasks: Tasks, rank: str) -> None:
    if not (_columns(database, "STRING_IDS") and _columns(database, "TASK")):
        raise InputError(
            f"{path}: this database has no tasks of Ascend's profiler; "
            "give msprof_*.db or ascend_pytorch_profiler_*.db, taken with the device's activities on"
        )
    steps = _steps(database)
    starts, kind_of, total_ns = [start_ns for start_ns, _ in steps], lru_cache(1 << 16)(kind_from_cells), 0
    launches, waits, counters = _launches(database), _host_waits(database), _counters(database)
    tasks.core_ns.extend([0] * (len(tasks) - len(tasks.core_ns)))
    for row in _rows(database):
        if not 0 <= (duration_ns := row.end_ns - row.start_ns) <= MAX_DURATION_NS:
            raise ValueError(f"a task lasts {duration_ns} ns")
        launch_ns = launches.get(row.connection, row.start_ns)  # The host marks the steps, and the device may lag.
        step = steps[max(0, bisect_right(starts, launch_ns) - 1)][1] if steps else ""
        place = TaskPlace("/".join(filter(None, (rank, _text(row.device)))), step, _text(row.stream))
        if row.connection in launches:
            tasks.launched_ns[len(tasks)] = launch_ns
        tasks.host_waits[place.rank] = waits
        tasks.add(kind_of(*map(_text, row.cells)), place)
        tasks.start_ns.append(row.start_ns)
        tasks.duration_ns.append(duration_ns)
        tasks.core_ns.append(counters.get(row.task, 0))
        total_ns += duration_ns
    tasks.total_us += total_ns / 1000
    if _columns(database, "NPU_INFO"):
        chips = (name for (name,) in database.execute("SELECT name FROM NPU_INFO"))
        # A family's name does not say how many cores the chip has.
        tasks.chip = tasks.chip or next((str(chip) for chip in chips if chip not in _FAMILIES), None)


def _steps(database: sqlite3.Connection) -> list[tuple[int, str]]:
    if not _columns(database, "STEP_TIME"):
        return []
    return sorted((int(start), str(step)) for start, step in database.execute("SELECT startNs, id FROM STEP_TIME"))


def _counters(database: sqlite3.Connection) -> dict[object, int]:
    """Return the time in ns that each task's cores counted. For a task that ran several times it is the longest."""
    if not {"globalTaskId", "name", "value"} <= _columns(database, "TASK_PMU_INFO"):
        return {}
    query = (
        "SELECT p.globalTaskId, max(p.value) FROM TASK_PMU_INFO p JOIN STRING_IDS s ON s.id = p.name "
        "WHERE s.value IN ('aic_total_time', 'aiv_total_time') AND p.value BETWEEN 0 AND ? GROUP BY p.globalTaskId"
    )
    return {task: round(time_ns) for task, time_ns in database.execute(query, (MAX_DURATION_NS,))}


def _launches(database: sqlite3.Connection) -> dict[object, int]:
    """Return the time of each launch, except those of a captured graph, whose tasks run again and again."""
    if not all("connectionId" in _columns(database, table) for table in ("CANN_API", "TASK")):
        return {}
    query = (
        "SELECT connectionId, startNs FROM CANN_API WHERE connectionId NOT IN (SELECT connectionId FROM TASK "
        "WHERE connectionId NOTNULL GROUP BY connectionId, globalTaskId HAVING count(*) > 1)"
    )
    return {connection: int(start_ns) for connection, start_ns in database.execute(query)}


def _host_waits(database: sqlite3.Connection) -> list[tuple[str, int, int]]:
    if not {"name", "startNs", "endNs"} <= _columns(database, "CANN_API"):
        return []
    query = (
        "SELECT value, startNs, endNs FROM CANN_API JOIN STRING_IDS s ON s.id = name "
        "WHERE value LIKE 'aclrtSynchronize%'"
    )
    return [(str(name), int(start_ns), int(end_ns)) for name, start_ns, end_ns in database.execute(query)]


def _rows(database: sqlite3.Connection) -> Iterator[_Row]:
    queries = []
    if info := _columns(database, "COMPUTE_TASK_INFO"):
        # Where both exist, blockDim is not a count of cores but the number of a string.
        blocks = "c.blockNum, c.mixBlockNum" if "blockNum" in info else "c.blockDim, c.mixBlockDim"
        connection = "t.connectionId" if "connectionId" in _columns(database, "TASK") else "NULL"
        names = ", ".join(_string(f"c.{one}") for one in _NAMES)
        tensors = ", ".join(_string(f"c.{one}") if one in info else "''" for one in _TEXTS)
        queries.append(
            f"SELECT t.startNs, t.endNs, t.deviceId, t.streamId, globalTaskId, {connection}, {names}, {blocks}, "
            f"{tensors} FROM TASK t JOIN COMPUTE_TASK_INFO c USING (globalTaskId) ORDER BY t.startNs"
        )
    if info := _columns(database, "COMMUNICATION_OP"):
        device = "o.deviceId" if "deviceId" in info else "coalesce(t.device, (SELECT min(deviceId) FROM TASK))"
        op_type = _string("o.opType") if "opType" in info else "''"
        is_sized = {"count", "dataType"} <= info and _columns(database, "ENUM_HCCL_DATA_TYPE")
        tensor = "o.count, (SELECT name FROM ENUM_HCCL_DATA_TYPE WHERE id = o.dataType)" if is_sized else "'', ''"
        queries.append(
            f"SELECT o.startNs, o.endNs, {device}, NULL, NULL, o.connectionId, {_string('o.opName')}, {op_type}, "
            f"'{COMMUNICATION}', 0, 0, {tensor} FROM COMMUNICATION_OP o LEFT JOIN "
            "(SELECT connectionId, min(deviceId) AS device FROM TASK GROUP BY connectionId) t USING (connectionId)"
        )
    for query in queries:
        for start_ns, end_ns, device, stream, task, connection, *cells in database.execute(query):
            yield _Row(int(start_ns), int(end_ns), device, stream, task, connection, cells)


def _columns(database: sqlite3.Connection, table: str) -> set[str]:
    """Return the names of a table's columns, or nothing if there is no such table."""
    query = "SELECT c.name FROM sqlite_master m, pragma_table_info(m.name) c WHERE m.type = 'table' AND m.name = ?"
    return {name for (name,) in database.execute(query, (table,))}


def _string(column: str) -> str:
    return f"(SELECT value FROM STRING_IDS WHERE id = {column})"


def _text(value: object) -> str:
    return "" if value is None else str(value)
