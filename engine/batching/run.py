"""The public `batch`: lists the jobs, claims the output folder, and solves what is not finished there."""

import contextlib
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from streamplan.batching.manifest import DIM, OPTIONS, Axes, as_axis
from streamplan.batching.results import Batch, BatchProgress
from streamplan.loading.input_files import input_files
from streamplan.loading.sources import FilePath
from streamplan.models.errors import InputError, listing, quote, suggestion
from streamplan.models.hardware import Hardware
from streamplan.models.values import count, positive
from streamplan.system.outputs import Outputs

if TYPE_CHECKING:
    from streamplan.batching.runners import TaskRunner


def batch(
    sources: FilePath | Iterable[FilePath],
    output: FilePath,
    *,
    hardware: Hardware | FilePath | Sequence[Hardware | FilePath] | None = None,
    profile: FilePath | None = None,
    dims: Mapping[str, int | Sequence[int]] | None = None,
    force: bool | None = None,
    estimate_modes: bool | None = None,
    duration_from: str | None = None,
    precision: str | Sequence[str] | None = None,
    fusions: str | Sequence[str] | None = None,
    method: str | Sequence[str] | None = None,
    jobs: int | None = None,
    job_timeout_s: float | None = None,
    scheduler: str | None = None,
    progress: Callable[[BatchProgress], None] | None = None,
    report: bool = False,
    **options: Any,
) -> Batch:
    """Solve graph files, folders, globs, `zoo:all` and TOML manifests into the folder `output`, or resume that.

    The options are `Request`'s. Lists of hardware, methods and sizes are crossed. A job that fails is a row, not an
    error. On Ctrl-C the summaries are written, and `KeyboardInterrupt` goes on. With `report`, each plan gets a
    page, linked from `index.html`.
    """
    from streamplan.batching.dispatch import Dispatcher
    from streamplan.batching.folder import BatchFolder
    from streamplan.batching.jobs import list_jobs

    if jobs is not None:
        count(jobs, "--jobs", 1, 10**6)
    if job_timeout_s is not None:
        positive(job_timeout_s, "--job-timeout")
    if os.fspath(output) in ("", "-"):
        raise InputError(f"the output is {quote(output)}; name a folder")
    given = _axes(options) | {DIM + name: as_axis(name, sizes) for name, sizes in (dims or {}).items()}
    crossed: dict[str, object] = {
        "hardware": hardware,
        "method": method,
        "profile": None if profile is None else os.fspath(profile),
    }
    crossed |= {"force": force, "estimate_modes": estimate_modes, "duration_from": duration_from}
    crossed |= {"precision": precision, "fusions": fusions}
    given |= {key: as_axis(key, values) for key, values in crossed.items() if values is not None}
    path, skipped = Path(output), list[str]()
    listed = list_jobs(_paths(sources), path, given, skipped)
    # No file that a batch writes can be read as a manifest or as hardware, so the ledger protects those.
    read = {one: None for job in listed for one in (job.source, job.setting.profile)}
    folder = BatchFolder(path, Outputs(input_files(*read)))
    dispatcher = Dispatcher(listed, folder, progress)
    dispatcher.claim(report)
    with folder.locked():
        has_index = folder.keeps_index()
        dispatcher.reuse_finished()
        try:
            if waiting := [listed[at].setting.request.workers or 1 for at in dispatcher.waiting]:
                with contextlib.closing(_runner(scheduler, jobs, waiting)) as runner:
                    dispatcher.run(runner, job_timeout_s)
        finally:
            folder.write_summaries(dispatcher.rows)
            if has_index:
                from streamplan.batching.reports import write_index

                write_index(folder, listed, dispatcher.rows)
        if report:
            from streamplan.batching.reports import write_reports

            write_reports(folder, listed, dispatcher.rows)
    return Batch(folder=path, rows=dispatcher.rows, kept=dispatcher.kept, skipped=tuple(dict.fromkeys(skipped)))


def _paths(sources: FilePath | Iterable[FilePath]) -> list[str]:
    items = list(sources) if isinstance(sources, Iterable) and not isinstance(sources, str) else [sources]
    if not items:
        raise InputError("the batch has no sources; give graph files, folders, globs, zoo:all or a manifest")
    for item in items:
        if not isinstance(item, str | os.PathLike):
            raise InputError(f"a batch reads files, and was given a {type(item).__name__}; save it, and give its path")
    return [os.fspath(item) for item in items]


def _axes(options: Mapping[str, Any]) -> Axes:
    for key in options:
        if key not in OPTIONS:
            raise InputError(f"the option {quote(key)} is unknown; {suggestion(key, OPTIONS, listing(OPTIONS))}")
    return {key: [value] for key, value in options.items() if value is not None}


def _runner(scheduler: str | None, jobs: int | None, workers: Sequence[int]) -> "TaskRunner":
    from streamplan.batching.cluster import ClusterRunner
    from streamplan.batching.runners import LocalRunner

    return LocalRunner(jobs, len(workers), max(workers)) if scheduler is None else ClusterRunner(scheduler, jobs)
