#!/usr/bin/env python3
"""Prints the speed-ups that we claim for the models whose gain from streams others have measured.

Each row after a model's first changes one more thing, so that the rows show what explains a difference. All figures
are simulated from estimated durations.
"""

from dataclasses import replace
from typing import Any

import click

import streamplan

CASES = (("inception-v3", 1), ("inception-v3", 32), ("nasnet-mobile", 1), ("nasnet-mobile", 16))
STEPS: dict[str, dict[str, Any]] = {
    "default": {},
    "fp32": {"precision": "fp32"},
    "fp32, fused": {"precision": "fp32", "fusions": "usual"},
}


def speedup(
    graph: streamplan.Graph, hardware: streamplan.Hardware, work: int, method: str = "search", **options: Any
) -> str:
    result = streamplan.solve(graph, hardware, method=method, streams=8, work_limit=work, noise=0, **options).result
    return f"{result.speedup:.2f}x"


@click.command(help=__doc__)
@click.argument("presets", nargs=-1, required=True)
@click.option("--work-limit", "work", default=200)
def main(presets: list[str], work: int) -> None:
    for preset in presets:
        for model, batch in CASES:
            for step, reading in STEPS.items():
                graph = streamplan.load_graph(f"zoo:{model}", hardware=preset, dims={"batch": batch}, **reading)
                chip = graph.hardware
                times = [op.duration_ns for op in graph.ops if op.duration_ns]
                one_ms = (sum(times) + chip.kernel_gap_ns * (len(times) - 1)) / 1e6
                line = f"{preset} {model} batch {batch}, {step}: {len(times)} kernels, one stream {one_ms:.2f} ms"
                print(line, speedup(graph, chip, work), sep="; ", flush=True)
            print("  then with queue:", speedup(graph, chip, work, capacity="queue"), flush=True)
            print("  or by Opara's method:", speedup(graph, chip, work, "opara"), flush=True)
            if batch == 1:
                eager = replace(chip, captured=False)
                print("  or with queue, not captured:", speedup(graph, eager, work, capacity="queue"), flush=True)


if __name__ == "__main__":
    main()
