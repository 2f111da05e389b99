"""Compiles a segment of a program's ops into one call."""

import itertools
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx

from streamplan.importers.pytorch.blocks import attribute_of, autocast_of, kernel_of, parts, picked_by
from streamplan.importers.pytorch.library import cause
from streamplan.models.errors import quote
from streamplan.running.backend import RunError, Signature
from streamplan.running.pytorch.arrays import as_sent, is_changed_by_transfer
from streamplan.running.pytorch.program import RunnableProgram
from streamplan.running.pytorch.script import UnscriptableError, failed_call, script
from streamplan.running.pytorch.threads import keep_one_thread, set_thread_count, threads, will_be_restored


class Piece:
    """Consecutive calls that run as one TorchScript function, or a single call that only Python can make."""

    def __init__(self, runnable: RunnableProgram, calls: Sequence[fx.Node], timed: bool, scripted: bool) -> None:
        self.calls, self.timed, self.scripted, self._op_of = calls, timed, scripted, runnable.op_of
        self._taken, self._given = runnable.border(calls)
        self.inputs, self.outputs = [node.name for node in self._taken], [node.name for node in self._given]
        # Dropping C++'s last reference to a tensor that Python knows takes the GIL. So the tensors that stay are held
        # in a C++ list, and the other inputs are returned.
        fixed = runnable.placeholders.keys() - runnable.state.originals.keys()
        tensors = [node for node in self._taken if torch.is_tensor(node.meta.get("val"))]
        staying = [runnable.placeholders[node.name] for node in tensors if node.name in fixed]
        self._pinned = torch._C.ScriptList(staying) if staying else None
        returned = [*self._given, *(node for node in tensors if node.name not in fixed)]
        self._function: Callable[..., Any] = (
            script(calls, self._taken, returned, timed) if scripted else self._in_python
        )

    def _in_python(self, *values: Any) -> list[object]:
        (call,), start_ns = self.calls, time.perf_counter_ns()
        arguments, keywords = fx.map_arg((call.args, call.kwargs), dict(zip(self._taken, values, strict=True)).get)
        with torch.no_grad():
            made = {call: kernel_of(call)(*arguments, **keywords)}
        for part in parts(call):
            source, index = picked_by(part)
            made[part] = made[source][index]
        return [*(made[node] for node in self._given), [start_ns, time.perf_counter_ns()]]

    def __call__(self, values: Sequence[object]) -> Any:
        # The switch is per thread. `torch.jit.optimized_execution` does the same at several times the cost.
        before = torch._C._get_graph_executor_optimize(False)
        try:
            return self._function(*values)
        except Exception as error:
            op = self._op_of[failed_call(self.calls, self.timed, error)]
            raise RunError(f"op {quote(op)} failed ({cause(error)})") from error
        finally:
            torch._C._set_graph_executor_optimize(before)


def _pieces(runnable: RunnableProgram, calls: Sequence[fx.Node], timed: bool) -> list[Piece]:
    """Cover the calls with as few pieces as TorchScript allows."""

    def attempt(some: Sequence[fx.Node]) -> Piece | None:
        try:
            return Piece(runnable, some, timed, scripted=True)
        except UnscriptableError:
            return None

    if whole := attempt(calls):
        return [whole]
    pieces = []
    for is_scriptable, run in itertools.groupby(calls, lambda call: bool(attempt([call]))):
        some = list(run)
        joined = attempt(some) if is_scriptable else None
        pieces += [joined] if joined else [Piece(runnable, [call], timed, scripted=False) for call in some]
    return pieces


class SegmentKernel:
    """Runs a segment's ops on one thread. If `timed`, each run leaves the ops' durations in `durations_ns`."""

    def __init__(
        self, runnable: RunnableProgram, ops: Sequence[str], signature: Signature, timed: bool = False
    ) -> None:
        calls, self._state = runnable.nodes_of(ops), runnable.state
        self._builder = threading.current_thread()
        self._ops, self._signature, self._timed = frozenset(ops), signature, timed
        by_precision = (list(some) for _, some in itertools.groupby(calls, autocast_of))
        self.pieces = [piece for some in by_precision for piece in _pieces(runnable, some, timed)]
        self.durations_ns: list[int] = []
        held = [node for node in runnable.border(calls)[0] if node.name not in signature.inputs]
        self._changed = [node.name for node in held if node.name in self._state.originals]
        self._held = {
            node.name: attribute_of(runnable.flat, node) if node.op == "get_attr" else runnable.placeholders[node.name]
            for node in held
        }
        examples = {name: runnable.nodes[name].meta.get("val") for name in signature.inputs}
        self._reformed = {name: example for name, example in examples.items() if is_changed_by_transfer(example)}
        self._seeds, self._restores = (
            not self._ops.isdisjoint(end) for end in (runnable.random[:1], runnable.random[-1:])
        )

    def __call__(self, inputs: Sequence[object]) -> Sequence[object]:
        if torch.get_num_threads() != 1:
            if will_be_restored():
                set_thread_count(1)
            elif threading.current_thread() in (self._builder, threading.main_thread()):
                with threads(1):
                    return self.run(inputs)
            else:
                keep_one_thread()
        return self.run(inputs)

    def run(self, inputs: Sequence[object]) -> Sequence[object]:
        """Run the ops with whatever thread count the caller has set."""
        values = self._held.copy()
        values.update(zip(self._signature.inputs, inputs, strict=True))
        for name, example in self._reformed.items():
            values[name] = as_sent(values[name], example)
        if self._changed:
            values.update(self._state.copies_for(self._ops))
        if self._seeds:
            self._state.seed_generator()
        self.durations_ns = []
        for piece in self.pieces:
            results = piece([values[name] for name in piece.inputs])
            values.update(zip(piece.outputs, results or (), strict=False))
            if self._timed:
                self.durations_ns += [max(0, end - start) for start, end in itertools.pairwise(results[-1])]
        if self._restores:
            self._state.restore_generator()
        return [values[name] for name in self._signature.outputs]
