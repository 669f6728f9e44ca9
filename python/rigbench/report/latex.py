"""A document's tables as LaTeX, for the booktabs and graphicx packages."""

from __future__ import annotations

from rigbench.report.document import Document, Table, one_line

_ESCAPES = str.maketrans(
    {
        **{character: "\\" + character for character in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        # After a row's end or a rule, these would be read as that command's options.
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
        "±": r"$\pm$",
        "×": r"$\times$",
        "·": r"$\cdot$",
        "µ": r"$\mu$",
        "°": r"$^\circ$",
        "†": r"$\dagger$",
        "–": "--",
    }
)


def render(document: Document) -> str:
    tables = map(_table, document.tables)
    return "\n\n".join([r"% Needs \usepackage{booktabs,graphicx}.", *tables]) + "\n"


def _escape(text: str) -> str:
    return one_line(text).translate(_ESCAPES)


def _table(table: Table) -> str:
    head, *body = (
        "    " + " & ".join(map(_escape, row)) + r" \\"
        for row in ([column.title for column in table.columns], *table.rows)
    )
    alignment = "".join("r" if column.numeric else "l" for column in table.columns)
    caption = _escape(f"{table.title}. {table.footnote}".strip())
    lines = [
        r"\begin{table}",
        r"  \centering\small",
        rf"  \caption{{{caption}}}",
        r"  \resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"  \begin{{tabular}}{{{alignment}}}",
        r"    \toprule",
        head,
        r"    \midrule",
        *body,
        r"    \bottomrule",
        r"  \end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines)
