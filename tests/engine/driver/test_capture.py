"""What `solve` tells a user whose eager run waits for the host."""

from dataclasses import replace

import pytest
from ascend_files import table
from random_graphs import fork_join

import streamplan
from streamplan import Hardware
from streamplan.formats.result_json import result_from_json, result_to_json
from streamplan.models.result import Capture
from streamplan.reporting.result import notes

GRAPH, EAGER = fork_join(4, 5000), Hardware(launch_ns=8000)


def solved(hardware, graph=GRAPH):
    return streamplan.solve(graph, hardware, work_limit=100, noise=0).result


def test_an_eager_solve_keeps_one_stream_and_says_what_capture_and_then_streams_are_worth():
    result = solved(EAGER)
    assert (result.streams, result.makespan_ns, result.status) == (1, 49_000, "optimal")
    assert result.reason == "the device waits for the host's launches"
    assert result.capture == Capture(49_000, 22_000, 7000, 4, assumed=False)
    assert "capture the graph first: 49 us eager on one stream, 22 us captured (2.227x)" in notes(result)[-2]
    assert result_from_json(result_to_json(result)).capture == result.capture


def test_a_captured_solve_gives_the_same_figures():
    result = solved(replace(EAGER, captured=True))
    assert (result.makespan_ns, result.capture) == (7000, Capture(49_000, 22_000, 7000, 4, assumed=True))


def test_the_graphs_own_launch_times_count():
    graph = replace(GRAPH, ops=tuple(replace(op, launch_ns=8000) for op in GRAPH.ops))
    assert solved(Hardware(), graph).capture.eager_ns == 49_000


def test_a_host_that_keeps_ahead_gets_no_advice():
    assert solved(Hardware(launch_ns=100)).capture is None


@pytest.mark.filterwarnings("ignore:.*no core types")
@pytest.mark.parametrize(("every_us", "expected"), [(50, Capture(255_000, 30_000, 15_000, 4, True, True)), (6, None)])
def test_a_profile_in_which_the_device_idled_gives_the_eager_time(tmp_path, every_us, expected):
    rows = [[op.name, every_us * at, 5] for at, op in enumerate(GRAPH.ops)]
    (path := tmp_path / "kernel_details.csv").write_text(table([["Name", "Start Time(us)", "Duration(us)"], *rows]))
    graph = streamplan.load_graph(GRAPH, hardware=Hardware(), profile=path)
    assert solved(Hardware(), graph).capture == expected
