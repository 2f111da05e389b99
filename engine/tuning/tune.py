"""The public `tune`: checks the options, sets up the bench that measures, and runs the rounds."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from streamplan.driver.execution.threads import usable_cores
from streamplan.loading.input_files import input_files
from streamplan.loading.pass_sources import require_source_for
from streamplan.loading.sources import FilePath, load_graph
from streamplan.models.compilation import Fusions, Precision
from streamplan.models.errors import InputError
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.request import Caps, Request
from streamplan.models.targets import GE_OPTION, TARGETS
from streamplan.models.values import count, positive
from streamplan.running.costs import measure_costs
from streamplan.running.opening import is_onnx, open_model
from streamplan.running.timing import require_counts
from streamplan.tuning.benches import OPTIMISED, PLACEHOLDERS, CommandBench, LocalBench
from streamplan.tuning.command import Command
from streamplan.tuning.folder import claim_folder, write_tuning
from streamplan.tuning.loop import tune_on
from streamplan.tuning.results import Tuning

Words = str | Sequence[str]
_WARMUPS, _REPEATS, _TIMEOUT_S = 10, 100, 3600


def tune(
    model: Any,
    output: FilePath | None = None,
    *,
    streams: Caps | None = None,
    devices: Caps | None = None,
    candidates: int = 3,
    rounds: int = 2,
    time_limit_s: float | None = None,
    work_limit: int | None = None,
    seed: int = 0,
    inputs: Any = None,
    dims: Mapping[str, int] | None = None,
    cores: int | None = None,
    device: str | None = None,
    warmups: int = _WARMUPS,
    repeats: int = _REPEATS,
    measure: str | Sequence[str] | None = None,
    baseline: str | Sequence[str] | None = None,
    measure_timeout_s: float = _TIMEOUT_S,
    target: str | None = None,
    hardware: Hardware | FilePath | None = None,
    profile: FilePath | Sequence[FilePath] | None = None,
    estimate_modes: bool = False,
    duration_from: str | None = None,
    precision: Precision | None = None,
    fusions: Fusions | None = None,
    force: bool = False,
    progress: Callable[[float, str], None] | None = None,
) -> Tuning:
    """Solve, run the best few plans, correct the costs from their times, and keep what is really fastest.

    `model` is what `run` takes. With `measure`, a command runs each plan's export for `target` instead, and `model` is
    what `load_graph` takes. The limit is for each round's solving. `output` is a folder for the winner.
    """
    show = progress or (lambda _share, _text: None)
    count(candidates, "--candidates", 1)
    count(rounds, "--rounds", 1)
    require_counts(warmups, repeats)
    limits: dict[str, Any] = {"time_limit_s": time_limit_s, "work_limit": work_limit, "seed": seed}
    asked = partial(Request, streams=streams, devices=devices, **limits)
    sources = input_files(model, inputs, profile, hardware=hardware)
    reading: dict[str, Any] = {"hardware": hardware, "profile": profile, "estimate_modes": estimate_modes}
    reading |= {"duration_from": duration_from, "precision": precision, "fusions": fusions}
    bench: LocalBench | CommandBench
    unused: dict[str, Any]
    if measure is None:
        unused = {"for": target, "baseline": baseline, "measure_timeout": measure_timeout_s != _TIMEOUT_S}
        _refuse(unused | reading, "without --measure the model is run and profiled here")
        request = asked(target="run")
        cores = usable_cores() if cores is None else count(cores, "--cores", 1, 1024)
        optimise = is_onnx(model)
        folder = claim_folder(output, [OPTIMISED, f"{OPTIMISED}.data"] if optimise else [], sources, force)
        show(0, "loading the model")
        opened = open_model(model, dims=dims, inputs=inputs, seed=seed, optimise=optimise, device=device)
        show(0, "profiling, and measuring the costs of events")
        graph = measure_costs(opened, cores=cores, devices=request.devices[-1], repeats=min(repeats, 30))
        if streams is None and opened.device == "cpu":
            request = replace(request, streams=tuple(range(1, min(8, max(1, cores // request.devices[-1])) + 1)))
        bench = LocalBench(opened, cores, warmups, repeats, optimise)
    else:
        unused = {"inputs": inputs, "cores": cores, "device": device}
        unused |= {"warmups": warmups != _WARMUPS, "repeats": repeats != _REPEATS}
        _refuse(unused, "with --measure your command runs the model")
        request = asked(target=(target := target or "launch-list"))
        bench = _command_bench(model, target, measure, baseline, measure_timeout_s, force)
        folder = claim_folder(output, bench.patterns(request.devices[-1]), sources, force)
        graph = load_graph(model, dims=dims, force=force, **reading)
        assert graph.hardware is not None
        request = replace(request, core_limits=TARGETS[target].limits_cores_on(graph.hardware))
    tuning = tune_on(bench, graph, request, candidates, rounds, show)
    if folder is not None:
        write_tuning(tuning, bench.keep, folder)
    return tuning


def _command_bench(
    model: Any, target: str, measure: Words, baseline: Words | None, timeout_s: float, force: bool
) -> CommandBench:
    if target == "run":
        raise InputError("--for run has no export to measure; leave out --for and --measure")
    if target == GE_OPTION:
        raise InputError("--for ge-option has no export to measure; `solve --for ge-option` ranks the values to try")
    if target == "recipe":
        raise InputError(
            "--for recipe writes a page to read, which no command can measure; use --for torchair or torch"
        )
    if not isinstance(model, Graph | str | os.PathLike):
        raise InputError(
            f"with --measure the model is a graph or a file, not a {type(model).__name__}; "
            "for a PyTorch model, give the graph of streamplan.from_torch"
        )
    require_source_for(target, model)
    positive(timeout_s, "--measure-timeout")
    own = None if baseline is None else Command(baseline, "--baseline", timeout_s)
    if own and (placeholders := [place for place in PLACEHOLDERS if any(f"{{{place}}}" in word for word in own.words)]):
        raise InputError(f"--baseline runs without a plan, so {{{placeholders[0]}}} has no value; leave it out")
    source = None if isinstance(model, Graph) else model
    return CommandBench(Command(measure, "--measure", timeout_s), own, target, source, force)


def _refuse(options: Mapping[str, object], reason: str) -> None:
    for option, value in options.items():
        if value is not None and value is not False and not (isinstance(value, tuple | list) and not value):
            raise InputError(f"{reason}, so --{option.replace('_', '-')} cannot apply; leave it out")
