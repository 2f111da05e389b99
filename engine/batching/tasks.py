"""Builds a job's key, which says whether it was solved before, and its task, which carries it to a process."""

import hashlib
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path

from streamplan.batching.finding import ZOO
from streamplan.batching.jobs import BatchJob
from streamplan.batching.layout import plan_path
from streamplan.batching.messages import PLAN, BatchTask, version
from streamplan.formats.hardware_json import hardware_to_json
from streamplan.formats.json_text import dump_json
from streamplan.formats.plan_json import read_with_to_json
from streamplan.loading.recall import record_reading
from streamplan.models.errors import InputError
from streamplan.models.limits import MAX_SECONDS

ALLOWANCE_S = 60
_WORK_UNIT_S = 0.02
"""Twenty times what a unit of work usually takes."""


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def stored_key(job: BatchJob, digests: dict[Path, str]) -> str:
    """Compute the job's key from its files as they are now. `digests` caches their hashes."""
    paths = _paths(job)
    for path in set(paths.values()) - digests.keys():
        digests[path] = digest(_read(path))
    return _key(job, {name: digests[path] for name, path in paths.items()})


def task_of(job: BatchJob, timeout_s: float | None, threads: int, folder: Path) -> tuple[str, BatchTask]:
    """Build the job's task, and the key of the very bytes that it carries: a file may change while the batch runs."""
    files = {name: _read(path) for name, path in _paths(job).items()}
    setting, request = job.setting, job.setting.request
    if timeout_s is None:
        solving_s = 1.1 * (request.time_limit_s or 0) + _WORK_UNIT_S * (request.work_limit or 0)
        timeout_s = round(solving_s + ALLOWANCE_S + sum(map(len, files.values())) / 1e6)
    graph = job.source if job.source.startswith(ZOO) else f"graph/{Path(job.source).name}"
    profile = None if setting.profile is None else f"profile/{Path(setting.profile).name}"
    timeout_s = min(timeout_s, 2 * MAX_SECONDS)
    task = BatchTask(
        graph, profile, files, setting.hardware, setting.dims, setting.options, timeout_s, threads, setting.reading
    )
    reading: dict[str, object] = {"dims": setting.dims, "profile": setting.profile and [setting.profile]}
    if record := record_reading(job.source, reading | dict(setting.reading)):
        task = replace(task, read_with=read_with_to_json(record, str(folder / plan_path(job.stem, PLAN))))
    return _key(job, {name: digest(data) for name, data in files.items()}), task


def _key(job: BatchJob, digests: Mapping[str, str]) -> str:
    setting = job.setting
    request = asdict(setting.request) | dict(setting.reading)
    if setting.request.work_limit is not None:
        del request["workers"]
    if setting.request.target is None:
        del request["target"]  # Keys that were stored without the field still match.
    if setting.request.within is None:
        del request["within"]
    if not setting.request.ignore_activations:
        del request["ignore_activations"]
    if not setting.request.fuse:
        del request["fuse"], request["fuse_launch_us"], request["fuse_gb_s"]
    if (given := setting.hardware) and given.device_count is None and (given.devices or given.links):
        request["spare_devices"] = True  # Answers that were stored without it left those devices out.
    hardware = setting.hardware and digest(dump_json(hardware_to_json(setting.hardware)))
    model = job.source if job.source.startswith(ZOO) else None
    asked = setting.options.get("capacity")  # A method that overrules it warns.
    return digest(ascii((version(), model, digests, hardware, setting.dims, request, asked)).encode())


def _paths(job: BatchJob) -> dict[str, Path]:
    paths = {} if job.source.startswith(ZOO) else {f"graph/{Path(job.source).name}": Path(job.source)}
    if job.setting.profile is not None:
        profile = Path(job.setting.profile)
        files = sorted(filter(Path.is_file, profile.rglob("*"))) if profile.is_dir() else [profile]
        paths |= {Path("profile", profile.name, file.relative_to(profile)).as_posix(): file for file in files}
    return paths


def _read(path: Path) -> bytes:
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path}: a batch reads its inputs twice, so this must be a plain file; save it as one")
        return path.read_bytes()
    except OSError as error:
        cause = str(error.strerror).lower()
        raise InputError(f"{path}: cannot read it ({cause}); check the path and its permissions") from None
