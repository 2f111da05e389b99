"""The messages between a batch and the processes that solve its jobs. None needs a shared file system."""

import functools
import importlib.metadata
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from streamplan.models.hardware import Hardware

FAILED, PENDING = "failed", "pending"
PLAN, GRAPH = ".plan.json", ".graph.json"

STARTING, STARTED = "starting", "started"
"""A process repeats the first while it loads or compiles the planners. The job's clock starts at the second."""


@functools.cache
def version() -> str:
    return importlib.metadata.version("streamplan")


@dataclass(frozen=True, slots=True)
class BatchTask:
    """One job, with the content of its files."""

    graph: str
    """`zoo:NAME`, or a key of `files`."""
    profile: str | None
    files: Mapping[str, bytes]
    """The inputs, by `graph/NAME` or `profile/NAME`."""
    hardware: Hardware | None
    dims: Mapping[str, int]
    options: Mapping[str, Any]
    timeout_s: float
    threads: int
    """The solver threads, if the options name no `workers`."""
    reading: Mapping[str, Any] = field(default_factory=dict)
    crash: tuple[bytes, str] | None = None
    """The last checkpoint of a process that crashed on this job, and the cause."""
    read_with: Mapping[str, Any] | None = None
    """The `read_with` field for the plan's file, as only the batch knows the real paths."""


@dataclass(frozen=True, slots=True)
class JobOutcome:
    """What solving a job gave."""

    figures: Mapping[str, Any]
    """The fields of a `BatchRow` that only solving can tell."""
    files: Mapping[str, bytes] = field(default_factory=dict)
    """The plan and any derived graph, by the ending that follows the job's name."""
    spares_old: bool = False
    """Whether the job's older files stay, because the machine was at fault, as with a full disk."""


def failure(reason: str, spares_old: bool = False) -> JobOutcome:
    return JobOutcome({"status": FAILED, "reason": " ".join(reason.split())}, spares_old=spares_old)
