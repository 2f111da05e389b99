"""What passes between a batch and the processes that solve its jobs. Nothing here needs a shared file system."""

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
class Task:
    """One job, with the content of its files."""

    graph: str
    """`zoo:NAME`, or a key of `files`."""
    profile: str | None
    files: Mapping[str, bytes]
    """By `graph/NAME` or `profile/NAME`."""
    hardware: Hardware | None
    dims: Mapping[str, int]
    options: Mapping[str, Any]
    timeout_s: float
    threads: int
    """For a job whose options name no `workers`."""
    reading: Mapping[str, Any] = field(default_factory=dict)
    left: tuple[bytes, str] | None = None
    """The last checkpoint of a process that crashed on this job, and the cause."""
    read_with: Mapping[str, Any] | None = None
    """That field of the plan's file. Only the batch knows the real paths."""


@dataclass(frozen=True, slots=True)
class Outcome:
    figures: Mapping[str, Any]
    """The fields of a `BatchRow` that only solving can tell."""
    files: Mapping[str, bytes] = field(default_factory=dict)
    """By the ending that follows the job's name."""
    spares_old: bool = False
    """The machine failed it, as a full disk does, so its older files stay."""


def failure(reason: str, spares_old: bool = False) -> Outcome:
    return Outcome({"status": FAILED, "reason": " ".join(reason.split())}, spares_old=spares_old)
