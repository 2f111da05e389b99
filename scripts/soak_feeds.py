"""Runs live feeds for a long time with faults, and checks that memory, threads, descriptors and processes stay flat.

Stages raise, hang, hang while they hold the GIL, and die, at random. Feeds join and leave all the while, and some fall
silent. The status is 1 if anything grows, a frame is not accounted for, results are out of order, or a process is left.
"""

import argparse
import itertools
import json
import statistics
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

import streamplan

STAGES = """
import ctypes, os, random, signal, time

FAULTS = [
    lambda: 1 / 0,
    lambda: time.sleep(1e6),
    lambda: ctypes.PyDLL(None).sleep(10**6),
    lambda: os._exit(3),
    lambda: os.kill(os.getpid(), signal.SIGKILL),
]

def stage(frames):
    if random.random() < 0.002:
        random.choice(FAULTS)()
    time.sleep(0.002 + 0.0002 * len(frames))
    return [bytes(20_000) for _ in frames]

detect = pose = identify = post = stage
"""
COSTS = {"submit_us": 2000, "frame_us": 200, "max_batch": 8}
FEEDS = {
    "kind": "feeds",
    "hardware": {"resources": {"core": 2}},
    "cards": 1,
    "stages": [
        {"name": "detect", "demand": {"core": 1}, **COSTS},
        {"name": "pose", "demand": {"core": 1}, **COSTS},
        {"name": "identify", "after": ["detect"], "demand": {"core": 1}, **COSTS},
        {"name": "post", "after": ["pose", "identify"], **COSTS},
    ],
    "feeds": [
        {"name": "gates", "count": 8, "fps": 5, "deadline_us": 250_000},
        {"name": "yard", "count": 4, "fps": 5, "deadline_us": 300_000, "priority": 1, "quota": {"core": 1}},
    ],
}
# How far the median of the last quarter may be above that of the second.
ALLOWED = {"own MB": 3, "workers' MB": 20, "threads": 1, "descriptors": 4, "processes": 1}


def visitor():
    """Yield some frames, with a silence among them."""
    yield from range(5)
    time.sleep(1)
    yield from itertools.count()


def sample() -> dict[str, float]:
    own, theirs = psutil.Process(), 0
    for child in (children := own.children(recursive=True)):
        with suppress(psutil.Error):
            theirs += child.memory_info().rss
    figures = own.memory_info().rss / 1e6, theirs / 1e6, own.num_threads(), own.num_fds(), len(children)
    return dict(zip(ALLOWED, figures, strict=True))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    seconds = parser.parse_args().minutes * 60
    latest, samples, disorder, delivered, joined, refused = {}, [], 0, 0, 0, 0

    def on_result(feed, number, _result):
        nonlocal disorder, delivered
        disorder += number <= latest.get(feed, -1)
        latest[feed], delivered = number, delivered + 1

    with tempfile.TemporaryDirectory() as folder:
        (feeds := Path(folder, "feeds.json")).write_text(json.dumps(FEEDS))
        (stages := Path(folder, "stages.py")).write_text(STAGES)
        with streamplan.LiveFeeds(feeds, stages, on_result=on_result) as live:
            end, guest = time.monotonic() + seconds, None
            while time.monotonic() < end and not live.wait(min(5, seconds / 20)):
                samples.append(sample())
                if guest:
                    live.leave(guest)
                try:
                    guest, joined = live.join("gates", visitor()), joined + 1
                except streamplan.FeedRefusedError:
                    guest, refused = None, refused + 1
    run = live.report()
    frames, quarter = run.frames, len(samples) // 4
    print(f"{run.seconds:.0f} s: {frames}; {run.restarts} restarts; {joined} joined, {refused} refused")
    print(f"faults: {run.to_json()['fault_counts']}")
    checks = {
        "the run lasted": run.seconds >= seconds,
        "every frame is accounted for": frames.arrived == frames.done + frames.dropped + frames.failed,
        "every result was delivered, in order": delivered == frames.done and not disorder,
        "workers were replaced, and most frames got through": run.restarts and frames.done > 0.7 * frames.arrived,
        "no process is left": not psutil.Process().children(recursive=True),
    }
    for name, allowed in ALLOWED.items():
        parts = samples[quarter : 2 * quarter], samples[-quarter:]
        early, late = (statistics.median(one[name] for one in part) for part in parts)
        checks[f"{name}: {early:.1f} in the second quarter, {late:.1f} in the last"] = late <= early + allowed
    for claim, holds in checks.items():
        print("ok    " if holds else "FAILED", claim)
    return int(not all(checks.values()))


if __name__ == "__main__":
    sys.exit(main())
