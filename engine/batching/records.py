"""Reads and writes the record of a finished job: a line with the hash of the rest, then JSON."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from streamplan.batching.messages import JobOutcome
from streamplan.batching.tasks import digest


class JobRecord(NamedTuple):
    stem: str
    hashes: Mapping[str, str]
    """The hashes of the job's files, by their endings."""
    figures: Mapping[str, Any]


def dump_record(stem: str, outcome: JobOutcome) -> bytes:
    hashes = {ending: digest(data) for ending, data in outcome.files.items()}
    text = json.dumps({"stem": stem, "files": hashes, "figures": outcome.figures}).encode()
    return digest(text).encode() + b"\n" + text


def read_record(path: Path) -> JobRecord | None:
    """Read a record. None if there is none, or if it is not as it was written."""
    try:
        seal, _, text = (path.read_bytes() if path.is_file() else b"").partition(b"\n")
        if seal.decode() != digest(text):
            return None
        record = json.loads(text)
    except (OSError, ValueError):
        return None
    return JobRecord(record["stem"], record["files"], record["figures"])
