#!/usr/bin/env python3
"""Prints the figures of docs/internals/benchmarks.md for the Hugging Face configs that it is given.

sweep: the CPU time and memory of `streamplan layouts`, each in a process of its own.
split: the share of the layers' weights on a device under tensor parallelism, and the fastest that any device sends.
layer: Llama-2-7B's sharded layer against Vidur's measured tables, which are looked for under --measured.
"""

import csv
import gzip
import json
import os
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from itertools import accumulate
from pathlib import Path

import click
from fit_presets import fit_chip
from recordings import read_folders

import streamplan
from streamplan.catalog.fitting import for_hardware
from streamplan.costs.calibration import with_constants
from streamplan.heuristics.mapping.mapping import Mapping
from streamplan.heuristics.mapping.problem import MappingProblem
from streamplan.importers.pytorch.hugging_face import ConfigSource
from streamplan.models.channels import wire_ns
from streamplan.models.checker import check_plan
from streamplan.models.op import resident_bytes
from streamplan.transforms.sharding.build import shard
from streamplan.transforms.sharding.ranks import Ranks

PARTS = ("sweep", "split", "layer")
LLAMA_2_7B = {"model_type": "llama", "hidden_size": 4096, "intermediate_size": 11008, "num_hidden_layers": 3}
VIDUR_OPS = (
    *("input_layernorm", "attn_pre_proj", "attn_rope", "attn_post_proj", "add"),
    *("post_attention_layernorm", "mlp_up_proj", "mlp_act", "mlp_down_proj", "add"),
)
EVERY = 8
"""One in this many of the table's counts of tokens is priced."""


def sweep(config: Path, hardware: str, devices: str) -> None:
    flags = ["--hardware", hardware, "--devices", devices, "--max-token-ms", "50", "--json"]
    began = time.monotonic()
    command = [sys.executable, "-m", "streamplan", "layouts", str(config), *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        assert child.stdout
        printed, (_, _, used) = child.stdout.read(), os.wait4(child.pid, 0)
    found = json.loads(printed) if printed else {"layouts": [], "best": None, "reason": "it was refused"}
    verdict = (best := found["best"]) and (
        "TP{tensor} PP{pipeline} EP{expert} DP{data}, batch {batch}, {tokens_per_s_per_device:,.0f} tokens/s a device"
    ).format(**best)
    print(
        f"{config.parent.name:14} {used.ru_utime + used.ru_stime:5.1f} s of CPU, {time.monotonic() - began:5.1f} s, "
        f"{used.ru_maxrss / 2**20:.2f} GiB, {len(found['layouts']):3} layouts: {verdict or found['reason']}",
        flush=True,
    )


def split(config: Path) -> None:
    """Spell out the transfers of the first four layers."""
    document, chip = json.loads(config.read_text()), streamplan.load_hardware("cuda-h100")
    document.get("text_config", document)["num_hidden_layers"] = 4
    graph = for_hardware(ConfigSource(document).build({"past": 0, "sequence": 2048}), chip)
    for count in (4, 8, 16):
        derived = shard(graph, chip, tuple(range(count)))
        problem = MappingProblem.of(derived.graph, chip, streamplan.Request(), range(count))
        plan = Mapping(range(problem.size), [derived.device_of[op.name] for op in problem.ops]).to_plan(problem)
        timeline = check_plan(derived.graph, chip, plan).timeline
        assert timeline
        sizes = {(edge.source, edge.target): edge for edge in derived.graph.edges}
        changes = defaultdict[int, list[tuple[int, float]]](list)
        for at, sent in enumerate(plan.transfers, len(derived.graph.ops)):
            size = sum(
                {(sizes[ends].source, sizes[ends].tensor): sizes[ends].size_bytes for ends in sent.edges}.values()
            )
            link = chip.link_between(sent.source, sent.target)
            moving_ns, end_ns = max(1, wire_ns(size, link.bandwidth_gb_s)), timeline.finish_ns[at] - link.latency_ns
            changes[sent.source] += [(end_ns - moving_ns, rate := size / moving_ns), (end_ns, -rate)]
        peak = max(max(accumulate(rate for _, rate in sorted(own))) for own in changes.values())
        layers = [op for op in derived.graph.ops if "layers." in op.name]
        whole = resident_bytes(op for op in graph.ops if "layers." in op.name)
        held = max(resident_bytes(op for op in layers if derived.device_of[op.name] == at) for at in range(count))
        print(
            f"{config.parent.name:14} {count:2} ways: a device holds {held / whole:.1%} of the layers' bytes, "
            f"and sends at most {peak:.0f} GB/s at any moment",
            flush=True,
        )


def layer(table: Path, chip: streamplan.Hardware, title: str) -> None:
    """Compare the kernels that the table has: all but attention, the cache's update and the collectives."""
    measured, source = defaultdict[int, dict[int, float]](dict), ConfigSource(LLAMA_2_7B)
    with gzip.open(table, "rt") as lines:
        for row in csv.DictReader(lines):
            ms = sum(float(row[f"time_stats.{op}.median"]) for op in VIDUR_OPS)
            measured[int(row["num_tokens"])][int(row["num_tensor_parallel_workers"])] = ms
    errors = defaultdict[int, list[float]](list)
    for tokens in sorted(measured)[::EVERY]:
        ranks = Ranks(for_hardware(source.build({"past": 0, "sequence": tokens}), chip), chip)
        for ways, ms in measured[tokens].items():
            ops = ranks.unit_ops(streamplan.Layout(layers=(3,), tensor=ways))[1]
            own_ns = sum(op.duration_ns for op in ops if op.work and op.work.family not in ("attention", "copy"))
            errors[ways].append(abs(own_ns / 1e6 / ms - 1))
    each = (f"{statistics.median(own):.0%} ({max(own):.0%}) at {ways}" for ways, own in sorted(errors.items()))
    print(f"{chip.name}, {title}: median (worst) error by ways: {', '.join(each)}", flush=True)


@click.command(help=__doc__)
@click.argument("configs", metavar="CONFIG...", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--only", "parts", type=click.Choice(PARTS), multiple=True, default=PARTS, help="May be repeated.")
@click.option("--hardware", default="cuda-h200", help="For the sweep.")
@click.option("--devices", default="1-16", help="For the sweep.")
@click.option("--measured", type=click.Path(exists=True, path_type=Path), help="A folder of recordings.")
@click.option("--held-out", is_flag=True, help="Also fit the chips to those recordings without Vidur's layer.")
def main(
    configs: list[Path], parts: list[str], hardware: str, devices: str, measured: Path | None, held_out: bool
) -> None:
    for config in configs if "sweep" in parts else ():
        sweep(config, hardware, devices)
    for config in configs if "split" in parts else ():
        split(config)
    if measured and "layer" in parts:
        recordings = read_folders([measured]) if held_out else None
        for table in sorted(measured.rglob("*_vidur_llama*")):
            chip = streamplan.load_hardware(name := f"cuda-{table.name[:4]}")
            layer(table, chip, "the preset, whose fit saw this table")
            if recordings:
                fitted = fit_chip(name, recordings, lambda one: one.kind == "Vidur")
                layer(table, with_constants(chip, fitted), "fitted without it")


if __name__ == "__main__":
    main()
