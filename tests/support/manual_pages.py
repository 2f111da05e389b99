"""The manual's pages, taken apart."""

import re
import shlex
from pathlib import Path

import click

from streamplan.cli import main

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
_FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def text_of(page):
    return page.read_text(encoding="utf-8")


def prose(page):
    return _FENCE.sub("", text_of(page))


def blocks(page, language):
    return [code for kind, code in _FENCE.findall(text_of(page)) if kind == language]


def steps(page):
    """In the page's order: ("sh", the arguments of a `streamplan` command) and ("python", a block)."""
    for kind, code in _FENCE.findall(text_of(page)):
        if kind == "python":
            yield kind, code
        for line in code.replace("\\\n", " ").splitlines() if kind == "sh" else ():
            if line.startswith("streamplan "):
                yield kind, shlex.split(line, comments=True)[1:]


def anchors(page):
    """As GitHub makes them."""
    titles = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def commands():
    context = click.Context(main)
    return {name: main.get_command(context, name) for name in main.list_commands(context)}


def flags_of(command):
    return {flag for one in command.params for flag in (*one.opts, *one.secondary_opts) if flag.startswith("--")}
