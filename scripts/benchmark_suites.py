"""What the benchmark solves: for each suite, its cases with their reference figures."""

import csv
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import streamplan

GE = "ge-load-balance", "ge-main-stream", "ge-weighted"


@dataclass(frozen=True)
class Case:
    name: str
    graph: Path | str
    hardware: Path | str | streamplan.Hardware
    options: dict[str, Any]
    references: dict[str, float] = field(default_factory=dict)
    """Others' values in microseconds, by their column in answers.csv."""
    attained: str | None = None
    """The reference that a plan within the same request attains, so that no bound may exceed it."""
    noise: float = 0
    """If above 0, the plan and GE's are scored by their means under this noise."""
    ge_events: int | None = None
    """Those of the best GE strategy's plan, if ours are to be set against them."""
    held_out: bool = False
    """No constant of the search was tuned on its graph."""


def _answers(folder: Path) -> list[dict[str, str]]:
    return list(csv.DictReader((folder / "answers.csv").read_text().splitlines()))


def _streams(bench: Path, columns: list[str], attained: str | None = None, **options: Any) -> Iterator[Case]:
    folder = bench / "streams"
    for row in _answers(folder):
        row["best_us"] = min((row[f"{name}_us"] for name in ("ge", "apex", "opara", "heft", "annealed")), key=float)
        files = folder / f"{row['name']}.json", folder / f"{row['hardware']}.hardware.json"
        references = {column: float(row[column]) for column in columns}
        yield Case(f"{row['name']} {row['hardware']}", *files, options, references, attained)


def _noisy(bench: Path, **options: Any) -> Iterator[Case]:
    """The graphs of up to 900 ops, under 10% noise."""
    tuned = "gpt2_decode", "inception_v2", "recommender_24"
    for row, case in zip(_answers(bench / "streams"), _streams(bench, [], **options), strict=True):
        if int(row["ops"]) <= 900:
            yield replace(case, noise=0.1, held_out=row["name"] not in tuned)


def _simplest(bench: Path, capacity: str = "windows") -> Iterator[Case]:
    for case in _streams(bench, ["ge_us"], within=0.01, capacity=capacity, core_limits=False):
        graph, options = streamplan.load_graph(case.graph, hardware=case.hardware), {"work_limit": 1000, "noise": 0}
        results = [streamplan.solve(graph, method=name, core_limits=False, **options).result for name in GE]
        yield replace(case, ge_events=min((one.makespan_ns, one.events) for one in results)[1])


def _rcpsp(bench: Path, prefix: str, **options: Any) -> Iterator[Case]:
    folder = bench / "rcpsp"
    for row in _answers(folder):
        if row["name"].startswith(prefix):
            files = folder / f"{row['name']}.json", folder / f"{row['name']}.hardware.json"
            references = {"best_known_us": float(row["best_known_us"])}
            yield Case(row["name"], *files, {"streams": 32, **options}, references, "best_known_us")


def _devices(bench: Path, name: str, hardware: str, column: str, **options: Any) -> Iterator[Case]:
    folder = bench / name
    for row in _answers(folder):
        files = folder / f"{row['name']}.json", folder / f"{hardware}.hardware.json"
        asked = {"devices": int(row["devices"]), "streams": 1, **options}
        yield Case(row["name"], *files, asked, {column: float(row[column])}, column)


def _kernels(bench: Path) -> Iterator[Case]:
    hardware = bench / "kernels/pipes.hardware.json"
    return (Case(file.stem, file, hardware, {}) for file in sorted(hardware.parent.glob("*.json")) if file != hardware)


def _best_us(graph: streamplan.Graph, methods: tuple[str, ...], **options: Any) -> float:
    plans = [streamplan.solve(graph, method=method, work_limit=1000, noise=0, **options) for method in methods]
    return min(plan.result.makespan_ns for plan in plans) / 1000


def with_rules_of(preset: str, case: Case) -> Case:
    """The case with a preset's gap, host and overlap rules added to its hardware.

    Others' figures are for the plain rules, so the references become our baselines, which the simulator scores alike.
    """
    rules, own = streamplan.load_hardware(preset), streamplan.load_hardware(case.hardware)
    fields = {name: getattr(rules, name) for name in ("kernel_gap_ns", "launch_ns", "captured", "overlap_slowdown")}
    cores = [pool for pool in own.resources if rules.shared_pools and pool in (*rules.shared_pools, "aic", "aiv")]
    hardware = replace(own, shared_pools=cores, **fields)
    graph = streamplan.load_graph(case.graph, hardware=hardware)
    peers = {"ge": GE, "apex": ("apex",), "opara": ("opara",), "heft": ("heft",)}
    references = {f"{peer}_us": _best_us(graph, methods, core_limits=False) for peer, methods in peers.items()}
    return replace(case, hardware=hardware, references=references, attained=None)


def _against_ge(name: str, graph: Path | str, hardware: Path | str) -> Case:
    """A case whose reference is the best of GE's three strategies, as our baselines run them with no limit on time."""
    return Case(name, graph, hardware, {}, {"ge_us": _best_us(streamplan.load_graph(graph, hardware=hardware), GE)})


def _measured(bench: Path) -> Iterator[Case]:
    hardware = bench / "measured/gen1.hardware.json"
    return (
        _against_ge(file.stem, file, hardware) for file in sorted(hardware.parent.glob("*.json")) if file != hardware
    )


def _zoo(_bench: Path) -> Iterator[Case]:
    models = (name for name in streamplan.zoo_names() if not name.startswith("random"))
    return (_against_ge(name, f"zoo:{name}", "ascend-910b") for name in models)


def _baselines(bench: Path) -> Iterator[Case]:
    """A tuple of methods stands for the best of them."""
    for peer, method in (("ge", GE), ("apex", "apex"), ("opara", "opara"), ("heft", "heft")):
        yield from _streams(bench, [f"{peer}_us"], method=method, core_limits=False)


_placement = partial(
    _devices,
    name="placement",
    hardware="host-staged",
    column="contiguous_dp_us",
    objective="throughput",
    ignore_activations=True,
)

SUITES: dict[str, Callable[[Path], Iterator[Case]]] = {
    "streams": partial(_streams, columns=["ge_us", "annealed_us"], attained="annealed_us", core_limits=False),
    "limits": partial(_streams, columns=["ge_us", "annealed_limits_us"], attained="annealed_limits_us"),
    "queue": partial(
        _streams,
        columns=["ge_us", "best_us", "annealed_us"],
        attained="annealed_us",
        capacity="queue",
        core_limits=False,
    ),
    "strict": partial(_streams, columns=["ge_us"], capacity="strict", core_limits=False),
    "fixed": partial(_streams, columns=["ge_us"], attained="ge_us", order="fixed", core_limits=False),
    "within": _simplest,
    "within-queue": partial(_simplest, capacity="queue"),
    "noisy": _noisy,
    "noisy-ge-pass": partial(_noisy, target="ge-pass"),
    "robust": partial(_noisy, robust=True),
    "robust-ge-pass": partial(_noisy, robust=True, target="ge-pass"),
    "measured": _measured,
    "zoo": _zoo,
    "baselines": _baselines,
    "kernels": _kernels,
    "delays": partial(_devices, name="delays", hardware="ideal", column="optimum_us"),
    "placement": _placement,
    "contiguous": partial(_placement, method="dp"),
    "j30": partial(_rcpsp, prefix="J30_"),
    "j30-cpsat": partial(_rcpsp, prefix="J30_", method="cpsat"),
    "j60": partial(_rcpsp, prefix="J60_"),
    "j120": partial(_rcpsp, prefix="J120_"),
}
