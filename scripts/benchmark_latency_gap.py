#!/usr/bin/env python3
"""Solves models for latency on several devices, and prints the gap between each simulated plan and its bound.

A MODEL is a Hugging Face config or any other graph. Where its weights do not fit the devices with a fifth to spare,
each device gets just that much memory.
"""

import statistics
import time
from dataclasses import replace
from pathlib import Path

import click

import streamplan
from streamplan.models.op import resident_bytes

SPARE = 1.2


@click.command(help=__doc__)
@click.argument("models", metavar="MODEL...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--hardware", default="cuda-h100")
@click.option("--sequence", default=2048, help="The tokens of a config's prompt.")
@click.option("--devices", "counts", type=int, multiple=True, default=[2, 4, 8], help="May be repeated.")
@click.option("--time-limit", default=10.0)
def main(models: list[Path], hardware: str, sequence: int, counts: list[int], time_limit: float) -> None:
    chip, gaps = streamplan.load_hardware(hardware), []
    for model in models:
        is_config = model.name == "config.json"
        name = model.parent.name if is_config else model.stem
        graph = streamplan.load_graph(model, hardware=chip, dims={"sequence": sequence} if is_config else None)
        for count in counts:
            needed = int(SPARE * resident_bytes(graph.ops) / count)
            roomy = replace(chip, memory_bytes=chip.memory_bytes and max(chip.memory_bytes, needed))
            began = time.monotonic()
            plan = streamplan.solve(replace(graph, hardware=roomy), devices=count, time_limit_s=time_limit)
            result = plan.result
            gaps.append(result.gap)
            print(
                f"{name:16} {count} devices: {result.value_ns / 1e6:9.3f} ms, "
                f"gap {result.gap:5.1%}, {result.devices} used, {len(plan.transfers):5} transfers, "
                f"{time.monotonic() - began:4.1f} s",
                flush=True,
            )
    print(f"proven gap: mean {statistics.mean(gaps):.1%}, worst {max(gaps):.1%}")


if __name__ == "__main__":
    main()
