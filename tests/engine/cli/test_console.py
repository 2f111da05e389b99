from streamplan.cli.console import print_sections
from streamplan.reporting.sections import Section, Table, untitled


def test_empty_lines_part_sections_and_tables_but_not_sentences(capsys):
    table = Table([["op", "us"], ["[b]a", "1"]], ["us"], caption="Ops:")
    print_sections([untitled("one", "two"), untitled(), Section("Title", [table, "last\x1b"])])
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines() if "─" not in line]
    assert lines == ["one", "two", "", "== Title ==", "Ops:", "op us", "[b]a 1", "", "last\\x1b"]


def test_sections_for_stderr_leave_stdout_alone(capsys):
    print_sections([untitled("one", Table([["op"], ["a"]])), untitled("two")], err=True)
    out, err = capsys.readouterr()
    assert out == "" and err.split()[:2] == ["one", "op"] and err.endswith("a\n\ntwo\n")
