"""Parses Graphviz's DOT language in one pass. A parser that backtracks doubles its time with each nested subgraph."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

from streamplan.importers.attributed_graph import AttributedGraph, Item
from streamplan.models.errors import InputError
from streamplan.models.limits import check_graph_size, check_nesting

_GAP = re.compile(r"(?:[\s\x1a]+|(?://|#).*|/\*(?s:.*?)\*/)*+")
_TOKEN = re.compile(r'"(?:[^"\\]+|\\(?s:.))*+"|-[->]|(?:-(?=[0-9.]))?[\w.\x80-\U0010ffff]+|(?s:.)|\Z')
_NAME = re.compile(r'["<](?s:.)|-[0-9.]|[\w.\x80-\U0010ffff]')
_ANGLE = re.compile("[<>]")
_ESCAPE = re.compile(r'\\(?:\r?\n|["\\])')
_UNESCAPED = {'\\"': '"', "\\\\": "\\\\"}
"""Graphviz keeps both backslashes of a pair, and drops one before a line break together with the break."""
_KEYWORDS = frozenset({"strict", "graph", "digraph", "subgraph", "node", "edge"})
_UNDIRECTED = "the graph is undirected, so it does not say which op runs first; write digraph, and -> for each --"


def parse(text: str) -> AttributedGraph:
    """Reads the file's digraph as Graphviz does, with its nodes and edges in the order written."""
    return _Reader(text).read()


@dataclass
class _Scope:
    """The graph or a subgraph. One that is opened again by name keeps its nodes and its own defaults."""

    parent: "_Scope | None" = None
    nodes: dict[str, None] = field(default_factory=dict)
    subgraphs: dict[str, "_Scope"] = field(default_factory=dict)
    own: dict[str, dict[str, object]] = field(default_factory=lambda: {"node": {}, "edge": {}})
    defaults: dict[str, dict[str, object]] = field(default_factory=lambda: {"node": {}, "edge": {}})
    """Its own over those of the enclosing scopes. Items share these, so each is replaced and never changed."""


class _Tokens:
    def __init__(self, text: str) -> None:
        self.token, self._text, self._start, self._end = "", text, 0, 0
        self._advance()

    def _advance(self) -> None:
        self._start = _GAP.match(self._text, self._end).end()  # type: ignore[union-attr]
        self._end = _TOKEN.match(self._text, self._start).end()  # type: ignore[union-attr]
        if self._text.startswith("<", self._start):  # An HTML string ends where its brackets balance.
            depth = 0
            for angle in _ANGLE.finditer(self._text, self._start):
                if not (depth := depth + (1 if angle[0] == "<" else -1)):
                    self._end = angle.end()
                    break
        self.token = self._text[self._start : self._end]

    def error(self) -> InputError:
        line = self._text.count("\n", 0, self._start) + 1
        advice = "write -> for the undirected --" if self.token == "--" else "check it with dot"
        return InputError(f"this is not a whole DOT digraph at line {line}; {advice}")

    def accept(self, *words: str) -> bool:
        if found := self.token.lower() in words:
            self._advance()
        return found

    def expect(self, word: str) -> None:
        if not self.accept(word):
            raise self.error()

    def name(self) -> str:
        parts: list[str] = []
        while not parts or self.accept("+"):
            if not _NAME.match(token := self.token):
                raise self.error()
            self._advance()
            if token[0] == '"':
                parts.append(_ESCAPE.sub(lambda escape: _UNESCAPED.get(escape[0], ""), token[1:-1]))
            else:
                parts.append(token[1:-1] if token[0] == "<" else token)
        return "".join(parts)

    def attributes(self) -> dict[str, object]:
        attributes: dict[str, object] = {}
        while self.accept("["):
            while not self.accept("]"):
                name = self.name()
                attributes[name] = self.name() if self.accept("=") else "true"
                self.accept(",", ";")
        return attributes


class _Reader(_Tokens):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._drawing = AttributedGraph()
        self._is_strict = self.accept("strict")
        self._known_edges: dict[tuple[object, ...], Item] = {}
        self._edges_written = 0

    def read(self) -> AttributedGraph:
        if self.accept("graph"):
            raise InputError(_UNDIRECTED)
        self.expect("digraph")
        self._drawing.name = "" if self.token == "{" else self.name()
        self._body(_Scope(), 1)
        self.accept(";")
        if self.accept("strict", "digraph", "graph"):
            raise InputError("the file holds several graphs; save one graph in each file")
        if self.token.strip("\0"):
            raise self.error()
        return self._drawing

    def _body(self, scope: _Scope, depth: int) -> None:
        check_nesting(depth)
        self.expect("{")
        while not self.accept("}"):
            if (kind := self.token.lower()) in ("node", "edge", "graph"):
                self.accept(kind)
                if self.token != "[":
                    raise self.error()
                self._set(scope, kind, self.attributes())
            elif not self.accept(";"):
                self._statement(scope, depth)

    def _set(self, scope: _Scope, kind: str, attributes: dict[str, object]) -> None:
        if kind != "graph":
            if kind == "edge":
                attributes.pop("key", None)
            scope.own[kind] |= attributes
            scope.defaults[kind] = scope.defaults[kind] | attributes
        elif scope.parent is None:
            self._drawing.attributes |= attributes
        else:  # Graphviz itself writes the graph's attributes into subgraphs, as empty strings.
            self._drawing.on_subgraphs |= {name: None for name, value in attributes.items() if value}

    def _statement(self, scope: _Scope, depth: int) -> None:
        first = None if self.token == "{" or self.token.lower() in _KEYWORDS else self.name()
        if first is not None and self.accept("="):
            self._set(scope, "graph", {first: self.name()})
            return
        ends = [self._end_of_edge(scope, depth) if first is None else self._nodes(scope, first)]
        while self.accept("->"):
            ends.append(self._end_of_edge(scope, depth))
        attributes = self.attributes()
        if ends[1:]:
            for at, targets in enumerate(ends[1:]):
                self._join(scope, ends[at], targets, attributes)
        elif first is None:
            self._drawing.on_subgraphs |= dict.fromkeys(attributes)
        else:
            for name in ends[0]:
                self._drawing.nodes[name].own.update(attributes)

    def _end_of_edge(self, scope: _Scope, depth: int) -> Collection[str]:
        """Reads a list of nodes or a subgraph. The subgraph's nodes are those that it has when the statement ends."""
        if self.token != "{" and self.token.lower() != "subgraph":
            return self._nodes(scope, self._node_name())
        inner = _Scope(scope)
        if self.accept("subgraph") and self.token != "{":
            inner = scope.subgraphs.setdefault(self.name(), inner)
        if self.token == "{":
            inner.defaults = {k: scope.defaults[k] | own if own else scope.defaults[k] for k, own in inner.own.items()}
            self._body(inner, depth + 1)
        return inner.nodes

    def _node_name(self) -> str:
        if self.token.lower() in _KEYWORDS:
            raise self.error()
        return self.name()

    def _nodes(self, scope: _Scope, first: str) -> list[str]:
        """Reads `a:port, b`, and adds its nodes. A node takes the defaults that hold where it is first named."""
        names = [first]
        while self.token in (":", ","):
            if self.accept(","):
                names.append(self._node_name())
            else:
                self.expect(":")
                self.name()
        for name in names:
            if name not in self._drawing.nodes:
                self._drawing.nodes[name] = Item((name,), {}, scope.defaults["node"])
                check_graph_size(ops=len(self._drawing.nodes))
            holder = scope
            while holder.parent is not None and name not in holder.nodes:
                holder.nodes[name] = None
                holder = holder.parent
        return names

    def _join(
        self, scope: _Scope, sources: Collection[str], targets: Collection[str], given: dict[str, object]
    ) -> None:
        """Adds edges. A repeat in a strict graph, or one with the same `key`, only sets attributes of the first."""
        self._edges_written += len(sources) * len(targets)
        check_graph_size(edges=self._edges_written)
        key = None if self._is_strict else given.get("key")
        for pair in ((source, target) for source in sources for target in targets):
            edge = Item(pair, given, scope.defaults["edge"])
            if self._is_strict or key is not None:
                if known := self._known_edges.get((*pair, key)):
                    known.own.update(given)
                    continue
                edge = self._known_edges[*pair, key] = edge._replace(own=dict(given))
            self._drawing.edges.append(edge)
