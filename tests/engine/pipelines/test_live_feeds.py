"""Live feeds on real processes. These tests check accounting and recovery, and never a deadline."""

import json
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections import defaultdict
from pathlib import Path

import numpy as np
import onnx
import psutil
import pytest

import streamplan
from streamplan.pipelines.live import crew, delivery, watchdog
from streamplan.pipelines.live.onnx_stage import onnx_stage

PLAIN = "def infer(frames):\n    return frames\n"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(watchdog, "LEAST_LIMIT_NS", 60 * 10**9)  # A busy machine must not look like a hang.
    monkeypatch.setattr(crew, "MAX_TRANSFER_S", 60)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.delitem(sys.modules, "stages", raising=False)
    before = set(psutil.Process().children())
    yield
    assert set(psutil.Process().children()) <= before


def site(code=PLAIN, stages=({"name": "infer"},), count=2, fields=None, **changes):
    document = {
        "kind": "feeds",
        "cards": 1,
        "stages": [{"frame_us": 1000} | stage for stage in stages],
        "feeds": [{"name": "cam", "count": count, "fps": 50, "deadline_us": 5_000_000} | (fields or {})],
    }
    Path("feeds.json").write_text(json.dumps(document | changes))
    Path("stages.py").write_text(code)
    return "feeds.json", "stages.py"


def until(condition):
    end = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.02)


def adds_up(frames):
    return frames.arrived == frames.done + frames.dropped + frames.failed > 0


def test_results_of_a_graph_of_stages_reach_the_callback_in_order():
    Path("neighbour.py").write_text("FACTOR = 10")
    code = """
from neighbour import FACTOR
def detect(frames): return [frame + 1 for frame in frames]
def left(frames): return (frame * FACTOR for frame in frames)
def right(frames): return [bytes(500_000 + frame) for frame in frames]
def post_process(frames): return [(frame["left"], len(frame["right"])) for frame in frames]
"""
    after = {"detect": [], "left": ["detect"], "right": ["detect"], "post-process": ["left", "right"]}
    stages = [{"name": name, "after": names, "demand": {"core": 1}, "max_batch": 2} for name, names in after.items()]
    files, got = site(code, stages, hardware={"resources": {"core": 3}}, reserved={"core": 1}), defaultdict(list)
    sources = {"cam[0]": range(5), "cam[1]": iter(range(100, 108))}
    run = streamplan.run_feeds(*files, sources=sources, on_result=lambda f, *r: got[f].append(r), trace="t.json")
    for feed, first, size in (("cam[0]", 1, 5), ("cam[1]", 101, 8)):
        assert got[feed] == [(n, ((first + n) * 10, 500_000 + first + n)) for n in range(size)]
    assert (run.frames.arrived, run.frames.done, run.restarts) == (13, 13, 0)
    slices = [event for event in json.loads(Path("t.json").read_text())["traceEvents"] if event["ph"] == "X"]
    assert sum(event["args"]["frames"] for event in slices) == 4 * 13
    assert len({event["tid"] for event in slices}) == run.to_json()["pools"]["core"]["peak"] == 2


def test_each_fault_fails_its_own_frame_and_the_feed_goes_on(monkeypatch):
    code = """
import ctypes, json, os, pathlib, sys
FAULTS = {
    2: lambda: json.loads("{"), 4: lambda: [], 6: lambda: os._exit(3),
    8: lambda: pathlib.Path("stuck").touch() or ctypes.PyDLL(None).sleep(10**6),
    10: lambda: sys.exit(1), 12: lambda: None, 14: lambda: [lambda: 0],
}
def infer(frames): return FAULTS.get(frames[0], lambda: frames)()
"""
    got, once = [], iter([True])
    files = site(code, count=1, fields={"deadline_us": 10**7})
    with streamplan.LiveFeeds(*files, sources={"cam[0]": range(16)}, on_result=lambda *r: got.append(r[2])) as live:
        until(Path("stuck").exists)
        monkeypatch.setattr(watchdog.Patience, "limit_ns", lambda *_, **__: 0 if next(once, False) else 10**12)
        until(lambda: 15 in got)
    run = live.report()
    assert got == [0, 1, 3, 5, 7, 9, 11, 13, 15] and (run.frames.failed, run.restarts) == (7, 2) and adds_up(run.frames)
    said = " ".join(fault.message for fault in run.faults)
    for words in ("JSONDecodeError", "stages.py, line 4", "0 frames for 1", "status 3", "no answer", "pickling"):
        assert words in said


def test_feeds_join_and_leave_and_a_silent_or_broken_source_harms_no_other():
    wake = threading.Event()

    def halting():
        wake.wait()
        yield 1
        raise OSError("unplugged")

    files = site(stages=[{"name": "infer", "frame_us": 80_000}], count=1, fields={"fps": 5})
    with streamplan.LiveFeeds(*files) as live:
        assert live.join("cam", halting()) == "cam[1]"
        with pytest.raises(streamplan.FeedRefusedError, match='"infer" is above 100%'):
            live.join("cam")
        until(lambda: [f for f in live.report().faults if f.kind == "silent"] and live.report().frames.done)
        wake.set()
        until(lambda: [fault for fault in live.report().faults if "unplugged" in fault.message])
        live.leave("cam[0]")
        live.join("cam", name="door")
        until(lambda: live.report().feeds["door"].done and live.report().feeds["cam[1]"].done)
    feeds = live.report().feeds
    assert all(map(adds_up, feeds.values())) and feeds["cam[0]"].absent == 0
    assert live.report().to_json()["absent"] == feeds["cam[1]"].absent >= 2


def test_a_source_whose_clean_up_blocks_holds_up_no_other_feed():
    closing, wake = threading.Event(), threading.Event()

    def camera():
        try:
            yield from range(10**9)
        finally:
            closing.set()
            wake.wait(60)

    with streamplan.LiveFeeds(*site(count=1)) as live:
        name = live.join("cam", camera())
        until(lambda: live.report().feeds[name].done)
        live.leave(name)
        until(closing.is_set)
        assert [thread.name for thread in threading.enumerate() if is_in(thread, "camera")] == ["streamplan source"]
        wake.set()


def is_in(thread, function):
    stack = sys._current_frames().get(thread.ident)
    return stack and any(frame.f_code.co_name == function for frame, _ in traceback.walk_stack(stack))


def test_in_overload_frames_are_dropped_every_feed_is_served_and_a_quota_holds():
    code = "import time\ndef infer(frames):\n    time.sleep(0.03)\n    return frames"
    one = {"count": 4, "fps": 50, "deadline_us": 100_000}
    classes = [one | {"name": "high", "quota": {"core": 1}}, one | {"name": "low", "priority": 3}]
    stages = [{"name": "infer", "frame_us": 30_000, "demand": {"core": 1}}]
    with streamplan.LiveFeeds(*site(code, stages, feeds=classes, hardware={"resources": {"core": 2}})) as live:
        until(lambda: all(feed.done > 5 and feed.dropped for feed in live.report().feeds.values()))
    result = live.report().to_json()
    assert {pool: use["peak"] for pool, use in result["pools"].items()} == {"core": 2, "core, quota of high": 1}
    assert len(result["feeds"]) == 8 and result["fault_counts"]["stalled"] and adds_up(live.report().frames)


def test_large_results_do_not_pile_up_behind_a_slow_callback(monkeypatch):
    monkeypatch.setattr(delivery, "MAX_BACKLOG_BYTES", 10**6)
    wake, got = threading.Event(), []
    files = site("def infer(frames): return [bytes(300_000) for _ in frames]")
    with streamplan.LiveFeeds(*files, on_result=lambda *_: got.append(wake.wait(60))) as live:
        until(lambda: live.report().frames.dropped and any(f.kind == "callback" for f in live.report().faults))
        assert live.report().frames.done < delivery.MAX_BACKLOG
        wake.set()
    assert len(got) == live.report().frames.done and adds_up(live.report().frames)


def test_results_may_be_of_classes_from_the_stages_file_and_its_neighbours():
    Path("elsewhere").mkdir()
    Path("elsewhere/box_shapes.py").write_text("class Corner: x = 3")
    code = """
import dataclasses, box_shapes
@dataclasses.dataclass
class Box:
    corner: "box_shapes.Corner"
def infer(frames): return [(box_shapes.Corner(), Box(box_shapes.Corner())) for _ in frames]
"""
    (feeds, stages), got = site(code, count=1), []
    stages = Path(stages).rename("elsewhere/stages.py")
    streamplan.run_feeds(feeds, stages, sources={"cam[0]": range(2)}, on_result=lambda *r: got.append(r[2]))
    assert [(corner.x, box.corner.x) for corner, box in got] == [(3, 3)] * 2


def test_a_script_may_be_its_own_stages_and_exchange_its_own_classes():
    code = """
class Picture: pass
def infer(frames): return [frame if type(frame) is Picture else None for frame in frames]
if __name__ == "__main__":
    import streamplan
    show = lambda feed, number, result: print(type(result) is Picture)
    streamplan.run_feeds("feeds.json", __file__, sources={"cam[0]": [Picture()]}, on_result=show)
"""
    _, script = site(code, [{"name": "infer", "frame_us": 10**7}], count=1)
    assert subprocess.run([sys.executable, script], capture_output=True, text=True, check=True).stdout == "True\n"


def test_a_worker_that_cannot_be_started_is_reported_and_tried_again(monkeypatch):
    def refuse(*_, **__):
        raise BlockingIOError(11, "Resource temporarily unavailable")

    code, got = "import os\ndef infer(frames): return os._exit(1) if frames[0] < 2 else frames", []
    wake = threading.Event()
    frames = (number for number in range(3) if wake.wait(60))
    with streamplan.LiveFeeds(
        *site(code, count=1), sources={"cam[0]": frames}, on_result=lambda *r: got.append(r)
    ) as live:
        with monkeypatch.context() as patch:
            patch.setattr(crew, "Worker", refuse)
            wake.set()
            until(lambda: any("no process could be started" in fault.message for fault in live.report().faults))
        until(lambda: got)
    assert (got, live.report().frames.failed) == ([("cam[0]", 2, 2)], 2)


def test_an_error_of_the_callback_ends_the_run():
    with pytest.raises(ZeroDivisionError):
        streamplan.run_feeds(*site(), on_result=lambda *_: 1 / 0)


def test_a_video_goes_through_an_onnx_model_with_a_fixed_batch():
    av = pytest.importorskip("av")
    with av.open("grey.avi", "w") as video:
        stream = video.add_stream("ffv1", width=16, height=8, pix_fmt="bgr0")
        for shade in (10, 20, 30):
            video.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((8, 16, 3), shade, np.uint8), format="rgb24")))
        video.mux(stream.encode())
    text = "g (float[2,8,16,3] x) => (float[2] y) { y = ReduceMean<axes=[1,2,3], keepdims=0>(x) }"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 13]> {text}'), "mean.onnx")
    files, got = site('infer = "mean.onnx"', count=1, fields={"video": "grey.avi"}), []
    with streamplan.LiveFeeds(*files, on_result=lambda *r: got.append(float(r[2]))) as live:
        until(lambda: len(got) >= 5 or live.report().frames.failed)
    assert got[:5] == [10, 20, 30, 10, 20]


def test_a_model_with_an_open_size_is_not_run_on_a_made_up_one():
    text = "g (float[n,w] x) => (float[n,w] y) { y = Relu(x) }"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 13]> {text}'), "relu.onnx")
    stage = onnx_stage(Path("relu.onnx"))
    assert [list(row) for row in stage([np.array([-1, 2]), np.array([3, -4])])] == [[0, 2], [3, 0]]
    with pytest.raises(streamplan.InputError, match="no fixed size"):
        stage([{"feed": "cam[0]", "number": 0}])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_the_command_even_if_it_holds_the_gil(number):
    code = """
import ctypes, pathlib, subprocess
print("loading")
def infer(frames):
    print("working")
    subprocess.Popen(["sleep", "600"])
    pathlib.Path("stuck").touch()
    ctypes.PyDLL(None).sleep(10**6)
"""
    feeds, stages = site(code, [{"name": "infer", "frame_us": 10**7}])
    words = [sys.executable, "-m", "streamplan", "run", feeds, "--stages", stages, "--json"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as command:
        until(Path("stuck").exists)
        family = psutil.Process(command.pid).children(recursive=True)
        command.send_signal(number)
        out, err = command.communicate(timeout=60)

    def is_gone(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    until(lambda: all(map(is_gone, family)))
    assert len(family) == 4 and "working" in err
    if number == signal.SIGINT:
        frames = json.loads(out)["frames"]
        assert command.returncode == 130 and frames["arrived"] == frames["dropped"] + frames["failed"] > 0


def test_a_stage_that_always_hangs_does_not_stop_the_command_from_ending(cli, monkeypatch):
    monkeypatch.setattr(watchdog, "LEAST_LIMIT_NS", 10**8)
    feeds, stages = site("import time\ndef infer(frames): time.sleep(1e6)", fields={"deadline_us": 30_000})
    ran = cli("run", feeds, "--stages", stages, "--seconds", 0.2, "--json")
    result = json.loads(ran.stdout)
    frames = result["frames"]
    assert ran.exit_code == 0 and result["restarts"] and "gave no answer" in ran.stderr
    assert (frames["arrived"], frames["done"], frames["dropped"] + frames["failed"]) == (20, 0, 20)


def test_tune_replaces_the_times_of_the_file_and_the_result_runs(cli):
    code = "import time\ndef infer(frames):\n    time.sleep(0.02 + 0.005 * len(frames))\n    return frames"
    feeds, stages = site(code, [{"name": "infer", "frame_us": 1, "max_batch": 4}], fields={"fps": 10})
    ran = cli("tune", feeds, "--stages", stages, "--rounds", 1, "--work-limit", 300, "-o", "tuned.json", "--json")
    result, (written,) = json.loads(ran.stdout), json.loads(Path("tuned.json").read_text())["stages"]
    assert written["submit_us"] + written["frame_us"] > 20_000 and written["jitter"] > 0
    assert written["submit_us"] == result["stages"][0]["submit_us"]
    assert result["recommended_feeds"] <= result["planned"]["most_feeds"] <= 10
    assert "Verdict" in cli("run", "tuned.json", "--stages", stages, "--seconds", 0.1).stdout


@pytest.mark.parametrize(
    ("code", "fields", "words", "message"),
    [
        ("def infre(frames): ...", {}, [], 'no function for the stage "infer"; did you mean "infre"'),
        ("def infer(:", {}, [], "stages.py: loading it raised SyntaxError"),
        ("import os; os._exit(4)", {}, [], "while it loaded, its process ended with status 4"),
        ("import streamplan; streamplan.run_feeds('feeds.json', __file__)", {}, [], "importing it starts a run"),
        ('infer = "feeds.json"', {}, [], "ONNX Runtime cannot load it"),
        (PLAIN, {"video": "stages.py"}, [], "give a video file"),
        (PLAIN, {}, ["--seconds", "nan"], "give a time above 0"),
        (PLAIN, {}, ["--repeats", 3], "--repeats is for a model"),
        (PLAIN, {}, ["--trace", "stages.py"], "also an input"),
        (PLAIN, {"fps": 100_000}, [], "is the most"),
    ],
)
def test_bad_input_gets_one_line(cli, code, fields, words, message):
    feeds, stages = site(code, fields=fields)
    ran = cli("run", feeds, "--stages", stages, *words)
    assert (ran.exit_code, len(ran.stderr.splitlines())) == (2, 1) and message in ran.stderr
