import sqlite3
from contextlib import closing

import pytest
from ascend_files import EPOCH_US, task, write_profile

import streamplan
from streamplan import InputError

START = EPOCH_US * 1000


def write_database(path, new=False, steps=(40,), chip="Ascend910B"):
    """Each step runs a MatMul for that many us, an Add for 3, a copy, and a collective of 7 us in two parts."""
    path.parent.mkdir(parents=True, exist_ok=True)
    words = ["mm", "MatMul", "AI_CORE", "add", "Add", "AI_VECTOR_CORE", "hcom_allReduce__1_0", "hcom_allReduce_", "N/A"]
    blocks = "blockNum, mixBlockNum, blockDim" if new else "blockDim, mixBlockDim, attrInfo"
    with closing(sqlite3.connect(path)) as db, db:
        db.executescript(f"""
            PRAGMA journal_mode = WAL;
            CREATE TABLE STRING_IDS (id INTEGER PRIMARY KEY, value);
            CREATE TABLE NPU_INFO (id, name);
            CREATE TABLE STEP_TIME (id, startNs, endNs);
            CREATE TABLE TASK (startNs, endNs, deviceId, connectionId, globalTaskId, streamId);
            CREATE TABLE COMMUNICATION_OP (opName, opType, startNs, endNs, connectionId {", deviceId DEFAULT 3" * new});
            CREATE TABLE COMPUTE_TASK_INFO (globalTaskId, name, opType, taskType, {blocks},
                inputShapes, inputDataTypes, outputShapes, outputDataTypes);
            INSERT INTO NPU_INFO VALUES (3, '{chip}');
            INSERT INTO COMPUTE_TASK_INFO VALUES (1, 0, 1, 2, 12, 0, 8, 8, 8, 8, 8), (2, 3, 4, 5, 30, 0, 8, 8, 8, 8, 8);
        """)
        db.executemany("INSERT INTO STRING_IDS VALUES (?, ?)", enumerate(words))
        for step, us in enumerate(steps):
            now = START + step * 10**6
            db.execute("INSERT INTO STEP_TIME VALUES (?, ?, ?)", (step, now, now + 10))
            for number, (length, connection) in enumerate([(us, 1), (3, 2), (1, 3), (2, 9), (5, 9)], 1):
                if number == 4:
                    db.execute(
                        "INSERT INTO COMMUNICATION_OP (opName, opType, startNs, endNs, connectionId) "
                        "VALUES (6, 7, ?, ?, 9)",
                        (now, now + 7000),
                    )
                db.execute("INSERT INTO TASK VALUES (?, ?, 3, ?, ?, 2)", (now, now + length * 1000, connection, number))
                now += length * 1000
    return path


@pytest.mark.parametrize("new", [False, True])
def test_each_run_of_a_compute_task_and_each_collective_counts_once(tmp_path, new):
    path = write_database(tmp_path / "a #1?%20 é.db", new, steps=(90, 40, 42))
    before = path.read_bytes()
    found = streamplan.inspect(path)
    assert (found.tasks, found.total_us, found.steps, found.ranks, found.hardware) == (9, 202, 3, 1, None)
    assert found.by_type == {"MatMul": (3, 172_000), "hcom_allReduce_": (3, 21_000), "Add": (3, 9000)}
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], before)


@pytest.mark.parametrize("new", [False, True])
def test_a_database_gives_a_graph_its_durations_and_cores(tmp_path, new):
    path = write_database(tmp_path / "p.db", new, steps=(90, 40, 42), chip="Ascend910B3")
    ops = [streamplan.Op("mm", 1), streamplan.Op("add", 1), streamplan.Op("sum", 1, collective=True)]
    graph = streamplan.load_graph(streamplan.Graph(ops), profile=path)
    assert [(op.duration_ns, op.demand) for op in graph.ops[:2]] == [(41_000, {"aic": 12}), (3000, {"aiv": 30})]
    assert (graph.ops[2].duration_ns, graph.hardware.name) == (7000, "ascend-910b3")


def test_a_folder_with_one_run_in_several_forms_counts_it_once(tmp_path):
    write_database(tmp_path / "PROF_1" / "msprof_20250109161616.db")
    write_database(tmp_path / "PROF_1" / "msprof_20250109171717.db")
    assert streamplan.inspect(tmp_path).tasks == 3
    write_database(tmp_path / "OUT" / "ascend_pytorch_profiler_0.db")
    assert streamplan.inspect(tmp_path).tasks == 3
    write_database(tmp_path / "OUT" / "ascend_pytorch_profiler_1.db")
    assert streamplan.inspect(tmp_path).ranks == 2
    write_profile(tmp_path / "OUT" / "kernel_details.csv", [task("mm", 40), task("add", 3), task("hcom_a", 7, "HCCL")])
    assert streamplan.inspect(tmp_path).tasks == 3


def test_a_database_that_is_cut_short_foreign_or_being_written_is_refused(tmp_path):
    path = write_database(tmp_path / "p.db")
    (tmp_path / "cut.db").write_bytes(path.read_bytes()[:5000])
    with pytest.raises(InputError, match="truncated or damaged"):
        streamplan.inspect(tmp_path / "cut.db")
    with closing(sqlite3.connect(tmp_path / "other.db")) as db:
        db.execute("CREATE TABLE notes (text)")
    with pytest.raises(InputError, match="no tasks of Ascend's profiler") as refusal:
        streamplan.inspect(tmp_path / "other.db")
    assert "damaged" not in str(refusal.value)
    with closing(sqlite3.connect(path)) as db:
        db.executescript("DELETE FROM TASK")
        with pytest.raises(InputError, match=r"unfinished changes in p\.db-wal"):
            streamplan.inspect(path)


def test_the_counters_tell_how_much_of_a_duration_was_a_wait(tmp_path):
    with closing(sqlite3.connect(path := write_database(tmp_path / "p.db", chip="Ascend910B3"))) as db, db:
        db.executescript(f"""
            UPDATE COMPUTE_TASK_INFO SET taskType = 2 WHERE globalTaskId = 2;
            UPDATE TASK SET streamId = 5, startNs = {START + 500} WHERE globalTaskId = 2;
            INSERT INTO STRING_IDS VALUES (20, 'aic_total_time');
            CREATE TABLE TASK_PMU_INFO (globalTaskId, name, value);
            INSERT INTO TASK_PMU_INFO VALUES (1, 20, 39000.0), (2, 20, 9000.0);
        """)
    assert streamplan.inspect(path).queued_ns == 42_500 - 9000 - 1000
