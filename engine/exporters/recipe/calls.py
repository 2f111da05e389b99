"""The Python for each edit: torchair's scopes, or the streams and events of `torch.npu` or `torch.cuda`."""

import keyword
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from streamplan.exporters.recipe.changes import Change, Edit
from streamplan.exporters.recipe.names import describe, describe_family
from streamplan.exporters.recipe.outline import Part

_INDENT = "    "


@dataclass(frozen=True, slots=True)
class Calls:
    runtime: Literal["torchair", "npu", "cuda"]

    def setup(self, streams: int) -> list[str]:
        if self.runtime == "torchair":
            return [
                "config = torchair.CompilerConfig()",
                'config.experimental_config.topology_sorting_strategy = "StableRDFS"  # keeps the order of the source',
                "model = torch.compile(model, backend=torchair.get_npu_backend(compiler_config=config), dynamic=False)",
            ]
        device = f"torch.{self.runtime}"
        return [
            f"side_streams = [{device}.Stream() for _ in range({streams - 1})]  # once, for all layers",
            "",
            f"streams = [{device}.current_stream(), *side_streams]  # at the start of the model's forward",
            "for stream in side_streams:",
            f"{_INDENT}stream.wait_stream(streams[0])",
            "",
            "for stream in side_streams:  # at its end",
            f"{_INDENT}streams[0].wait_stream(stream)",
        ]

    def data_wait(self) -> list[str]:
        """Nothing for torchair, where GE adds them."""
        if self.runtime == "torchair":
            return []
        return [
            f"done = torch.{self.runtime}.current_stream().record_event()  # on the writer's stream, right after it",
            f"torch.{self.runtime}.current_stream().wait_event(done)  # on the reader's stream, right before it",
            f"x.record_stream(torch.{self.runtime}.current_stream())  # there too, for each tensor x that crosses",
        ]

    def code(self, change: Change) -> list[str]:
        """A limit on just the parts that move shares their `with` block."""
        lines: list[str] = []
        edits = list(change.edits)
        while edits:
            edit = edits.pop(0)
            inner = edits.pop(0) if edits and edits[0].kind == "limit" and _ops(edits[0]) == _ops(edit) else None
            lines += self._lines(edit, inner, change.home)
        return lines

    def _lines(self, edit: Edit, inner: Edit | None, home: Part) -> Iterator[str]:
        if edit.kind == "hoist":
            yield from (_call(part, home) for part in edit.parts)
        elif edit.kind == "wait":
            yield from self._wait(*(_comment(describe(part, home)) for part in edit.parts))
        else:
            body = [_call(part, home) for part in edit.parts]
            if edit.kind == "deal":
                body = [f"...  # {_comment(describe_family(edit.parts, home))}"]
            if edit.kind == "deal" and self.runtime == "torchair":
                yield "side = " + _switch(f'f"stream_{{n % {edit.stream}}}"')
            scopes = [self._scope(one) for one in (edit, inner) if one]
            yield from (f"{_INDENT * depth}with {scope}:" for depth, scope in enumerate(scopes))
            yield from (_INDENT * len(scopes) + line for line in body)

    def _scope(self, edit: Edit) -> str:
        if edit.kind == "limit":
            home = "torchair.scope" if self.runtime == "torchair" else "torch.npu.npugraph_ex.scope"
            return f"{home}.limit_core_num({edit.cores[0]}, {edit.cores[1]})"
        number = f"n % {edit.stream}" if edit.kind == "deal" else str(edit.stream)
        if self.runtime != "torchair":
            return f"torch.{self.runtime}.stream(streams[{number}])"
        return (
            f"side if {number} else contextlib.nullcontext()" if edit.kind == "deal" else _switch(f'"stream_{number}"')
        )

    def _wait(self, waiter: str, awaited: str) -> Sequence[str]:
        if self.runtime == "torchair":
            return [
                f"# x is an input of {waiter}, and y is the result of {awaited}",
                "x = torchair.scope.npu_wait_tensor(x, y)  # in the stream scope of the one that waits",
            ]
        return [
            f"done = torch.{self.runtime}.current_stream().record_event()  # right after {awaited}",
            f"torch.{self.runtime}.current_stream().wait_event(done)  # right before {waiter}",
        ]


def _switch(tag: str) -> str:
    """With inner parallelism, which is the default, GE may make several streams of one tag."""
    return f"torchair.scope.npu_stream_switch({tag}, enable_inner_parallel=False)"


def _ops(edit: Edit) -> set[int]:
    return {op for part in edit.parts for op in part.ops}


def _call(part: Part, home: Part) -> str:
    """A user's name is code only if it is a plain attribute. Anything else stays in the comment."""
    kind, text, _, _ = part.path[-1]
    name = text.removesuffix(".")
    is_attribute = kind == "module" and name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
    is_callable = is_attribute and not part.is_block and not any(child.numbered for child in part.children.values())
    return f"{f'out = self.{name}(...)' if is_callable else '...'}  # {_comment(describe(part, home))}"


def _comment(words: str) -> str:
    return words.replace("`", "")
