"""Opens the blocks of a program that was read from JSON, with the names that `blocks` gives in a live graph."""

from collections.abc import Sequence
from dataclasses import replace

from streamplan.importers.pytorch.blocks import BLOCK_MARKS, BLOCKS, UniqueNames
from streamplan.importers.pytorch.program import TorchProgram


def inlined(program: TorchProgram) -> TorchProgram:
    flat, names = replace(program, calls=[], tensors=dict(program.tensors)), UniqueNames()
    _inline(program, [names.take(name) for name in program.inputs], flat, names)
    return flat


def _inline(body: TorchProgram, operands: Sequence[str], flat: TorchProgram, names: UniqueNames) -> list[str]:
    """Add the body's calls to `flat`, and return the names that its results have there."""
    renamed = dict(zip(body.inputs, operands, strict=True))
    for call in body.calls:
        arguments = {name: [renamed.get(one, one) for one in values] for name, values in call.arguments.items()}
        given = [value for values in arguments.values() for value in values]
        is_block = call.target.startswith("higher_order.") and call.kind in BLOCKS
        if is_block and len(call.bodies) == 1 and len(given) == len(call.bodies[0].inputs):
            renamed.update(zip(call.outputs, _inline(call.bodies[0], given, flat, names), strict=False))
        elif call.target.rpartition(".")[2] not in BLOCK_MARKS:
            own = {name: names.take(name) for name in dict.fromkeys([call.name, *call.outputs])}
            renamed.update((value, own[value]) for value in call.outputs)
            flat.tensors.update((own[value], body.tensors[value]) for value in call.outputs if value in body.tensors)
            outputs = [own[value] for value in call.outputs]
            flat.calls.append(replace(call, name=own[call.name], arguments=arguments, outputs=outputs))
    return [renamed.get(value, value) for value in body.results]
