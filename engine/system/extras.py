"""Optional packages, and the command that installs a missing one."""

import importlib
import importlib.util
import os
import re
import shlex
import shutil
import sys
from typing import Any

from streamplan.models.errors import InputError


def require(module: str, extra: str, purpose: str) -> Any:
    """The module. `purpose` is the subject of the error, such as "running an ONNX model"."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        absent = isinstance(error, ModuleNotFoundError) and error.name == module
        state = "is not installed" if absent else f"does not load ({error})"
        raise InputError(f"{purpose} needs {module}, which {state}; {install_advice(extra)}") from None


def install_advice(extra: str) -> str:
    return f'install the "{extra}" extra with: {install_command(extra)}'


def install_command(extra: str) -> str:
    """It names this interpreter and the extra's own packages, so it works in any folder and needs no checkout."""
    python = _quoted(sys.executable)
    if importlib.util.find_spec("pip"):
        installer = f"{python} -m pip install"
    elif _made_by_uv() or shutil.which("uv"):
        installer = f"uv pip install --python {python}"
    else:
        installer = f"{python} -m ensurepip && {python} -m pip install"
    return " ".join([installer, *map(_quoted, _requirements(extra) or [f".[{extra}]"])])


def _requirements(extra: str) -> list[str]:
    from importlib import metadata

    try:
        declared = metadata.requires("streamplan") or []
    except metadata.PackageNotFoundError:
        return []
    marked = re.compile(rf"(.+?)\s*;\s*extra == [\"']{re.escape(extra)}[\"']")
    return [match[1] for line in declared if (match := marked.fullmatch(line))]


def _made_by_uv() -> bool:
    from importlib import metadata

    return any((one.read_text("INSTALLER") or "").strip() == "uv" for one in metadata.distributions(name="streamplan"))


def _quoted(word: str) -> str:
    if os.name != "nt":
        return shlex.quote(word)
    return word if re.fullmatch(r"[\w.:\\-]+", word) else f'"{word}"'
