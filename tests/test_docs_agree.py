"""The manual agrees with the product, and leads nowhere that does not exist."""

import dataclasses
import inspect
import json
import re
import runpy
import typing

import jsonschema
import pytest
from manual_pages import DOCS, PAGES, ROOT, anchors, blocks, commands, flags_of, name_of, prose, text_of

import streamplan
from streamplan.cli import main
from streamplan.formats.pipeline_json import kind_of
from streamplan.pipelines.registry import KINDS

FORMATS = runpy.run_path(str(ROOT / "scripts" / "write_schemas.py"))["FORMATS"]
REFERENCE = runpy.run_path(str(ROOT / "scripts" / "write_reference.py"))["PAGES"]
FLAG = re.compile(r"(?<![\w-])--[a-z][a-z-]*")
each_page = pytest.mark.parametrize("page", PAGES, ids=name_of)


def links(page):
    return re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))


def schema(name):
    return json.loads(text_of(DOCS / "schemas" / f"{name}.schema.json"))


@each_page
def test_links_lead_to_a_file_and_a_heading_in_it(page):
    targets = [(page.parent / path if path else page, anchor) for path, anchor in links(page)]
    assert [path.name for path, _ in targets if not path.exists()] == []
    assert [f"{path.name}#{anchor}" for path, anchor in targets if anchor and anchor not in anchors(path)] == []


@each_page
def test_the_source_files_that_a_page_names_exist(page):
    paths = re.findall(r"(?<![\w/])(?:engine|heuristics|solvers|scripts|tests)/[\w/.-]*\w", prose(page))
    paths += re.findall(r"\bscripts/[\w.-]+", "\n".join(blocks(page, "sh")))
    assert [path for path in paths if not (ROOT / path).exists()] == []


@each_page
def test_no_example_escapes_the_tests_in_a_block_with_no_language(page):
    assert [block for block in blocks(page, "") if "streamplan" in block] == []


def test_the_index_lists_every_page():
    index = DOCS / "README.md"
    assert set(PAGES[1:]) - {index, *(DOCS / path for path, _ in links(index))} == set()


def test_the_pages_outside_the_reference_and_the_internals_are_short():
    pages = [page for page in PAGES if not {"reference", "internals"} & set(page.relative_to(ROOT).parts)]
    assert sum(len(text_of(page).split()) for page in [*pages, ROOT / "CHANGELOG.md"]) <= 15_000


def test_the_contributors_page_lists_every_script():
    scripts = [path.name for path in (ROOT / "scripts").iterdir() if path.is_file()]
    assert [name for name in scripts if f"`{name}`" not in text_of(DOCS / "contributing.md")] == []


@pytest.mark.parametrize("name", REFERENCE)
def test_a_generated_page_is_what_the_code_gives(name):
    assert text_of(DOCS / "reference" / name) == REFERENCE[name](), "run scripts/write_reference.py"


def test_the_generated_pages_have_every_command_flag_and_public_name():
    listed, api = (text_of(DOCS / "reference" / name) for name in ("commands.md", "api.md"))
    assert set(commands()) <= anchors(DOCS / "reference/commands.md")
    assert set().union(*map(flags_of, commands().values())) - set(FLAG.findall(listed)) == set()
    assert [name for name in streamplan.__all__ if not re.search(rf"`{name}[`(]", api)] == []


@each_page
def test_every_flag_that_a_page_names_exists(page):
    known = {"--help"}.union(*map(flags_of, [main, *commands().values()]))
    known |= {flag for script in (ROOT / "scripts").glob("*.py") for flag in FLAG.findall(text_of(script))}
    assert set(FLAG.findall(prose(page))) - known == set()


def test_the_python_page_has_every_option_of_a_request():
    (options,) = typing.get_args(inspect.signature(streamplan.solve).parameters["options"].annotation)
    names = {*options.__annotations__, *(field.name for field in dataclasses.fields(streamplan.Request))}
    assert [name for name in names if f"`{name}`" not in text_of(DOCS / "reference/python.md")] == []


def test_the_published_schemas_are_those_that_validate_our_files():
    assert {path.name for path in (DOCS / "schemas").iterdir()} == {f"{name}.schema.json" for name in FORMATS}
    assert {f"pipeline-{kind}" for kind in KINDS} <= FORMATS.keys()
    for name, file_format in FORMATS.items():
        assert schema(name) == file_format.schema(), "run scripts/write_schemas.py"


EXAMPLES = {path.name: text_of(path) for path in sorted((DOCS / "examples").glob("*.json"))} | {
    f"{name_of(page)}:{at}": block
    for page in PAGES
    for at, block in enumerate(blocks(page, "json"))
    if '"format"' in block
}


@pytest.mark.parametrize("example", EXAMPLES)
def test_an_example_file_matches_its_schema_and_no_other(example):
    document = json.loads(EXAMPLES[example])
    own = f"pipeline-{kind}" if (kind := kind_of(document)) else re.findall(r"\w+", document["format"])[1]
    jsonschema.validate(document, schema(own))
    assert [name for name in FORMATS if jsonschema.Draft202012Validator(schema(name)).is_valid(document)] == [own]
    assert not jsonschema.Draft202012Validator(schema(own)).is_valid(document | {"unknown": 1})
