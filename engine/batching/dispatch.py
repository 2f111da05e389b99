"""Turns jobs into rows: it reuses those that an earlier run finished, and keeps a runner busy with the rest."""

import queue
import time
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from streamplan.batching.folder import BatchFolder
from streamplan.batching.jobs import BatchJob
from streamplan.batching.layout import plan_path
from streamplan.batching.messages import PLAN, JobOutcome, failure
from streamplan.batching.results import BatchProgress, BatchRow
from streamplan.batching.runners import TaskRunner
from streamplan.batching.tasks import stored_key, task_of
from streamplan.models.errors import InputError

_SUMMARY_EVERY_S = 30


class Dispatcher:
    def __init__(
        self, jobs: Sequence[BatchJob], folder: BatchFolder, progress: Callable[[BatchProgress], None] | None
    ) -> None:
        self._jobs, self._folder, self._progress = jobs, folder, progress
        self._rows = [_row(job, JobOutcome({})) for job in jobs]
        self._ended: queue.SimpleQueue[tuple[int, str, Callable[[], JobOutcome]]] = queue.SimpleQueue()
        self._keys: list[str | None] = []
        self.waiting: deque[int] = deque()
        self.kept = self._done = self._failed = 0

    @property
    def rows(self) -> tuple[BatchRow, ...]:
        return tuple(self._rows)

    def claim(self, with_report: bool) -> None:
        """Refuse the batch, with nothing written, if it would replace or remove a file that is not its own."""
        digests: dict[Path, str] = {}
        for job in self._jobs:
            try:
                key = stored_key(job, digests)
            except InputError:
                key = None  # The job fails with this error when its turn comes.
            self._keys.append(key)
            self._folder.claim_job(key, job.stem, with_report)
        self._folder.claim_shared(with_report)

    def reuse_finished(self) -> None:
        """Fill in the rows of the jobs that the folder holds, and queue the others in `waiting`."""
        for at, (job, key) in enumerate(zip(self._jobs, self._keys, strict=True)):
            try:
                outcome = self._folder.reuse(key, job.stem) if key else None
            except InputError:
                outcome = None
            if outcome is None:
                self.waiting.append(at)
            else:
                self.kept += 1
                self._set_row(at, outcome)
        self._show_progress()

    def run(self, runner: TaskRunner, timeout_s: float | None) -> None:
        running, written = 0, float("-inf")
        while self.waiting or running:
            if time.monotonic() > written + _SUMMARY_EVERY_S:
                self._folder.write_summaries(self.rows)
                written = time.monotonic()
            while running < runner.slots() and self.waiting:
                at = self.waiting.popleft()
                try:
                    key, task = task_of(self._jobs[at], timeout_s, runner.threads, self._folder.path)
                except InputError as error:
                    self._finish(at, None, failure(str(error)))
                else:
                    runner.submit(task, partial(self._report, at, key))
                    running += 1
            try:
                at, key, fetch = self._ended.get(timeout=0.1)
            except queue.Empty:
                self._show_progress()
            else:
                running -= 1
                self._finish(at, key, fetch())

    def _report(self, at: int, key: str, fetch: Callable[[], JobOutcome]) -> None:
        self._ended.put((at, key, fetch))

    def _finish(self, at: int, key: str | None, outcome: JobOutcome) -> None:
        try:
            self._folder.keep(key, self._jobs[at].stem, outcome)
        except InputError as error:
            outcome = failure(str(error))
        self._set_row(at, outcome)
        self._show_progress(self._rows[at])

    def _set_row(self, at: int, outcome: JobOutcome) -> None:
        self._rows[at] = _row(self._jobs[at], outcome)
        self._done += 1
        self._failed += PLAN not in outcome.files

    def _show_progress(self, row: BatchRow | None = None) -> None:
        if self._progress:
            total = len(self._jobs)
            self._progress(BatchProgress(total=total, done=self._done, kept=self.kept, failed=self._failed, row=row))


def _row(job: BatchJob, outcome: JobOutcome) -> BatchRow:
    setting = job.setting
    options = {key: value for key, value in sorted(setting.options.items()) if key not in ("method", "workers")}
    given = [*([("profile", setting.profile)] if setting.profile else []), *setting.dims.items(), *options.items()]
    figures = {"hardware": setting.hardware and setting.hardware.name, **outcome.figures}
    figures["warnings"] = tuple(outcome.figures.get("warnings", ()))
    return BatchRow(
        name=job.name,
        source=job.source,
        method=setting.request.method,
        options=" ".join(f"{key}={_text(value)}" for key, value in given),
        plan=plan_path(job.stem, PLAN) if PLAN in outcome.files else None,
        **figures,
    )


def _text(value: object) -> str:
    if not isinstance(value, tuple):
        return str(value)
    is_range = len(value) > 2 and isinstance(value[0], int) and value == tuple(range(value[0], value[-1] + 1))
    return f"{value[0]}-{value[-1]}" if is_range else ",".join(map(str, value))
