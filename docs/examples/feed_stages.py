"""Stages for live-feeds.json. Each takes a list of frames and returns as many. They wait, as a device's driver does."""

import time


def decode(frames):
    time.sleep(0.001 * len(frames))
    return frames


def detect(frames):
    time.sleep(0.004 + 0.0005 * len(frames))
    return [{"frame": frame, "boxes": [(8, 8, 64, 128)]} for frame in frames]


def pose(detections):
    time.sleep(0.002 + 0.0003 * len(detections))
    return ["standing" for _ in detections]


def identify(detections):
    time.sleep(0.002 + 0.0002 * len(detections))
    return [17 for _ in detections]


def post(results):
    return [f"person {result['identify']} is {result['pose']}" for result in results]
