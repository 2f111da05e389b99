"""Turns an exported program into a graph, with the edges that in-place calls and views need."""

import warnings
from collections.abc import Mapping, Sequence

from streamplan.importers.pytorch.effects import is_unknown
from streamplan.importers.pytorch.hazards import hazards
from streamplan.importers.pytorch.program import TorchProgram
from streamplan.importers.pytorch.work import is_collective, work_of
from streamplan.importers.source import WholeSource, checked_work
from streamplan.models.errors import InputError, StreamplanWarning, listing
from streamplan.models.graph import Edge, Graph
from streamplan.models.op import Op

_GUESSES = {
    "bound": "so it and what follows are priced at its upper bound",
    "unbounded": "and has no upper bound, so it is priced as 1; state one with torch._check, or give a profile",
}


class ProgramSource(WholeSource):
    def __init__(self, program: TorchProgram, name: str) -> None:
        self.program, self.name = program, name

    def build(self, dims: Mapping[str, int]) -> Graph:
        if dims:
            raise InputError("it has the shapes that it was exported with, so --dim cannot apply; export it again")
        program = self.program
        names = [f"{call.scope}/{call.name}" if call.scope else call.name for call in program.calls]
        producer = {value: at for at, call in enumerate(program.calls) for value in call.outputs}
        ops, edges, joined = [], [], set()
        for at, call in enumerate(program.calls):
            for value in (value for value in call.inputs if value in producer):
                edges.append(Edge(names[producer[value]], names[at], self._size(value), value))
                joined.add((producer[value], at))
            ops.append(
                Op(
                    names[at],
                    0,
                    type=call.target,
                    weights={
                        program.weights[value]: self._size(value) for value in call.inputs if value in program.weights
                    },
                    collective=is_collective(call),
                    timing="estimated",
                    origin=call.name,
                    work=checked_work(work_of(call, program), names[at]),
                )
            )
        edges += [Edge(names[first], names[second]) for first, second in sorted(set(hazards(program)) - joined)]
        self._report_guesses()
        return Graph(tuple(ops), tuple(edges), name=self.name, meta=self._module_notes(names), model_format="PyTorch")

    def _module_notes(self, names: Sequence[str]) -> dict[str, object]:
        """Keep what a device map needs to know beyond the ops and edges."""
        program = self.program
        made = {value for call in program.calls for value in call.outputs}
        inputs = program.tensors.keys() - program.weights.keys() - made
        readers = [name for name, call in zip(names, program.calls, strict=True) if not inputs.isdisjoint(call.inputs)]
        return {"modules": {"tensors": program.stored, "no_split": program.no_split, "input_readers": readers}}

    def _report_guesses(self) -> None:
        for guess, outcome in _GUESSES.items():
            if origins := self._first_with(guess):
                self._warn(f"the size of the result of {listing(origins, most=4)} depends on values, {outcome}")
        if targets := sorted({call.operator for call in self.program.calls if is_unknown(call)}):
            self._warn(
                f"operators that are not registered here ({listing(targets, most=4)}) are taken to write every "
                "argument; for a freer plan, import their library and use streamplan's Python API"
            )

    def _first_with(self, guess: str) -> list[str]:
        """Name the calls at which such sizes begin."""
        values = {value for value, info in self.program.tensors.items() if info.guess == guess}
        calls = self.program.calls
        return [call.name for call in calls if values.isdisjoint(call.inputs) and not values.isdisjoint(call.outputs)]

    def _warn(self, message: str) -> None:
        warnings.warn(f"{self.name}: {message}", StreamplanWarning, stacklevel=3)

    def _size(self, value: str) -> int:
        return self.program.tensors[value].size_bytes if value in self.program.tensors else 0
