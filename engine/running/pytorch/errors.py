"""PyTorch's errors, which run to many lines, as one."""

from streamplan.models.errors import quote
from streamplan.running.backend import RunError


def cause(error: BaseException) -> str:
    """TorchScript puts its own traceback first, and the error after it."""
    text = str(error).strip()
    if "TorchScript" in text and "<--- HERE" in text:
        text = text.rpartition("<--- HERE")[2]
        return next((line for line in text.splitlines() if line[:1].strip()), "")[:300]
    return f"{type(error).__name__}: {(text.splitlines() or [''])[0][:300]}"


def failure(op: str, error: BaseException) -> RunError:
    return RunError(f"op {quote(op)} failed ({cause(error)})")
