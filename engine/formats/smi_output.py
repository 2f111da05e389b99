"""Reads what `nvidia-smi` and `npu-smi` print: the kind of link between each two devices, and what the devices are."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations, takewhile
from typing import NamedTuple
from unicodedata import normalize

from streamplan.models.errors import InputError, quote, warn
from streamplan.models.limits import MAX_DEVICES, within

_STYLE = re.compile(r"(?:\x1b|\^\[|\\e|\\033|\\x1b|\\u001b|\ufffd|\u241b)?\[[0-9;]{0,20}m")
"""A terminal's underlining, also where its escape character was lost or spelt out."""
_LABEL = re.compile(r"(?<![A-Z0-9])(GPU|NPU|PHY-ID) ?([0-9]{1,5})(?![0-9A-Z])")
_WORD = re.compile(r"[^\s,;|\"'`*\u200b]+")
_KIND = re.compile(r"X|NV[1-9][0-9]?|PIX|PXB|PHB|NODE|SYS|SOC|HCCS|HCCS_SW|SIO|UB|NA")
_NOT_A_KIND = re.compile(r"OK|[CGT]?NS|DR|U|XGMI|PCIE")
"""The cells of `nvidia-smi topo -p2p`, and of other vendors' tools."""
_GPU_NAME = re.compile(r"^[ \t]*GPU [0-9]+: ([^(\n]{1,80})", re.MULTILINE)
_GPU_ROW = re.compile(r"^[0-9]+, ([^,\n]{1,80}), ([0-9]{1,9}) MiB(?:, ([1-7]), ([0-9]{1,2}))?", re.MULTILINE)
_NPU_NAME = re.compile(r"^[ \t]*\| *[0-9]+ +(?:Ascend)?((?:310|910|950)[\w-]{0,20}) *\|", re.MULTILINE)
_NVLINK = re.compile(r"Link ([0-9]{1,2}): ([1-9][0-9]{0,3}(?:\.[0-9]{1,9})?) GB/s")


@dataclass(frozen=True, slots=True)
class Wiring:
    """One machine's devices, numbered from 0. What the output does not say is None, empty or 0."""

    is_nvidia: bool
    count: int
    kinds: Mapping[tuple[int, int], str]
    names: Sequence[str]
    """The distinct names of the chips, the most common first."""
    memory_bytes: int | None
    nvlinks: int
    """The active ones of a device."""
    nvlink_gb_s: float | None
    pcie: tuple[int, int] | None
    """(generation, lanes)"""


class _Row(NamedTuple):
    line: int
    label: str
    number: int
    cells: Sequence[str]


def read_wiring(text: str, where: str) -> Wiring | None:
    """Read `nvidia-smi topo -m` or `npu-smi info -t topo`, with other output of the tool, if that is there."""
    text = _STYLE.sub("", normalize("NFKC", text))
    rows, columns = _matrix(text, where)
    if not rows:
        return None
    numbers = [row.number for row in rows]
    if missing := [number for number in columns if number not in numbers]:
        raise InputError(f"{where}: it has no row for {rows[0].label}{missing[0]}; give the tool's whole output")
    if columns and len(columns) < len(rows):
        raise InputError(f"{where}: it has {len(rows)} rows for {len(columns)} devices; give the tool's whole output")
    rows.sort(key=lambda row: columns.index(row.number) if columns else row.number)
    for at, row in enumerate(rows):
        _require_kinds(row, at, len(rows), where)
    if max(numbers) >= len(rows):
        warn(f"{where}: its devices {min(numbers)} to {max(numbers)} become 0 to {len(rows) - 1}")
    gpus, links = _GPU_ROW.findall(text), _NVLINK.findall(text)
    names = [name for name, *_ in gpus] or _GPU_NAME.findall(text) or _NPU_NAME.findall(text)
    return Wiring(
        is_nvidia=rows[0].label == "GPU",
        count=len(rows),
        kinds={(a, b): rows[a].cells[b] for a, b in permutations(range(len(rows)), 2)},
        names=[name for name, _ in Counter(map(str.strip, names)).most_common()],
        memory_bytes=min((int(mib) * 2**20 for _, mib, _, _ in gpus), default=None),
        nvlinks=len({number for number, _ in links}),
        nvlink_gb_s=min((float(rate) for _, rate in links), default=None),
        pcie=min(((int(age), int(lanes)) for _, _, age, lanes in gpus if age and int(lanes)), default=None),
    )


def _matrix(text: str, where: str) -> tuple[list[_Row], list[int]]:
    """Find the devices' rows, and the devices that the header above them names. Network cards are left out."""
    rows: dict[int, _Row] = {}
    columns: list[int] = []
    for line, content in enumerate(text.upper().splitlines(), 1):
        if not (label := _LABEL.search(content)):
            continue
        cells = _WORD.findall(content, label.end())
        if not (cells and _KIND.fullmatch(cells[0])):
            if not rows and len(labels := _LABEL.findall(content)) > 1:
                columns = [int(number) for _, number in labels]
        elif not any(map(_NOT_A_KIND.fullmatch, cells[:2])):
            if (number := int(label[2])) in rows:
                raise InputError(f"{where}: line {line}: {label[0]} has a second row; keep one machine's table")
            rows[number] = _Row(line, label[1], number, cells)
            within(len(rows), MAX_DEVICES, "devices", "give one machine's table")
    if unknown := [row for row in rows.values() if columns and row.number not in columns]:
        row = unknown[0]
        raise InputError(f"{where}: line {row.line}: the header has no {row.label}{row.number}; give the whole output")
    return list(rows.values()), columns


def _require_kinds(row: _Row, at: int, count: int, where: str) -> None:
    kinds = list(takewhile(_KIND.fullmatch, row.cells[:count]))
    place = f"{where}: line {row.line}"
    if len(kinds) < count:
        found = (
            f"{quote(row.cells[len(kinds)])} is no kind of link" if row.cells[len(kinds) :] else "the row ends early"
        )
        raise InputError(f"{place}: {found}; each of the {count} devices needs one, such as NV12, HCCS or PIX")
    if [column for column, kind in enumerate(kinds) if kind == "X"] != [at]:
        raise InputError(f"{place}: X must mark {row.label}{row.number} itself, and only it; give the output unchanged")
