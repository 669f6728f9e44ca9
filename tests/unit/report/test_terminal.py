import pytest

from rigbench.report.document import Column, Document, Section, Table
from rigbench.report.formats import terminal

LONG = "x" * 150


@pytest.mark.parametrize("variables", [{}, {"FORCE_COLOR": "1", "COLUMNS": "20", "TERM": "dumb"}])
def test_a_table_is_plain_aligned_and_never_cut(monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    names = Column("Case", ["[bold]a[/] :smile:", "名前", "\x1b[31mred\n"])
    columns = [names, Column("n", ["1", "", "100"], True), Column("Note", [LONG, "b", ""])]
    text = terminal.render(Document("t", "s", [Section("S", [Table("", columns)])]))
    assert text.splitlines()[3:] == [
        "  Case                  n  Note",
        f"  ------------------  ---  {'-' * 150}",
        f"  [bold]a[/] :smile:    1  {LONG}",
        "  名前                     b",
        "  red                 100",
    ]


def test_a_part_of_a_split_table_has_only_the_rows_with_a_value_there():
    columns = [Column("Case", ["first", "second"], names_row=True)]
    for at in range(4):
        columns.append(Column(f"{at}" * 40, ["1", "–"] if at < 2 else ["–", "2"], True))
    text = terminal.render(Document("", "", [Section("", [Table("", columns)])]))
    assert (text.count("Case"), text.count("first"), text.count("second")) == (2, 1, 1)
