"""Follows a recipe's page to the letter, as its reader would. It shares no code with the export."""

import re
from itertools import product
from typing import NamedTuple

from streamplan.models.plan import Event, Plan, Stream

_PART = re.compile(
    r"`(?P<function>[^`]*)` call(?: (?P<rank>\d+) of \d+)? in (?:the top `forward`|module `(?P<owner>[^`]*)`)"
    r"|(?P<kind>module|scope|op) `(?P<name>[^`]*)`"
)


class Step(NamedTuple):
    plan: Plan
    saves_ns: int
    time_ns: int
    listed_waits: list


def follow(graph, page):
    """The plan of the model as it is, and the plan after each change, with the figures that the page gives them."""
    reader = _Reader(graph, page)
    rows = re.findall(r"^\| \d* ?\|.*\| (?:([\d.]+) us )?\| ([\d.]+) us \|$", page, re.MULTILINE)
    sections = re.findall(r"^## Change \d+: saves ([\d.]+) us, simulated$(.*?)(?=^## )", page, re.MULTILINE | re.DOTALL)
    assert [saves for saves, _ in sections] == [saves for saves, _ in rows[1:]]
    start = rows[0][1] if rows else re.search(r"takes ([\d.]+) us as it is", page)[1]
    steps = [Step(reader.plan(), 0, _ns(start), [])]
    for (saves, time), (_, section) in zip(rows[1:], sections, strict=True):
        instructions, _, rest = section.partition("```python")
        where = re.search(r"^In \w+ `[^`]*`, for (.*?)(?:, except (.*))?:$", instructions, re.MULTILINE)
        for index in [one for one in _indices(where[1]) if one not in _indices(where[2])] if where else [{}]:
            for line in re.findall(r"^- (.*)$", instructions, re.MULTILINE):
                reader.obey(line, index)
        waits = [reader.parts(line, {}) for line in re.findall(r"^- (.* waits for .*)$", rest, re.MULTILINE)]
        steps.append(Step(reader.plan(), _ns(saves), _ns(time), [Event(record, wait) for [wait], [record] in waits]))
    return steps


def _ns(microseconds):
    return round(float(microseconds) * 1000)


def _numbers(text):
    return [n for run in text.split(", ") for n in range(int(run.split("-")[0]), int(run.split("-")[-1]) + 1)]


def _indices(text):
    found = []
    for term in text.split("; ") if text else ():
        axes = dict(axis.split(" = ") for axis in term.split(" with "))
        found += [dict(zip(axes, values, strict=True)) for values in product(*map(_numbers, axes.values()))]
    return found


def _name(text, index):
    text = re.sub(r"\{(\w+)\}", lambda match: str(index[match[1]]), "" if text == " " else text)
    return text.encode("latin-1", "backslashreplace").decode("unicode_escape")


class _Reader:
    def __init__(self, graph, page):
        self.ops = {graph.ops[at].name: graph.ops[at] for at in graph.order}
        self.order, self.limits = list(self.ops), {}
        labels = {_name(label, {}): int(number) for label, number in re.findall(r"`([^`]*)` is stream (\d+)", page)}
        self.stream = {name: labels.get(op.stream, 0) for name, op in self.ops.items()}
        self.needs = {name: set() for name in self.ops}
        for edge in graph.dependencies:
            self.needs[graph.ops[edge.target].name].add(graph.ops[edge.source].name)

    def parts(self, line, index):
        found = [self._ops_of(match, index) for match in _PART.finditer(line)]
        assert found and all(found), line
        return found

    def _ops_of(self, match, index):
        if match["function"]:
            owner, function = _name(match["owner"] or "", index), _name(match["function"], index)
            own = [name for name in self.ops if name.rpartition("/")[0] == owner]
            return [
                [name for name in own if self.ops[name].type.split(".")[1] == function][int(match["rank"] or 1) - 1]
            ]
        name = _name(match["name"], index)
        if match["kind"] == "op":
            return [name]
        return [op for op in self.ops if op.startswith(name if match["kind"] == "scope" else (f"{name}.", f"{name}/"))]

    def obey(self, line, index):
        words = re.sub(r"`[^`]*`", "", line)
        if deal := re.fullmatch(r"Deal .* for n = (.*) over \d+ streams: n runs on stream n % (\d+)\.", words):
            for n in _numbers(deal[1]):
                self.stream.update(dict.fromkeys(self.parts(line, index | {"n": n})[0], n % int(deal[2])))
            return
        parts = self.parts(line, index)
        ops = [op for part in parts for op in part]
        if move := re.fullmatch(r"Run .* on stream (\d+)\.", words):
            self.stream.update(dict.fromkeys(ops, int(move[1])))
        elif limit := re.fullmatch(r"Limit .* to (\d+) cube and (\d+) vector cores\.", words):
            for op in ops:
                self._limit(self.ops[op], {"aic": int(limit[1]), "aiv": int(limit[2])})
        elif words.startswith("Make "):
            [waiter], [awaited] = parts
            assert self.order.index(awaited) < self.order.index(waiter)
            self.needs[waiter].add(awaited)
        else:
            assert re.fullmatch(r"Write .* just before .*", words)
            rest = [op for op in self.order if op not in parts[0]]
            at = min(map(rest.index, parts[1]))
            self.order = [*rest[:at], *(op for op in self.order if op in parts[0]), *rest[at:]]

    def _limit(self, op, most):
        def cores(demand):
            return {pool: demand.get(pool, 0) for pool in most}

        gets = {pool: min(units, most[pool]) for pool, units in cores(op.demand).items()}
        if not op.duration_ns or gets == cores(op.demand) or op.limit_rule == "ignore":
            return
        if op.limit_rule == "cap":
            self.limits[op.name] = {pool: units for pool, units in most.items() if units}
        else:
            self.limits[op.name] = next(mode.demand for mode in op.modes if cores(mode.demand) == gets)

    def plan(self):
        """The first reader on a stream waits, for the last of its writers on each other stream."""
        events, read, place = [], set(), {op: at for at, op in enumerate(self.order)}
        for op in self.order:
            own = self.stream[op]
            assert all(place[other] < place[op] for other in self.needs[op])
            new = [other for other in self.needs[op] if self.stream[other] != own and (other, own) not in read]
            read.update((other, own) for other in new)
            latest = {self.stream[other]: other for other in sorted(new, key=place.get)}
            events += [Event(other, op) for other in latest.values()]
        numbers = sorted(set(self.stream.values()))
        streams = [Stream([op for op in self.order if self.stream[op] == number]) for number in numbers]
        return Plan(streams, events, core_limits=dict(self.limits))
