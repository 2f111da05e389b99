"""The DOT reader against the language's grammar, and against Graphviz itself."""

import random
import shutil
import subprocess
from collections import Counter

import pytest

from streamplan import InputError
from streamplan.importers.dot import parse

WHOLE = r"""/* a comment */ STRICT DiGraph "the" + " name" {
# a line of the preprocessor
  rankdir=LR; graph [bgcolor="#fff"] edge [color=red]
  node [d=1]
  a:out:s -> b -> {c, -1.5} [bytes=8; tensor=t][bold]  // to the end of the line
  subgraph cluster_x { node [d=2] "say \"hi\"" "two\
lines" }
  e [label=<<b>1 ; 2</b>>, d=.5]
  "node"->a
}"""


def value(item, name):
    return {**item.defaults, **item.own}.get(name, "")


def edges(text, name="bytes"):
    return [(*edge.names, value(edge, name)) for edge in parse(text).edges]


def test_every_form_of_statement_is_read():
    drawing = parse(WHOLE)
    assert (drawing.name, drawing.attributes) == ("the name", {"rankdir": "LR", "bgcolor": "#fff"})
    assert {name: value(node, "d") for name, node in drawing.nodes.items()} == {
        **dict.fromkeys(["a", "b", "c", "-1.5", "node"], "1"),
        **dict.fromkeys(['say "hi"', "twolines"], "2"),
        "e": ".5",
    }
    assert value(drawing.nodes["e"], "label") == "<b>1 ; 2</b>"
    assert edges(WHOLE) == [("a", "b", "8"), ("b", "c", "8"), ("b", "-1.5", "8"), ("node", "a", "")]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("digraph { a->b; edge [bytes=1]; {edge [bytes=2] b->c} c->d }", ["ab", "bc2", "cd1"]),
        ("digraph { subgraph s {edge [bytes=2]} edge [bytes=1] subgraph s {a->b} }", ["ab2"]),
        ("digraph { subgraph s {b {c}} a -> subgraph s {d} }", ["ab", "ac", "ad"]),
        ("digraph { {subgraph s {b}} a -> subgraph s {c} }", ["ac"]),
        ("digraph { a -> {b b} }", ["ab"]),
        ("digraph { a->b [bytes=1] a->b }", ["ab1", "ab"]),
        ("digraph { a->b [key=k, bytes=1] a->b [key=k, bytes=2] }", ["ab2"]),
        ("strict digraph { a->b [bytes=1] edge [bytes=3] a:n->b }", ["ab1"]),
        ("strict digraph { a->{b c} [bytes=1] a->b [bytes=2] }", ["ab2", "ac1"]),
        ('digraph { <a> -> "b" + "" [bytes=<1>] }', ["ab1"]),
    ],
)
def test_defaults_subgraphs_and_repeated_edges_mean_what_graphviz_says(text, expected):
    assert list(map("".join, edges(text))) == expected


@pytest.mark.parametrize(
    "rest",
    ["a -> }", 'a [x="1]}', "a -- b }", "a [label=<x]}", "a /* b }", "a [x=1 }", "a", "a -> node }", "a } b -> c }"],
)
def test_a_mistake_is_named_by_its_line(rest):
    with pytest.raises(InputError, match="not a whole DOT digraph at line 2"):
        parse("digraph {\n" + rest)


def test_a_second_graph_is_not_dropped():
    with pytest.raises(InputError, match="several graphs"):
        parse("digraph { a } digraph { b }")


def test_subgraphs_nest_to_the_limit_and_no_deeper():
    assert list(parse("digraph " + "{" * 200 + "a" + "}" * 200).nodes) == ["a"]
    with pytest.raises(InputError, match="levels of nesting"):
        parse("digraph " + "{" * 5000 + "a" + "}" * 5000)


def test_a_long_chain_is_one_statement():
    assert len(parse("digraph {" + "->".join(map(str, range(3000))) + "}").edges) == 2999


def test_a_product_of_subgraphs_is_counted_before_it_is_built():
    sides = ("{" + " ".join(f"{side}{at}" for at in range(4500)) + "}" for side in "ab")
    with pytest.raises(InputError, match="edges, the limit"):
        parse("digraph {" + "->".join(sides) + "}")


NAMES = [
    *["a", '"a"', "<a>", "A", "b", '"" + "b"', "c", "d_1", "1", '"1"', "-.5", "2.", "\u5f52\u4e00", '"node"'],
    *['"a:p"', '"x -> y; {"', r'"q\"r"', r'"s\\"', r'"t\n"', '"u\\\nv"', "uv", '"w\\\\\nx"', '"// /* #"', "<<i>h</i>>"],
]
VALUES = ["1", "2.5", "-3", "x", '""', '"y, z]"', '"4" + "5"', "<6>", r'"\"7\\"']
GAPS = [" "] * 8 + ["\n", "\t", " /* a -> z; */ ", ' // "}\n', "\n# 1 z\n", "\r\n"]
ATTRIBUTES = "p", "P", "q"
LISTER = r"""
BEGIN { void show(obj_t o) { printf("\037%s\037%s\037%s\036", aget(o, "p"), aget(o, "P"), aget(o, "q")); } }
BEG_G { printf("\035"); }
N { printf("%s", $.name); show($); }
E { printf("%s\037%s", $.tail.name, $.head.name); show($); }
"""


class RandomDot:
    """Writes a digraph as a list of tokens, by the grammar."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.is_strict = self.rng.random() < 0.4
        self.names = self.rng.sample(NAMES, 7)

    def text(self):
        tokens = [*["strict"] * self.is_strict, self.keyword("digraph"), *self.body(0)]
        return "".join(token + self.rng.choice(GAPS) for token in tokens)

    def keyword(self, word):
        return self.rng.choice([word, word, word.upper(), word.title()])

    def body(self, depth):
        statements = (self.statement(depth) for _ in range(self.rng.randint(0, 4) if depth else 10))
        return ["{", *(token for tokens in statements for token in tokens + [";"] * self.rng.randint(0, 1)), "}"]

    def statement(self, depth):
        if (draw := self.rng.random()) < 0.3:
            return [self.keyword(self.rng.choice(["node", "node", "edge", "edge", "graph"])), *self.attributes(1)]
        if draw < 0.35:
            return [self.rng.choice(ATTRIBUTES), "=", self.rng.choice(VALUES)]
        tokens = self.end(depth)
        for _ in range(self.rng.choice([0, 0, 1, 1, 2])):
            tokens += ["->", *self.end(depth)]
        keyed = not self.is_strict and self.rng.random() < 0.3
        return tokens + self.attributes(0) + ["[", "key", "=", self.rng.choice("kl"), "]"] * keyed

    def end(self, depth):
        if depth < 3 and self.rng.random() < 0.35:
            head = [self.keyword("subgraph"), self.rng.choice(["s", '"s"', "t"])]
            return head[: self.rng.choice([0, 1, 2, 2, 2])] + self.body(depth + 1)
        node = [self.rng.choice(self.names), *self.rng.choice([[], [], [":", "in"], [":", '"o"', ":", "sw"]])]
        return node + [",", self.rng.choice(self.names)] * (self.rng.random() < 0.15)

    def attributes(self, least):
        tokens = []
        for _ in range(self.rng.randint(least, 2)):
            tokens.append("[")
            for name in self.rng.choices(ATTRIBUTES, k=self.rng.randint(0, 2)):
                tokens += [name, "=", self.rng.choice(VALUES), *self.rng.choice([[], [","], [";"]])]
            tokens.append("]")
        return tokens


@pytest.mark.skipif(not shutil.which("gvpr"), reason="needs Graphviz")
def test_random_digraphs_have_the_nodes_edges_and_attributes_that_graphviz_finds():
    texts = [RandomDot(seed).text() for seed in range(500)]
    listed = subprocess.run(["gvpr", "-q", LISTER], input="\n".join(texts).encode(), capture_output=True, check=True)
    for text, listing in zip(texts, listed.stdout.decode().split("\x1d")[1:], strict=True):
        records = [tuple(record.split("\x1f")) for record in listing.split("\x1e")[:-1]]
        drawing = parse(text)
        nodes, links = (
            [(*item.names, *(value(item, name) for name in ATTRIBUTES)) for item in items]
            for items in (drawing.nodes.values(), drawing.edges)
        )
        assert nodes == [record for record in records if len(record) == 4], text
        assert Counter(links) == Counter(record for record in records if len(record) == 5), text
