"""Reads and writes a batch's folder: its plans, reports and summaries, and the records by which it resumes."""

import contextlib
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from filelock import FileLock, Timeout

from streamplan.batching.layout import INDEX, LOCK, PLANS, RECORDS, REPORTS, SUMMARIES, plan_path, report_path
from streamplan.batching.ledger import FileLedger
from streamplan.batching.messages import GRAPH, PLAN, JobOutcome
from streamplan.batching.records import dump_record, read_record
from streamplan.batching.results import BatchRow, summary, summary_files
from streamplan.batching.tasks import digest
from streamplan.models.errors import InputError
from streamplan.system.atomic import remove_unfinished
from streamplan.system.outputs import Outputs, Ownership, is_plain_file

_FINAL = ("optimal", "feasible", "infeasible")
_FIX = "move or delete it, or choose another folder"
_RECORD = Ownership(lambda path: read_record(path) is not None, _FIX)
_EMPTY = Ownership(lambda path: not path.stat().st_size, _FIX)
_PAGE_MARK = b"img-src data:; base-uri 'none'"


class BatchFolder:
    """The output folder of a batch.

    A job's record is written after its files and holds their hashes, so a killed batch never keeps half a job.
    """

    def __init__(self, path: Path, outputs: Outputs) -> None:
        self.path, self._outputs, self._ledger = path, outputs, FileLedger(path)
        self._written = Ownership(self._ledger.is_ours, _FIX)

    def claim_job(self, key: str | None, stem: str, with_report: bool) -> None:
        """Refuse if the job would replace or remove a file that is not the batch's own."""
        found = self._finished(key, stem) if key else None
        report = self.path / report_path(stem)
        if found and found[0] == stem:
            # Its report is only linked, never replaced, so an edited one may stay.
            if with_report and os.path.lexists(report) and not self._is_report(report):
                self._outputs.claim(report, self._written)
            return
        for path in (self.path / plan_path(stem, PLAN), self.path / plan_path(stem, GRAPH), report):
            self._outputs.claim(path, self._written)
        if key:
            self._outputs.claim(self.path / RECORDS / key, _RECORD)

    def claim_shared(self, with_report: bool) -> None:
        """Refuse if the summaries, the index or a sub-folder would replace a file that is not the batch's own."""
        for name in (*[INDEX] * with_report, *SUMMARIES):
            self._outputs.claim(self.path / name, self._written)
        self._outputs.claim(self.path / LOCK, _EMPTY)  # Taking the lock empties its file.
        for folder in (self.path / name for name in ("", PLANS, RECORDS, *[REPORTS] * with_report)):
            if os.path.lexists(folder) and not folder.is_dir():
                raise InputError(f"{folder}: cannot use it as a folder (it is a file); choose another path")

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Make the folder, and keep other batches out of it. The system frees the lock when its holder dies."""
        path = self.path
        with contextlib.ExitStack() as stack:
            try:
                for folder in (path, path / PLANS, path / RECORDS):
                    folder.mkdir(parents=True, exist_ok=True)
                stack.enter_context(FileLock(path / LOCK, timeout=1))
                self._ledger.start()
                for folder in (path, path / PLANS, path / REPORTS, path / RECORDS):
                    remove_unfinished(folder)
            except Timeout:
                busy = "another batch is writing to it; wait for that, or choose another folder"
                raise InputError(f"{path}: {busy}") from None
            except (OSError, ValueError) as error:
                cause = str(getattr(error, "strerror", error)).lower()
                raise InputError(f"{path}: cannot use it as a folder ({cause}); choose another path") from None
            yield

    def reuse(self, key: str, stem: str) -> JobOutcome | None:
        """Return a finished job's outcome, if its files are whole. Files that it had under another name are copied."""
        if (found := self._finished(key, stem)) is None:
            return None
        owner, outcome = found
        if owner != stem:
            self.keep(key, stem, outcome)
        return outcome

    def keep(self, key: str | None, stem: str, outcome: JobOutcome) -> None:
        """Store a job's files. A failure leaves no record, so it is tried again, and no older plan."""
        if outcome.spares_old:
            return
        files: dict[str, bytes | None] = {}
        if os.path.lexists(self.path / report_path(stem)):
            files[report_path(stem)] = None  # It shows the older plan, and the index links to it.
            if is_plain_file(index := self.path / INDEX) and self._ledger.is_ours(index):
                files[INDEX] = None
        self.write(files | {plan_path(stem, ending): outcome.files.get(ending) for ending in (GRAPH, PLAN)})
        if key and outcome.figures["status"] in _FINAL:
            self._outputs.claim(record := self.path / RECORDS / key, _RECORD)
            self._outputs.write({record: dump_record(stem, outcome)})

    def keeps_index(self) -> bool:
        """Whether the index is the batch's to bring up to date: it is unedited, or it is gone and reports remain."""
        if os.path.lexists(index := self.path / INDEX):
            return is_plain_file(index) and self._ledger.is_ours(index)
        return any(is_plain_file(path) and self._ledger.is_ours(path) for path in (self.path / REPORTS).glob("*.html"))

    def write_summaries(self, rows: tuple[BatchRow, ...]) -> None:
        self.write(summary_files(summary(rows)))

    def write(self, files: Mapping[str, bytes | None]) -> None:
        """Write or remove files, all or none. The names are relative to the folder."""
        changes = {self.path / name: data for name, data in files.items()}
        for path, data in changes.items():
            self._outputs.claim(path, self._written, data)
        with self._ledger.recording(changes):
            self._outputs.write(changes)

    def _finished(self, key: str, stem: str) -> tuple[str | None, JobOutcome] | None:
        """Find the name under which a finished job's files lie, and its outcome. An infeasible job has no files."""
        if (record := read_record(self.path / RECORDS / key)) is None:
            return None
        for owner in dict.fromkeys((stem, record.stem)):
            paths = {ending: self.path / plan_path(owner, ending) for ending in record.hashes}
            with contextlib.suppress(OSError):
                files = {ending: path.read_bytes() for ending, path in paths.items() if path.is_file()}
                if {ending: digest(data) for ending, data in files.items()} == record.hashes:
                    if PLAN in files and _overflows(files[PLAN]):
                        return None
                    return owner if files else None, JobOutcome(record.figures, files)
        return None

    @staticmethod
    def _is_report(path: Path) -> bool:
        with contextlib.suppress(OSError):
            if is_plain_file(path):
                with path.open("rb") as file:
                    return _PAGE_MARK in file.read(4096)
        return False


def _overflows(plan: bytes) -> bool:
    """Whether a stored plan's activations pass the memory, though its request did not allow that."""
    document = json.loads(plan)
    limited = (use for use in document["result"].get("usage", ()) if use.get("memory_bytes") is not None)
    is_over = any(use["resident_bytes"] + use["peak_activation_bytes"] > use["memory_bytes"] for use in limited)
    return is_over and not document["request"].get("ignore_activations")
