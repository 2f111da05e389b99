"""Solves one task in this process."""

import contextlib
import os
import shutil
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from streamplan.api.solve import solve_with_recovery
from streamplan.batching.messages import GRAPH, PLAN, BatchTask, JobOutcome, failure
from streamplan.driver.errors import NoPlanError
from streamplan.driver.execution.recovery import Recovery
from streamplan.driver.methods import adapted
from streamplan.formats.graph_json import graph_to_json
from streamplan.formats.json_text import dump_json
from streamplan.formats.plan_json import plan_to_json
from streamplan.heuristics.compiled import cache_folder
from streamplan.heuristics.streams.warm_up import warm_up
from streamplan.loading.pass_sources import require_source_for
from streamplan.loading.sources import load_graph
from streamplan.models.errors import StreamplanError, StreamplanWarning
from streamplan.models.request import Request
from streamplan.models.result import Result

_COMPILE_WAIT_S = 300
_FIGURES = "status makespan_ns period_ns lower_bound_ns gap single_stream_ns speedup streams devices events durations"


def prepare(task: BatchTask) -> None:
    """Load the kernels. On a machine's first run, one process compiles them while the others wait."""
    request = adapted(Request(**task.options), 0)
    kernels = f"{request.order}-{request.objective if request.devices[-1] > 1 else 'streams'}"
    if (folder := cache_folder()) and not (mark := Path(folder, f"{kernels}.ready")).exists():
        with contextlib.suppress(OSError), FileLock(Path(folder, "compile.lock"), timeout=_COMPILE_WAIT_S):
            _warm_up(request)
            mark.touch()
    _warm_up(request)


def _warm_up(request: Request) -> None:
    warm_up(request.order)
    if request.devices[-1] > 1:
        from streamplan.heuristics.mapping import warm_up as mappers

        mappers.warm_up(request.objective)


def solve_task(task: BatchTask, folder: Path, recovery: Recovery | None = None) -> JobOutcome:
    """Solve the task, and turn any error into its outcome. Its files are put in `folder`, which messages leave out."""

    def plain(text: object) -> str:
        return str(text).replace(f"{folder / 'graph'}{os.sep}", "").replace(f"{folder / 'profile'}{os.sep}", "")

    known: dict[str, Any] = {}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", StreamplanWarning)
        try:
            outcome = _solve(task, folder, known, recovery)
        except NoPlanError as error:
            outcome = JobOutcome(_figures(error.result))
        except StreamplanError as error:
            outcome = failure(plain(error))
        except MemoryError:
            outcome = failure("it ran out of memory; run fewer --jobs at once")
        except OSError as error:
            cause = str(error.strerror or error).lower()
            outcome = failure(f"its temporary folder cannot be used ({cause}); set TMPDIR to another", spares_old=True)
        except Exception as error:  # noqa: BLE001 (a job that fails is a row, and the batch goes on)
            outcome = failure(plain(f"{type(error).__name__}: {error}"))
        finally:
            shutil.rmtree(folder, ignore_errors=True)
    notes = tuple(dict.fromkeys(plain(warning.message) for warning in caught))
    return replace(outcome, figures={**known, **outcome.figures, "warnings": notes})


def _solve(task: BatchTask, folder: Path, known: dict[str, Any], recovery: Recovery | None) -> JobOutcome:
    for name, data in task.files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    source = folder / task.graph if task.graph in task.files else task.graph
    profile = folder / task.profile if task.profile else None
    require_source_for(task.options.get("target"), source)
    graph = load_graph(source, hardware=task.hardware, profile=profile, dims=task.dims, **task.reading)
    assert graph.hardware is not None
    known.update(ops=len(graph.ops), hardware=graph.hardware.name)
    options: Any = {"workers": task.threads, **task.options}
    plan = solve_with_recovery(recovery, graph, **options)
    assert plan.request is not None and plan.result is not None
    # How the cores were shared out must not show in the files.
    workers = task.options.get("workers") if plan.request.work_limit is None else None
    document = plan_to_json(replace(plan, request=replace(plan.request, workers=workers)))
    if task.read_with and plan.graph is None:
        document["read_with"] = task.read_with
    derived = {} if plan.graph is None else {GRAPH: dump_json(graph_to_json(plan.graph))}
    return JobOutcome(_figures(plan.result), {PLAN: dump_json(document), **derived})


def _figures(result: Result) -> dict[str, Any]:
    return {name: getattr(result, name) for name in [*_FIGURES.split(), "reason", "ge_option"]}
