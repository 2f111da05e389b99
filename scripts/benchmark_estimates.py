"""Prints the table of docs/internals/accuracy.md: the estimates' errors on measurements that their fit did not see.

Usage: benchmark_estimates.py FOLDER... [--graph INCEPTION.json] [--models]
"""

import argparse
import statistics
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from fit_presets import STARTS_FROM, core_pairs, fit_chip, held_out
from recordings import gen1_kernels, read_folders, vidur_layers

import streamplan
from streamplan.costs.calibration import estimates_ns, with_constants
from streamplan.costs.roofline import estimate, pool_of
from streamplan.models.values import counted

SMALL_NS = 20_000
TITLES = {
    "cuda-h100": "H100",
    "cuda-a100": "A100",
    "cuda-v100": "V100",
    "cuda-b200": "B200",
    "ascend-910b2": "Ascend A2",
    "ascend-910b4": "Ascend A2",
    "ascend-910-9362": "Ascend A3",
    "ascend-950dt": "Ascend 950",
    "ascend-910b-gen1": "first-generation 910B",
}


def plain(hardware):
    """Return the hardware with no fitted constant and one rate for all types."""
    rates = replace(hardware.roofline, families={}, collectives={}, matrix_types={}, vector_types={})
    return replace(hardware, roofline=rates)


def plain_ns(samples):
    chips = {one.hardware.name: one.hardware for one in samples}
    chips = {name: plain(chip) for name, chip in chips.items()}
    return [estimate(one.work, chips[one.hardware.name]).duration_ns for one in samples]


def median_error(samples, estimated):
    return statistics.median(abs(ns / one.measured_ns - 1) for one, ns in zip(samples, estimated, strict=True))


def total(samples, estimated):
    measured = sum(one.calls * one.measured_ns for one in samples)
    return sum(one.calls * ns for one, ns in zip(samples, estimated, strict=True)) / measured


def span(values, form):
    low, high = format(min(values), form), format(max(values), form)
    return low if low == high else f"{low} to {high}"


def row(title, left_out, samples, estimated, totals="", priced=""):
    errors = (f"{median_error(samples, one):.0%}" for one in (plain_ns(samples), estimated))
    print("|", " | ".join([title, left_out, f"{len(samples):,}", *errors, totals, priced]), "|")


def model_rows(recordings, each):
    groups = defaultdict(list)
    for chip in STARTS_FROM:
        for model, estimated in held_out(chip, recordings):
            if model.fit == chip:
                groups[TITLES[model.chip], each and model.name].append((model, estimated))
    for (title, name), group in groups.items():
        row(
            f"{title}, {name or counted(len({model.name for model, _ in group}), 'model')}",
            "the model",
            [one for model, _ in group for one in model.samples],
            [ns for _, estimated in group for ns in estimated],
            span([total(model.samples, estimated) for model, estimated in group], ".2f"),
            span([model.priced_share for model, _ in group], ".0%"),
        )


def is_left_out(work, sizes):
    """Leave out every third size: a product's if both its n and its k are such, a collective's by its bytes."""
    return all(size in sizes for size in sizes_of(work))


def sizes_of(work):
    return work.dims[2:] or [work.moved_bytes * (work.ranks if work.family == "all_gather" else 1)]


def table_rows(recordings):
    for table in (one for one in recordings if one.kind in ("GEMM", "collectives")):
        sizes = set(sorted({size for one in table.samples for size in sizes_of(one.work)})[1::3])
        test = [one for one in table.samples if is_left_out(one.work, sizes)]

        def seen(one, sizes=sizes):
            return not sizes.intersection(sizes_of(one.work))

        others = [
            one._replace(samples=list(filter(seen, one.samples))) if one.kind == table.kind else one
            for one in recordings
        ]
        what = "its n and k" if table.kind == "GEMM" else "its size"
        row(table.name, what, test, estimates_ns(test, fit_chip(table.fit, others)))
    for table in (one for one in recordings if one.kind in ("GEMM", "Vidur", "TensorRT")):
        fitted = fit_chip(table.fit, recordings, lambda one, table=table: one.kind == table.kind)
        row(table.name, "the source", table.samples, estimates_ns(table.samples, fitted))


def print_layers(folders, recordings):
    for path in (path for folder in folders for path in sorted(Path(folder).rglob("*_vidur_llama*"))):
        chip = f"cuda-{path.name[:4]}"
        fitted = fit_chip(chip, recordings, lambda one: one.kind == "Vidur")
        for title, hardware in (
            ("left out", with_constants(streamplan.load_hardware(chip), fitted)),
            ("the preset, which saw it", streamplan.load_hardware(chip)),
        ):
            errors = defaultdict(list)
            for ways, layer in vidur_layers(path):
                estimated_ns = sum(estimate(work, hardware).duration_ns for work, _ in layer)
                errors[ways].append(abs(estimated_ns / 1000 / sum(us for _, us in layer) - 1))
            medians = ", ".join(f"{statistics.median(own):.0%} at {ways}" for ways, own in sorted(errors.items()))
            print(f"Vidur's Llama-2-7B layer on {TITLES[chip]} ({title}), median error by ways: {medians}")


def print_cores(recordings):
    def shares(ratios):
        return f"{statistics.fmean(r <= 0.5 for r in ratios):.0%} and {statistics.fmean(r >= 2 for r in ratios):.0%}"

    print("Kernels under 20 us that get at most half, and at least twice, their blocks:")
    for chip in STARTS_FROM:
        small = [pair for pair in core_pairs(chip, recordings) if pair[0].measured_ns < SMALL_NS]
        if not small:
            continue
        before = [
            estimate(one.work, plain(one.hardware)).demand[pool_of(one.work, one.hardware)] / real
            for one, _, real, _ in small
        ]
        print(f"{chip}: plain {shares(before)}, fitted {shares([guess / real for _, guess, real, _ in small])}")


def print_plan(path, folders, recordings, work_limit):
    """Plan the measured graph from estimates, and score that plan on the measured costs."""
    chip, name = "ascend-910b-gen1", Path(path).stem
    ops_file = next(file for folder in folders for file in Path(folder).rglob(f"{name}.ops.csv.gz"))
    works = {(op_type, ns): work for op_type, work, ns, _ in gen1_kernels(ops_file)}
    preset, fast = streamplan.load_hardware(chip), streamplan.load_hardware("ascend-910b2")
    preset = replace(preset, resources={"aic": preset.resources["aic"]})
    hardware = replace(preset, roofline=None, event_latency_ns=fast.event_latency_ns, event_wait_ns=fast.event_wait_ns)
    measured = streamplan.load_graph(path)
    options = {"streams": 4, "work_limit": work_limit}
    one_stream = sum(op.duration_ns for op in measured.ops)
    possible = one_stream / streamplan.solve(measured, hardware, **options).result.makespan_ns
    fitted = with_constants(preset, fit_chip(chip, recordings, lambda one: one.name == name))
    for title, priced, is_compiled in (
        ("plain", plain(preset), False),
        ("fitted without it", fitted, False),
        ("the same with the compiler's block counts", fitted, True),
    ):
        costs = [
            op.duration_ns
            and estimate(
                replace(works[op.type, op.duration_ns], cores=op.demand["aic"] if is_compiled else None), priced
            )
            for op in measured.ops
        ]
        ops = [
            replace(op, duration_ns=cost.duration_ns, demand=cost.demand) if cost else op
            for op, cost in zip(measured.ops, costs, strict=True)
        ]
        plan = streamplan.solve(replace(measured, ops=tuple(ops)), hardware, **options)
        claimed = sum(op.duration_ns for op in ops) / plan.result.makespan_ns
        bare = streamplan.Plan(streams=plan.streams, events=plan.events)
        real = one_stream / streamplan.check(measured, bare, hardware, capacity="queue").timeline.makespan_ns
        kept = (real - 1) / (possible - 1)
        print(
            f"{name}, {title}: claims {claimed:.3f}x, and keeps {real:.3f}x of {possible:.3f}x ({kept:.0%} of the gain)"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", metavar="FOLDER")
    parser.add_argument("--graph", help="a first-generation step as a graph, with measured durations and blocks")
    parser.add_argument("--work-limit", type=int, default=2000)
    parser.add_argument("--models", action="store_true", help="give each model a row")
    arguments = parser.parse_args()
    recordings = read_folders(arguments.folders)
    print("| kernels | left out | shapes | plain | fitted | total | priced |\n|" + " --- |" * 7)
    model_rows(recordings, arguments.models)
    table_rows(recordings)
    print_layers(arguments.folders, recordings)
    print_cores(recordings)
    if arguments.graph:
        print_plan(arguments.graph, arguments.folders, recordings, arguments.work_limit)


if __name__ == "__main__":
    main()
