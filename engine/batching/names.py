"""Gives jobs distinct names, and their files names that are safe on any file system."""

import hashlib
import os
import re
import sys
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from streamplan.batching.finding import ZOO

_RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


def distinct_names(jobs: Sequence[tuple[str, str | None, str]]) -> list[str]:
    """Name each job from its source, given name and label. Files of one name get as much of their paths as differs."""
    namesakes: defaultdict[str, set[str]] = defaultdict(set)
    for source, given, _ in jobs:
        if given is None:
            namesakes[_short(source)].add(source)
    base = {source: name for short, sources in namesakes.items() for source, name in _apart(short, sources).items()}
    wanted = [(given or base[source]) + (f"[{label}]" if label else "") for source, given, label in jobs]
    wanted = [unicodedata.normalize("NFC", name) for name in wanted]  # Some file systems take both forms as one.
    taken, seen, names = set(wanted), Counter[str](), []
    for name in wanted:
        seen[name] += 1
        while seen[name] > 1 and f"{name}#{seen[name]}" in taken:
            seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name}#{seen[name]}")
    return names


def _short(source: str) -> str:
    if source.startswith(ZOO):
        return source.removeprefix(ZOO)
    return Path(Path(source).name.removesuffix(".gz")).stem or source


def _apart(short: str, sources: set[str]) -> dict[str, str]:
    if len(sources) == 1:
        return dict.fromkeys(sources, short)
    paths = {source: Path(os.path.abspath(source)) for source in sources if not source.startswith(ZOO)}
    common = os.path.commonpath([path.parent for path in paths.values()])
    return {s: paths[s].relative_to(common).as_posix() if s in paths else s for s in sources}


def file_stems(names: Sequence[str]) -> list[str]:
    """Make file names that differ even if case is ignored. A name that had to change ends in a hash of itself."""
    folded = Counter(name.casefold() for name in names)
    letters = re.UNICODE if sys.getfilesystemencoding() == "utf-8" else re.ASCII
    stems = []
    for name in names:
        stem = (
            re.sub(r"[^\w.-]+", "_", name, flags=letters)
            .lstrip(".-")
            .encode()[:120]
            .decode(errors="ignore")
            .rstrip("_")
        )
        if stem != name or folded[name.casefold()] > 1 or _RESERVED.match(name):
            stem = f"{'_' * (not stem or bool(_RESERVED.match(stem)))}{stem}"
            stem += "-" + hashlib.sha256(ascii(name).encode()).hexdigest()[:10]
        stems.append(stem)
    return stems
