"""Imports the packages of the `torch` extra, and shortens their errors to one line."""

from types import ModuleType

from streamplan.system import extras


def require(module: str) -> ModuleType:
    """Import the module, or say how to install it. For torch, follow this with `import torch`, which mypy can check."""
    return extras.require(module, "torch", "a PyTorch model")


def cause(error: BaseException) -> str:
    """Shorten an error to the line that names its cause. TorchScript puts that after its own traceback."""
    text = str(error).strip()
    if "TorchScript" in text and "<--- HERE" in text:
        text = text.rpartition("<--- HERE")[2]
        return next((line for line in text.splitlines() if line[:1].strip()), "")[:300]
    return f"{type(error).__name__}: {(text.splitlines() or [''])[0][:300]}"
