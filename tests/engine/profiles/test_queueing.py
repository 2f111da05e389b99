import json
import random
from pathlib import Path

import pytest
from kineto_files import kernel, write_trace

import streamplan
from streamplan.profiles.device.kineto import DeviceTask
from streamplan.profiles.device.queueing import queued_runs
from streamplan.profiles.device.tasks import CUBE, VECTOR, TaskKind

POOLS = {"aic": 20, "aiv": 40}
HEADER = "Stream ID,Name,Type,Accelerator Core,Start Time(us),Duration(us),Block Num,aiv_time(us)"
ROWS = [
    "1,first,A,AI_VECTOR_CORE,0,3,2,2.5",
    "1,full,B,AI_VECTOR_CORE,10,60,40,58",
    "2,small,C,AI_VECTOR_CORE,11,63,1,4",
]


def run(name, stream, start_us, us, blocks, unit=VECTOR):
    return DeviceTask(TaskKind(name, name, unit, blocks), "", stream, 1000 * start_us, 1000 * us)


@pytest.mark.parametrize(("columns", "own_us"), [(8, 4.5), (7, 4)], ids=["counters", "overlap"])
def test_a_wait_is_charged_once_and_reported(cli, columns, own_us):
    Path("p.csv").write_text("\n".join(",".join(row.split(",")[:columns]) for row in [HEADER, *ROWS]))
    graph = streamplan.Graph([streamplan.Op(name, 1) for name in ("first", "full", "small")])
    graph = streamplan.load_graph(graph, profile="p.csv", hardware="ascend-910-9362")
    assert [op.duration_ns for op in graph.ops] == [3_000, 60_000, 1000 * own_us]
    assert f"less {63 - own_us:g} us of waiting for cores" in graph.measured_on
    found = json.loads(cli("inspect", "p.csv", "--hardware", "ascend-910-9362", "--json").stdout)
    assert (found["total_us"], found["queued_us"]) == (126, 63 - own_us)


@pytest.mark.parametrize(
    "other",
    [
        run("half", "1", 0, 60, 20),
        run("cube", "1", 0, 60, 20, CUBE),
        run("later", "1", 20, 30, 40),
        run("behind", "1", 1, 90, 40),
    ],
    ids=lambda other: other.kind.name,
)
def test_a_kernel_that_had_its_cores_keeps_its_duration_whatever_its_counter(other):
    assert 1 not in queued_runs([other, run("small", "2", 1, 63, 1), run("x", "1", 200, 2, 1)], POOLS, [0, 4000, 1500])


@pytest.mark.parametrize("seed", range(20))
def test_the_true_durations_come_back_from_two_streams_that_take_turns(seed):
    """Each kernel takes every core. Its clock starts when its stream reaches it."""
    rng, reached, free, runs, own = random.Random(seed), [0, 0], 0, [], []
    for at in range(30):
        own.append(us := rng.randint(3, 50))
        start, free = reached[at % 2], free + us
        runs.append(run(f"k{at}", str(at % 2), start, free - start, 40))
        reached[at % 2] = free
    waits = queued_runs(runs, POOLS)
    assert [one.duration_ns - waits.get(at, 0) for at, one in enumerate(runs)] == [1000 * us for us in own]


@pytest.mark.parametrize(
    ("events", "queued_us"),
    [
        ([kernel("small", 1, 103, stream=9)], 99),
        ([kernel("small", 1, 180, stream=9)], 0),
        ([kernel("small", 1, 180, stream=9), kernel("small", 400, 85, stream=9)], 95),
        ([kernel("small", 1, 180, stream=9), kernel("small", 400, 180, stream=9)], 0),
        ([kernel("ncclAllReduce", 1, 103, stream=9)], 0),
    ],
)
@pytest.mark.filterwarnings("ignore:the run is host-bound")
def test_a_gpus_kernel_queued_only_if_it_did_its_work_after_the_full_grid(tmp_path, events, queued_us):
    path = write_trace(tmp_path / "t.json", [kernel("full", 0, 100, 800), kernel("tiny", 300, 2), *events])
    assert streamplan.inspect(path).queued_ns == 1000 * queued_us
