"""Sets predicted times beside measured ones on this machine's GPU or NPU. It needs no network.

It measures the costs of events and launches, and each model's ops. Then it runs the model as a captured graph, on one
stream and by a plan, and checks the outputs. On a CPU, streams are threads and nothing is captured.
"""

import argparse
import gc
import statistics
import sys
import time
from dataclasses import dataclass, replace

import torch
from device_models import MODELS, Example

import streamplan
from streamplan.driver.execution.threads import usable_cores
from streamplan.running.backend import SEQUENTIAL, Model, Tensors
from streamplan.running.costs import measure_costs
from streamplan.running.opening import open_model
from streamplan.running.outputs import ExpectedOutputs
from streamplan.running.planned import planned
from streamplan.running.pytorch import device as torch_device
from streamplan.running.timing import measure

LAUNCHES = 200


@dataclass(frozen=True)
class Row:
    streams: int
    predicted_ns: int
    measured: streamplan.Timing
    mismatch: str | None


def launch_ns(device: torch.device) -> float:
    """Time the host's launch of a tiny kernel, in bursts that are too short to fill the device's queue."""
    cell, samples = torch.zeros(1, device=device), []
    for _ in range(11):
        began = time.perf_counter_ns()
        for _ in range(LAUNCHES):
            cell.add_(1)
        samples.append((time.perf_counter_ns() - began) / LAUNCHES)
        cell.item()
    return statistics.median(samples)


def graph_launch_ns(device: torch.device) -> int:
    """Time the launch of a graph of one tiny kernel, and the wait for it. Each measured run includes that much."""
    module, cell, samples = torch_device.backend(device), torch.zeros(1, device=device), []
    with module.device(device):
        graph = torch_device.graph_of(device, lambda: cell.add_(1))
        for _ in range(LAUNCHES):
            began = time.perf_counter_ns()
            graph.replay()
            module.synchronize(device)
            samples.append(time.perf_counter_ns() - began)
    return round(statistics.median(samples))


def opened(example: Example, device: torch.device) -> Model:
    module, inputs = example
    return open_model(module.eval().to(device), inputs=tuple(one.to(device) for one in inputs), device=str(device))


def benchmark(model: Model, streams: int, work_limit: int, repeats: int) -> tuple[streamplan.Hardware, list[Row]]:
    """Return the measured hardware, and a row for one stream and one for the plan."""
    gc.freeze()  # Some releases of PyTorch collect all garbage before each capture, and each op takes two.
    try:
        graph = measure_costs(model, cores=usable_cores(), repeats=min(repeats, 30))
    finally:
        gc.unfreeze()
    assert graph.hardware is not None
    hardware = replace(graph.hardware, captured=True)
    single, best = (
        streamplan.solve(graph, hardware, method=method, streams=cap, target="run", work_limit=work_limit)
        for method, cap in (("single", 1), ("auto", streams))
    )
    expected, mismatches = ExpectedOutputs(model), dict[str, str]()

    def observe(name: str, outputs: Tensors) -> None:
        if expected.skipped:
            mismatches[name] = "not checked: two plain runs differ"
        elif mismatch := expected.compare(outputs).mismatch:
            mismatches[name] = mismatch

    ways = {SEQUENTIAL: model.baselines(1)[SEQUENTIAL], "plan": planned(model, best)}
    timings = measure(ways, warmups=max(1, repeats // 10), repeats=repeats, observe=observe)
    return hardware, [
        Row(len(plan.streams), streamplan.check(graph, plan, hardware).makespan_ns, timings[name], mismatches.get(name))
        for name, plan in zip(ways, (single, best), strict=True)
    ]


def show(name: str, hardware: streamplan.Hardware, rows: list[Row]) -> None:
    print(
        f"\n{name} on {hardware.name}: an event takes {(hardware.event_latency_ns + hardware.event_wait_ns) / 1000:.1f}"
        f" us, and one more stream {hardware.stream_overhead_ns / 1000:.1f} us\n"
        "streams  predicted us  measured us  quartiles us        error  outputs"
    )
    for row in rows:
        timing = row.measured
        quartiles = f"{timing.p25_ns / 1000:.1f}-{timing.p75_ns / 1000:.1f}"
        print(
            f"{row.streams:7}  {row.predicted_ns / 1000:12.1f}  {timing.median_ns / 1000:11.1f}  {quartiles:18}"
            f"{row.predicted_ns / timing.median_ns - 1:+7.1%}  {row.mismatch or 'agree'}"
        )
    single, best = rows
    predicted, measured = single.predicted_ns / best.predicted_ns, single.measured.median_ns / best.measured.median_ns
    print(f"speed-up: predicted {predicted:.2f}, measured {measured:.2f}", flush=True)


def main(words: list[str] | None = None) -> int:
    """Exit with 1 if a model fails or its outputs differ, and with 2 if there is no such device."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", help="cuda, npu, cuda:1 or cpu; by default an accelerator")
    parser.add_argument("--models", nargs="+", choices=list(MODELS), default=list(MODELS))
    parser.add_argument("--streams", type=int, default=4)
    parser.add_argument("--work-limit", type=int, default=5000)
    parser.add_argument("--repeats", type=int, default=100)
    given = parser.parse_args(words)
    try:
        device = torch_device.present(given.device) if given.device else torch_device.best()
    except streamplan.InputError as error:
        parser.error(str(error))
    if device.type == "cpu" and not given.device:
        parser.error("this machine has no GPU or NPU; to try the script on threads, add --device cpu")
    print(f"A launch from Python takes {launch_ns(device) / 1000:.1f} us on {device}; a captured graph has none.")
    if device.type != "cpu":
        launch_us = graph_launch_ns(device) / 1000
        print(f"Launching a whole graph and waiting for it takes {launch_us:.1f} us, which predictions leave out.")
    failed = False
    for name in given.models:
        torch.manual_seed(0)
        try:
            hardware, rows = benchmark(opened(MODELS[name](), device), given.streams, given.work_limit, given.repeats)
        except (streamplan.StreamplanError, RuntimeError) as error:
            print(f"\n{name} failed: {error}")
            failed = True
            continue
        show(name, hardware, rows)
        failed |= any(row.mismatch for row in rows)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
