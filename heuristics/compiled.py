"""Compiles the hot loops with numba, and keeps the machine code between runs."""

import functools
import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.registry import CPUDispatcher

from streamplan.heuristics.budget import Budget

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they can do without reference counts, which would cost more than their own work.
_OPTIONS = {"nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


class _Kernel(CPUDispatcher):  # type: ignore[misc]
    """What `numba.njit` returns, except that compiling is start-up, and that a full disk does not fail it."""

    def compile(self, signature: object) -> object:
        with Budget.paused():
            try:
                return super().compile(signature)
            except OSError:  # The machine code could not be cached. It is in memory, where a second call finds it.
                return super().compile(signature)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, at its first call. It releases the GIL."""
    if numba.config.DISABLE_JIT:
        return function
    compiled = _Kernel(function, targetoptions={"nopython": True, "boundscheck": None, **_OPTIONS})
    if folder := cache_folder(Path(function.__code__.co_filename).parent):
        previous, numba.config.CACHE_DIR = numba.config.CACHE_DIR, folder
        try:
            compiled.enable_caching()
        finally:
            numba.config.CACHE_DIR = previous
    return cast(Function, compiled)


def step(function: Function) -> Function:
    """A compiled function that only kernels call, and that becomes part of them."""
    return cast(Function, numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function))


@functools.cache
def cache_folder(home: Path = Path(__file__).parent / "kernels") -> str | None:
    """The first folder that can be written, or None: then each run compiles afresh.

    numba notices a change only in the file of the function that it caches, not in the files of those that it calls.
    So the folder is named after the source of the function's whole package, and of the common kernels.
    """
    here = Path(__file__).parent
    sources = sorted({Path(__file__), *(here / "kernels").glob("*.py"), *home.glob("*.py")})
    name = "kernels-" + hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]
    name += "-checked" if numba.config.BOUNDSCHECK else ""
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or os.path.expanduser("~/.cache")
    for parent in (os.environ.get("NUMBA_CACHE_DIR"), here / "__pycache__", Path(user_cache) / "streamplan"):
        if parent and Path(parent).is_absolute():
            try:
                Path(parent, name).mkdir(parents=True, exist_ok=True)
                tempfile.TemporaryFile(dir=Path(parent, name)).close()
            except OSError:
                continue
            return str(Path(parent, name))
    return None
