"""Imports optional packages, and says how to install a missing one."""

import importlib
import sys
from types import ModuleType

from streamplan.models.errors import InputError


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import the module, or raise `InputError`. `purpose` begins its message, as in "running an ONNX model"."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        absent = isinstance(error, ModuleNotFoundError) and error.name == module
        state = "is not installed" if absent else f"does not load ({error})"
        raise InputError(f"{purpose} needs {module}, which {state}; {install_advice(extra)}") from None


def install_advice(extra: str) -> str:
    """Name this interpreter, where streamplan is installed already, so that pip fetches only the extra's packages."""
    return f'install the "{extra}" extra with: "{sys.executable}" -m pip install "streamplan[{extra}]"'
