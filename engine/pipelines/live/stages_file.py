"""Imports the user's file of stages: in each worker, and in the parent if a result is of a class that it defines."""

import importlib.util
import io
import os
import pickle
import sys
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

from streamplan.models.errors import InputError

_importing: list[Path] = []


def refuse_during_import() -> None:
    """Stop a file that runs feeds as it is imported, since each of its workers would start more."""
    if _importing:
        raise InputError('importing it starts a run; put that call under `if __name__ == "__main__":`')


class StagesFile:
    def __init__(self, path: Path) -> None:
        self.path = Path(os.path.abspath(path))
        is_taken = path.stem in (*sys.stdlib_module_names, "streamplan", "__main__") or "." in path.stem
        self.name = "stages_file" if is_taken else path.stem

    @cached_property
    def module(self) -> ModuleType:
        """The file as a module. If this process has imported it already, or runs it as its script, it is that one."""
        for known in map(sys.modules.get, (self.name, "__main__")):
            if known and os.path.realpath(getattr(known, "__file__", None) or "") == os.path.realpath(self.path):
                return known
        spec = importlib.util.spec_from_file_location(self.name, self.path)
        if spec is None or spec.loader is None:
            raise InputError("this is no Python file; give one whose name ends in .py")
        self.find_neighbours()
        sys.modules.setdefault(self.name, module := importlib.util.module_from_spec(spec))
        _importing.append(self.path)
        try:
            spec.loader.exec_module(module)
        finally:
            _importing.pop()
        return module

    def find_neighbours(self) -> None:
        """Let this process import the modules beside the file."""
        if str(self.path.parent) not in sys.path:
            sys.path.append(str(self.path.parent))

    def unpickle(self, data: bytes) -> Any:
        """Open a stage's result outside its worker."""
        return _Unpickler(self, data).load()


class _Unpickler(pickle.Unpickler):
    def __init__(self, stages: StagesFile, data: bytes) -> None:
        super().__init__(io.BytesIO(data))
        self._stages = stages

    def find_class(self, module: str, name: str) -> Any:
        if module == self._stages.name:
            return attrgetter(name)(self._stages.module)
        try:
            return super().find_class(module, name)
        except ModuleNotFoundError:
            self._stages.find_neighbours()
            return super().find_class(module, name)
