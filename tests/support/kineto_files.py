"""Traces of torch.profiler on a GPU, written from the format's description."""

import json
from pathlib import Path


def span(category, name, start, duration, pid=100, tid=1, **args):
    return {
        "ph": "X",
        "cat": category,
        "name": name,
        "pid": pid,
        "tid": tid,
        "ts": start,
        "dur": duration,
        "args": args,
    }


def kernel(name, start, duration, blocks=8, stream=7, device=0, **args):
    return span("kernel", name, start, duration, device, stream, grid=[blocks, 1, 1], stream=stream, **args)


def launch(correlation, start, name="cudaLaunchKernel", tid=1):
    return span("cuda_runtime", name, start, 1, tid=tid, correlation=correlation)


def step(number, start, duration):
    return span("user_annotation", f"ProfilerStep#{number}", start, duration)


def write_trace(path, events, chip="NVIDIA A100-SXM4-80GB", sms=108, **rest):
    """The chip follows the events, as in recent releases."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    chips = [{"id": 0, "name": chip, "numSms": sms}] if chip else []
    Path(path).write_text(json.dumps({"schemaVersion": 1, "traceEvents": events, "deviceProperties": chips, **rest}))
    return path
