"""Measures the most live feeds that this machine holds, beside the prediction and beside a thread for each feed.

`cpu` decodes a generated MJPEG video, resizes it, runs a small ONNX detector and picks its boxes. `waiting` has stages
that wait as a device does, with a fixed cost for each submission. Feeds are held if at most 1% of their frames are late
or lost in a trial, of which either way gets two. `faults` times the recovery from each fault, and `overload` offers a
pool twice what it can do. It takes under four minutes, and needs a quiet machine.
"""

import argparse
import json
import os
import runpy
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import nullcontext
from itertools import pairwise
from pathlib import Path

import av
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

import streamplan
from streamplan.pipelines.live.onnx_stage import onnx_stage

MAX_LOST = 0.01
CPU_STAGES = """
import threading
from pathlib import Path

import av
import numpy as np

with av.open(str(Path(__file__).with_name("video.avi"))) as video:
    PACKETS = [bytes(packet) for packet in video.demux(video=0) if packet.size]
OWN = threading.local()

def decode(frames):
    if not hasattr(OWN, "decoder"):
        OWN.decoder = av.CodecContext.create("mjpeg", "r")
        OWN.decoder.thread_count = 1
    packets = [av.Packet(PACKETS[frame["number"] % len(PACKETS)]) for frame in frames]
    return [OWN.decoder.decode(packet)[0].to_ndarray(format="rgb24") for packet in packets]

def resize(pictures):
    halves = [(p[0::2, 0::2].astype(np.float32) + p[1::2, 1::2]) / 510 for p in pictures]
    return [np.ascontiguousarray(half.transpose(2, 0, 1)) for half in halves]

detect = "detector.onnx"

def post(maps):
    return [boxes(one.reshape(5, -1)) for one in maps]

def boxes(cells):
    kept = []
    for cell in np.argsort(-cells[0])[:20]:
        if all(np.abs(cells[1:, cell] - other).max() > 0.02 for other in kept[:5]):
            kept.append(cells[1:, cell])
    return [box.tolist() for box in kept]
"""
WAITS_US = {"prepare": (200, 50), "detect": (4000, 200), "keypoints": (2000, 100), "post": (100, 20)}

FAULTS = {20: "raises", 50: "dies", 80: "hangs"}
FAULTY_STAGE = """
import os, time

def detect(frames):
    for frame in frames:
        if frame["feed"] == "cameras[0]":
            {20: lambda: 1 / 0, 50: lambda: os._exit(1), 80: lambda: time.sleep(1e6)}.get(frame["number"], int)()
    time.sleep(0.005)
    return frames
"""


def cpu_pipeline(folder: Path) -> dict:
    random = np.random.default_rng(0)
    scene = np.kron(random.integers(0, 256, (45, 80, 3), np.uint8), np.ones((8, 8, 1), np.uint8))
    with av.open(str(folder / "video.avi"), "w") as video:
        stream = video.add_stream("mjpeg", rate=10, width=640, height=360, pix_fmt="yuvj420p")
        for number in range(30):
            video.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(scene, 3 * number, 1), format="rgb24")))
        video.mux(stream.encode())
    nodes, weights, widths = [], [], [3, 16, 32, 64, 64, 5]
    for at in range(len(widths) - 1):
        weight = random.normal(0, (4.5 * widths[at]) ** -0.5, (widths[at + 1], widths[at], 3, 3))
        weights.append(numpy_helper.from_array(weight.astype(np.float32), f"w{at}"))
        nodes.append(helper.make_node("Conv", [f"x{at}", f"w{at}"], [f"c{at}"], strides=[1 + (at < 4)] * 2))
        nodes.append(helper.make_node("Relu" if at < 4 else "Sigmoid", [f"c{at}"], [f"x{at + 1}"]))
    given = helper.make_tensor_value_info("x0", TensorProto.FLOAT, ["batch", 3, 180, 320])
    made = helper.make_tensor_value_info("x5", TensorProto.FLOAT, ["batch", 5, None, None])
    graph = helper.make_graph(nodes, "detector", [given], [made], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    onnx.save(model, folder / "detector.onnx")
    (folder / "stages.py").write_text(CPU_STAGES)
    return {
        "hardware": {"resources": {"cpu": len(os.sched_getaffinity(0))}},
        "stages": [{"name": n, "demand": {"cpu": 1}, "max_batch": 4} for n in ("decode", "resize", "detect", "post")],
        "feeds": [{"name": "cameras", "count": 8, "fps": 10, "deadline_us": 100_000}],
    }


def waiting_pipeline(folder: Path) -> dict:
    lines = [
        f"def {name}(frames):\n    time.sleep(({fixed} + {each} * len(frames)) / 1e6)\n    return frames\n"
        for name, (fixed, each) in WAITS_US.items()
    ]
    (folder / "stages.py").write_text("\n".join(["import time\n", *lines]))
    pools = {"prepare": "scaler", "detect": "ai_core", "keypoints": "ai_core", "post": "output"}
    return {
        "hardware": {"resources": {"scaler": 1, "ai_core": 2, "output": 1}},
        "stages": [{"name": name, "demand": {pool: 1}, "max_batch": 8} for name, pool in pools.items()],
        "feeds": [{"name": "cameras", "count": 8, "fps": 25, "deadline_us": 60_000}],
    }


def threads_hold(folder: Path, document: dict, feeds: int, seconds: float) -> bool:
    """Give each feed a thread that calls the stages on one frame at a time. A device's units are semaphores."""
    module, (one,) = runpy.run_path(str(folder / "stages.py")), document["feeds"]
    sizes = document["hardware"]["resources"]
    units = {pool: nullcontext() if pool == "cpu" else threading.Semaphore(size) for pool, size in sizes.items()}
    steps = [
        (units[next(iter(stage["demand"]))], found if callable(found) else onnx_stage(folder / found))
        for stage in document["stages"]
        for found in [module[stage["name"]]]
    ]
    period, deadline, frames = 1 / one["fps"], one["deadline_us"] / 1e6, round(seconds * one["fps"])
    on_time, origin = [0] * feeds, []
    warm = threading.Barrier(feeds, lambda: origin.append(time.monotonic() + 0.05))

    def process(feed: int, number: int) -> None:
        batch = [{"feed": feed, "number": number}]
        for unit, function in steps:
            with unit:
                batch = function(batch)

    def serve(feed: int) -> None:
        process(feed, 0)
        warm.wait()
        for number in range(frames):
            arrival = origin[0] + (number + feed / feeds) * period
            time.sleep(max(0, arrival - time.monotonic()))
            if time.monotonic() < arrival + deadline:
                process(feed, number)
                on_time[feed] += time.monotonic() <= arrival + deadline

    threads = [threading.Thread(target=serve, args=(feed,)) for feed in range(feeds)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return sum(on_time) >= (1 - MAX_LOST) * feeds * frames


def most_held(holds: Callable[[int], bool], guess: int, label: str) -> int:
    """Step away from the guess until the answer changes, and then bisect, to one feed or 3%."""
    low, high, feeds, step = 0, None, max(1, guess), max(1, guess // 10)
    while high is None or high - low > max(1, low * 0.03):
        if is_held := holds(feeds) or holds(feeds):
            low = feeds
        else:
            high = feeds
        print(f"  {label}: {feeds} feeds {'held' if is_held else 'not held'}", file=sys.stderr)
        feeds = low + step if high is None else max((low + high) // 2, 0 if low else high - step)
        step *= 2
    return low


def measure(name: str, folder: Path, seconds: float) -> str:
    document = {"kind": "feeds", "arrivals": "staggered", "cards": 1} | PIPELINES[name](folder)
    feeds, stages, tuned = folder / "feeds.json", folder / "stages.py", folder / "tuned.json"
    feeds.write_text(json.dumps(document))
    tuning = streamplan.tune_feeds(feeds, stages, tuned, rounds=3)
    predicted, costs = tuning.recommended_feeds, {0: float("nan")}

    def planned_holds(count: int) -> bool:
        run = streamplan.run_feeds(tuned, stages, seconds=seconds, dims={"feeds": count})
        costs[count] = run.scheduler_us_per_frame
        return run.frames.done - run.frames.missed >= (1 - MAX_LOST) * run.frames.arrived

    held = most_held(planned_holds, predicted, f"{name}, planned")
    guess = tuning.answer.serial.feeds
    threads = most_held(lambda count: threads_hold(folder, document, count, seconds), guess, f"{name}, threads")
    error = f"{predicted / held - 1:+.0%}" if held else "-"
    return f"| `{name}` | {predicted} | {held} | {error} | {threads} | {costs[held]:.0f} |"


PIPELINES = {"cpu": cpu_pipeline, "waiting": waiting_pipeline}


def one_stage(folder: Path, code: str, classes: list[dict]) -> tuple[Path, Path]:
    """Write feeds whose one stage takes 5 ms on one of two units."""
    stages = [{"name": "detect", "frame_us": 5000, "demand": {"ai_core": 1}}]
    document = {"kind": "feeds", "cards": 1, "hardware": {"resources": {"ai_core": 2}}, "stages": stages}
    document["feeds"] = [{"fps": 25, "deadline_us": 60_000} | one for one in classes]
    (feeds := folder / "feeds.json").write_text(json.dumps(document))
    (file := folder / "stages.py").write_text(code)
    return feeds, file


def faults(folder: Path) -> str:
    """Time the gap in a feed's results around each fault, which is two frame times at the least."""
    times: dict[int, float] = {}

    def on_result(feed: str, number: int, _result: object) -> None:
        if feed == "cameras[0]":
            times[number] = time.monotonic()

    files = one_stage(folder, FAULTY_STAGE, [{"name": "cameras", "count": 4}])
    run = streamplan.run_feeds(*files, seconds=6, on_result=on_result)
    gaps = [
        f"{what}, {times[after] - times[before]:.2f} s"
        for before, after in pairwise(times)
        for number, what in FAULTS.items()
        if before < number < after
    ]
    return f"The gap in a feed's results when a stage {'; '.join(gaps)}. {run.restarts} restarts; {run.frames}"


def overload(folder: Path) -> str:
    code = "import time\ndef detect(frames):\n    time.sleep(0.005)\n    return frames\n"
    classes = [{"name": "high", "count": 16, "quota": {"ai_core": 1}}, {"name": "low", "count": 16, "priority": 3}]
    result = streamplan.run_feeds(*one_stage(folder, code, classes), seconds=4).to_json()
    done = [counts["done"] for counts in result["feeds"].values()]
    peak = result["pools"]["ai_core, quota of high"]["peak"]
    return f"At twice the load, each feed got {min(done)} to {max(done)} of 100 frames. A quota of 1 peaked at {peak}."


CHECKS = {"faults": faults, "overload": overload}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=[*PIPELINES, *CHECKS])
    parser.add_argument("--seconds", type=float, default=3, help="of each trial")
    options = parser.parse_args()
    if options.only not in CHECKS:
        print("| stages | predicted | held | error | a thread for each feed | scheduler, us a frame |")
        print("| --- " * 6 + "|")
    for name in [options.only] if options.only else [*PIPELINES, *CHECKS]:
        with tempfile.TemporaryDirectory() as folder:
            line = CHECKS[name](Path(folder)) if name in CHECKS else measure(name, Path(folder), options.seconds)
            print(line, flush=True)


if __name__ == "__main__":
    main()
