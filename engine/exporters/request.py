"""What every exporter is given, and what it returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from streamplan.models.checker import Verdict
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.plan import Plan


@dataclass(frozen=True, slots=True)
class ExportRequest:
    graph: Graph
    hardware: Hardware
    plan: Plan
    """Valid, and one that the target can obey."""
    verdict: Verdict
    output: Path
    """Where the result will go. Its suffix may choose between forms."""
    source: Path | None = None
    """The file that the graph was read from, if there is one."""
    force: bool = False
    max_changes: int | None = None
    """For a recipe. None is its default."""


@dataclass(frozen=True, slots=True)
class Simplified:
    """One file that describes a simpler plan than the request's, with that plan and its verdict."""

    data: bytes
    plan: Plan
    verdict: Verdict


Exported = bytes | Simplified | Mapping[str, bytes]
"""One file, or a folder's files by name."""
