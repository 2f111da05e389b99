import json
from pathlib import Path

import pytest
from kineto_files import kernel, launch, span, write_trace

import streamplan
from streamplan.exporters.registry import EXPORTERS
from streamplan.models.targets import TARGETS

pytestmark = pytest.mark.filterwarnings("ignore:.*(a trace alone|has no preset)")

# `b` waits for `a` by a named event, and `d` starts when `b` ends.
KERNELS = [("a", 20, 50, 7), ("b", 71, 50, 9), ("c", 71, 10, 7), ("d", 122, 10, 7)]
EVENTS = [
    *(
        kernel(name, start, us, stream=stream, correlation=10 * at)
        for at, (name, start, us, stream) in enumerate(KERNELS, 1)
    ),
    *(launch(10 * at, 4 * at) for at in range(1, 5)),
    launch(11, 6, "cudaEventRecord"),
    launch(12, 7, "cudaStreamWaitEvent"),
    launch(31, 14, "cudaStreamWaitEvent"),
    span(
        "cuda_sync",
        "Stream Wait Event",
        7,
        1,
        0,
        9,
        stream=9,
        correlation=12,
        wait_on_stream=7,
        wait_on_cuda_event_record_corr_id=11,
    ),
]


def guesses(graph):
    return {edge.source[0] + edge.target[0]: edge.guessed for edge in graph.edges}


def test_only_a_named_wait_is_a_fact_and_the_marks_survive_convert(cli):
    write_trace("t.json", EVENTS)
    assert cli("convert", "t.json", "-o", "g.json").exit_code == 0
    graph = streamplan.load_graph("g.json")
    assert guesses(graph) == {"ab": False, "ac": True, "cd": True, "bd": True}
    assert [(op.duration_ns, op.demand) for op in graph.ops] == [(1000 * us, {"sm": 8}) for _, _, us, _ in KERNELS]


def test_what_the_host_waited_for_stays_first_in_a_captured_graph(tmp_path):
    sync = span("cuda_runtime", "cudaDeviceSynchronize", 3, 70, correlation=2)
    events = [
        launch(1, 0),
        kernel("a", 5, 60, correlation=1),
        sync,
        launch(3, 200),
        kernel("b", 205, 60, stream=9, correlation=3),
    ]
    graph = streamplan.load_graph(write_trace(tmp_path / "t.json", events))
    chain = [(edge.source[:4], edge.target[:4], edge.guessed) for edge in graph.edges]
    assert chain == [("a #1", "cuda", True), ("cuda", "b #1", False)]


def test_a_gpu_with_no_preset_has_its_own_cores(tmp_path):
    graph = streamplan.load_graph(write_trace(tmp_path / "t.json", EVENTS, "New GPU", 6))
    assert (graph.hardware.name, graph.hardware.resources, graph.ops[0].demand) == ("New GPU", {"sm": 6}, {"sm": 6})


@pytest.mark.parametrize("flags", [[], ["--fuse"]])
@pytest.mark.parametrize("on_cpu", [False, True])
def test_no_runtime_gets_a_plan_that_rests_on_guesses(cli, on_cpu, flags):
    write_trace("t.json", [span("cpu_op", "aten::relu", 10 * at, 9) for at in range(3)] if on_cpu else EVENTS)
    solved = cli("solve", "t.json", "--work-limit", "20", "-o", "plan.json", "--json", *flags)
    assert "edges are guessed" in json.dumps(json.loads(solved.stdout))
    for target in EXPORTERS:
        ran = cli("export", "t.json", "plan.json", "--to", target, "--force", "-o", f"out-{target}")
        assert (ran.exit_code, Path(f"out-{target}").exists()) == ((2, False) if target in TARGETS else (0, True))
        assert ("rests on" in ran.stderr) == (target in TARGETS)
