"""Caches a value that depends only on the problem, for as long as that problem lives."""

import functools
import threading
from collections.abc import Callable
from typing import TypeVar
from weakref import WeakKeyDictionary

from streamplan.heuristics.structure.problem import Problem

Value = TypeVar("Value")


def per_problem(compute: Callable[[Problem], Value]) -> Callable[[Problem], Value]:
    """Cache a function of a problem.

    The value must not refer to the problem. A thread that finds another computing it waits for that.
    """
    known: WeakKeyDictionary[Problem, Value] = WeakKeyDictionary()
    locks: WeakKeyDictionary[Problem, threading.Lock] = WeakKeyDictionary()

    @functools.wraps(compute)
    def cached(problem: Problem) -> Value:
        if problem not in known:
            with locks.setdefault(problem, threading.Lock()):
                if problem not in known:
                    known[problem] = compute(problem)
        return known[problem]

    return cached
