"""A plan file remembers how its model was read, so that later commands need no --dim and --profile again."""

import os
import shlex
import warnings
from pathlib import Path
from typing import Any

from streamplan.cli.console import note
from streamplan.cli.options import Reading
from streamplan.formats.files import read_bytes
from streamplan.formats.json_text import parse_json
from streamplan.models.errors import InputError, StreamplanWarning

_KEY = "read_with"


def remembered(source: str, plan_path: str, reading: Reading) -> dict[str, Any]:
    """What to add to the plan's document, if anything."""
    if not _says_how(reading) or not all(map(_lasts, reading.profile)):
        return {}
    record = {
        "graph": Path(source).name,
        "dims": reading.dims,
        "profile": [_relative(profile, Path(plan_path).resolve().parent) for profile in reading.profile],
        "force": reading.force,
        "estimate_modes": reading.estimate_modes,
        "duration_from": reading.duration_from,
    }
    return {_KEY: {key: value for key, value in record.items() if value}}


def recalled(source: str, plan_path: str, reading: Reading, *, dims_only: bool = False) -> Reading:
    """The plan's record stands if it is for a file of this name, and the user gave none of its options.

    The plan must have been loaded already, which checks the record's shape.
    """
    if _says_how(reading) or (record := _record(plan_path)).get("graph") != Path(source).name:
        return reading
    reading = reading._replace(dims={name: int(size) for name, size in record.get("dims", {}).items()})
    if not dims_only:
        folder = Path(plan_path).resolve().parent
        profiles = tuple(_relative(folder / one, Path.cwd()) for one in record.get("profile", ()))
        if lost := next((one for one in profiles if not _lasts(one)), None):
            message = f"{plan_path} was solved with the profile {lost}, which is not there now; give it as --profile"
            warnings.warn(message, StreamplanWarning, stacklevel=2)
            profiles = ()
        reading = reading._replace(
            profile=profiles,
            force=reading.force or record.get("force", False),
            estimate_modes=record.get("estimate_modes", False),
            duration_from=record.get("duration_from"),
        )
    if _says_how(reading):
        note(f"Reading it as the plan was solved: {_flags(reading)}")
    return reading


def _says_how(reading: Reading) -> bool:
    return bool(reading.dims or reading.profile or reading.estimate_modes or reading.duration_from)


def _lasts(path: str) -> bool:
    """A pipe, such as a shell's `<(...)`, cannot be read again."""
    return os.path.isfile(path) or os.path.isdir(path)  # noqa: PTH112, PTH113


def _relative(path: str | Path, folder: Path) -> str:
    try:
        return Path(os.path.relpath(os.path.realpath(path), folder)).as_posix()
    except ValueError:  # another drive, or no path at all
        return os.fspath(path)


def _record(plan_path: str) -> dict[str, Any]:
    data = read_bytes(plan_path) if os.path.isfile(plan_path) else b""  # noqa: PTH113
    if f'"{_KEY}"'.encode() not in data.replace(b"\0", b""):
        return {}
    try:
        document = parse_json(data, plan_path)
    except InputError:  # a GE dump stands for the plan
        return {}
    return document.get(_KEY, {}) if isinstance(document, dict) and "streams" in document else {}


def _flags(reading: Reading) -> str:
    words = [word for name, size in reading.dims.items() for word in ("--dim", f"{name}={size}")]
    words += [word for profile in reading.profile for word in ("--profile", profile)]
    words += ["--duration-from", reading.duration_from] if reading.duration_from else []
    return shlex.join([*words, *["--force"] * reading.force, *["--estimate-modes"] * reading.estimate_modes])
