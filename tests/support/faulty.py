"""The real command, with one fault planted: `python faulty.py FAULT WORD...`.

A fault that waits prints `waiting` and its process id on stdout, so that a test can act at just that point.
"""

import ctypes
import importlib.abc
import importlib.util
import os
import resource
import signal
import sys
import threading


def wait_for_ever(*_, **__):
    os.write(1, b"waiting %d\n" % os.getpid())
    while True:
        threading.Event().wait(0.05)


def after_import(name, patch):
    """Nothing heavy is imported early, so the command starts as it does for a user."""

    class Finder(importlib.abc.MetaPathFinder):
        def find_spec(self, wanted, path, target=None):
            if wanted != name:
                return None
            sys.meta_path.remove(self)
            spec = importlib.util.find_spec(name)
            execute = spec.loader.exec_module
            spec.loader.exec_module = lambda module: (execute(module), patch(module))
            return spec

    sys.meta_path.insert(0, Finder())


def in_cpsat(action):
    after_import("ortools.sat.python.cp_model", lambda module: setattr(module.CpSolver, "solve", action))


def in_function(module_name, function, action):
    after_import(module_name, lambda module: setattr(module, function, action))


def plant(fault):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    kind, _, place = fault.partition(":")
    actions = {"segv": lambda *_, **__: ctypes.string_at(0), "abort": lambda *_: os.abort(), "wait": wait_for_ever}
    action = actions.get(kind)
    if kind == "full":
        resource.setrlimit(resource.RLIMIT_FSIZE, (int(place), int(place)))
    elif kind == "import":
        after_import(place, wait_for_ever)
    elif kind == "cbc":
        in_function("streamplan.solvers.milp.backend.cbc", "program", lambda: place)
    elif place == "cpsat":
        in_cpsat(action)
    elif place:
        in_function(*place.rsplit(".", 1), action)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)
    plant(sys.argv.pop(1))
    from streamplan.cli import main

    main()
