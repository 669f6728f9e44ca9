"""A document as GitHub-flavoured Markdown."""

from __future__ import annotations

import re

from rigbench.report.document import (
    Block,
    Bullets,
    CodeBlock,
    Document,
    Table,
    one_line,
    printable,
    tables_of,
)

# An underscore inside a word is no emphasis, and metric names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")
_PLAIN = re.compile(r"[0-9A-Za-z ,.%±=–-]*")  # As are most cells, of which there can be millions.
_STARTS_A_BLOCK = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+#=]))")
_QUOTED_COMMAND = re.compile(r"\\`([\w ./=:-]+)\\`")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def render(document: Document) -> str:
    parts = [f"# {escape(document.title)}", _paragraph(document.subtitle)]
    for section in document.sections:
        if blocks := list(filter(None, map(_block, section.blocks))):
            if section.tone == "note":  # Our reasons quote the command that fixes them.
                blocks = [_QUOTED_COMMAND.sub(r"`\1`", block) for block in blocks]
            parts += [f"## {escape(section.title)}", *blocks]
    return "\n\n".join(parts) + "\n"


def escape(text: str) -> str:
    if _PLAIN.fullmatch(text):
        return text
    return _MARKUP.sub(r"\\\g<0>", one_line(text)).translate(_ENTITIES)


def _paragraph(text: str) -> str:
    return _STARTS_A_BLOCK.sub(r"\1\\", escape(text).strip())


def _block(block: Block) -> str:
    if isinstance(block, str):
        return _paragraph(block)
    if isinstance(block, Bullets):
        return "\n".join(f"- {_paragraph(str(item))}" for item in block.shown)
    if isinstance(block, CodeBlock):
        text = printable(block.text)
        fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
        code = text and f"{fence}text\n{text}\n{fence}"
        if block.folded:
            summary = one_line(block.caption).translate(_ENTITIES)
            return _join(f"<details><summary>{summary}</summary>", code, "</details>")
        return _join(_paragraph(block.caption), code)
    return _join(*map(render_table, tables_of(block)))


def render_table(table: Table) -> str:
    rows = [
        [escape(column.title) for column in table.columns],
        ["---:" if column.numeric else "---" for column in table.columns],
        *([escape(cell) for cell in row] for row in table.rows),
    ]
    body = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return _join(table.title and f"### {escape(table.title)}", body, _paragraph(table.footnote))


def _join(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))
