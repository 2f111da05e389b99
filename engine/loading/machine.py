"""Finds a machine's devices and links: from its vendor's tool, that tool's saved output, or a table of bandwidths."""

import re
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from streamplan.catalog.edits import with_measured_links
from streamplan.catalog.fitting import DEFAULT
from streamplan.catalog.presets import preset
from streamplan.catalog.wired import wired_hardware
from streamplan.formats.bandwidth_table import read_bandwidths
from streamplan.formats.content import read_bytes
from streamplan.formats.smi_output import read_wiring
from streamplan.formats.text import decode_text
from streamplan.models.errors import InputError, quote
from streamplan.models.hardware import Hardware

MAX_TOOL_SECONDS = 30
_QUERY = "--query-gpu=index,name,memory.total,pcie.link.gen.max,pcie.link.width.max --format=csv,noheader"
_TOOLS = {"nvidia-smi": ("topo -m", "-L", _QUERY, "nvlink --status"), "npu-smi": ("info -t topo", "info")}
"""Each tool's arguments for the topology, and then for details that may be missing."""
_SAVE = "save its topology where it works, and give that file to --matrix"


def detect_hardware(base: Hardware | None) -> Hardware:
    """Describe this machine, by the first tool that knows its topology."""
    failures = []
    for tool, (topology, *details) in _TOOLS.items():
        if not (program := shutil.which(tool)):
            continue
        command = f"{tool} {topology}"
        text, succeeded = _run(program, topology)
        if succeeded:
            extras = [_run(program, arguments) for arguments in details]
            whole = [text, *(extra for extra, is_good in extras if is_good and extra != text)]
            if wiring := read_wiring("\n".join(whole), command):
                return wired_hardware(wiring, base, command)
        said = next(filter(None, map(str.strip, text.splitlines())), "")
        failures.append(f"`{command}` gave no topology{f', but {quote(said)}' if said else ''}")
    raise InputError(f"{' and '.join(failures) or 'neither nvidia-smi nor npu-smi is on the PATH'}; {_SAVE}")


def _run(program: str, arguments: str) -> tuple[str, bool]:
    """Return what the program prints, or why it could not, and whether it succeeded."""
    try:
        done = subprocess.run(
            [program, *arguments.split()],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=MAX_TOOL_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return f"no answer in {MAX_TOOL_SECONDS} s", False
    except OSError as error:
        return str(error.strerror), False
    return done.stdout or done.stderr, done.returncode == 0


def hardware_from_matrix(path: str, base: Hardware | None, unit: str | None) -> Hardware:
    """Read saved bandwidths, or a saved topology. If the file has both, the bandwidths win."""
    data, name, text = read_bytes(path), Path(path).name, ""
    with suppress(InputError):  # The reader of tables takes more than text, and explains what it cannot take.
        text = decode_text(data, path)
    wiring = None if unit else read_wiring(text, path)
    if wiring is None or re.search("bandwidth|\u5e26\u5bbd", text, re.IGNORECASE):
        try:
            return with_measured_links(base or preset(DEFAULT), read_bandwidths(data, path, unit), name)
        except InputError:
            if wiring is None:
                raise
    return wired_hardware(wiring, base, name)
