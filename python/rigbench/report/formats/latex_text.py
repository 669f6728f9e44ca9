"""Any text as ASCII that pdflatex sets with no package and no font beyond its own."""

from __future__ import annotations

import re
import unicodedata

from rigbench.report.document import one_line

_MATH = {
    "±": "pm",
    "×": "times",
    "·": "cdot",
    "µ": "mu",
    "†": "dagger",
    "≈": "approx",
    "≤": "leq",
    "≥": "geq",
    "≠": "neq",
    "→": "rightarrow",
    "←": "leftarrow",
    "∞": "infty",
}
_LETTERS = {"ß": "ss", "æ": "ae", "Æ": "AE", "œ": "oe", "Œ": "OE", "ø": "o", "Ø": "O", "ł": "l"}
_ESCAPES = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{character: rf"$\{name}$" for character, name in _MATH.items()},
    **{character: rf"\{name}{{}}" for character, name in _LETTERS.items()},
    "Ł": r"\L{}",
    "\N{LATIN SMALL LETTER DOTLESS I}": r"\i{}",
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    # After a row's end or a rule, these would be read as that command's options.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "€": r"\texteuro{}",
    "£": r"\pounds{}",
    "¥": r"\textyen{}",
    "°": r"$^\circ$",
    "²": r"$^2$",
    "³": r"$^3$",
    "\N{MINUS SIGN}": "$-$",
    "–": "--",
    "—": "---",
    "…": r"\dots{}",
    "\N{LEFT SINGLE QUOTATION MARK}": "{`}",
    "\N{RIGHT SINGLE QUOTATION MARK}": "{'}",
    "“": "{``}",
    "”": "{''}",
}
# The combining marks that LaTeX's default font encoding can set, and their commands.
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc")
)
_GREEK = re.compile(r"GREEK (SMALL|CAPITAL) LETTER ([A-Z]+)")
_GREEK_CAPITALS = "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
# Pairs that TeX would join into one sign, as it makes a dash of --flag.
_LIGATURE = re.compile(r"(?<=-)(?=-)|(?<=[!?`])(?=`)|(?<=')(?=')|(?<=,)(?=,)")
_MINUS = re.compile(r"(?<![^ (=])-(?=\d)")  # TeX would set it as a short hyphen.
_PLAIN = re.compile(r"[0-9A-Za-z .=()/+:;]*")


def escape(text: str) -> str:
    if _PLAIN.fullmatch(text):
        return text
    text = _MINUS.sub("\N{MINUS SIGN}", unicodedata.normalize("NFC", one_line(text)))
    pieces = _LIGATURE.split(text)
    return "{}".join("".join(map(_character, piece)) for piece in pieces)


def _character(character: str) -> str:
    if character in _ESCAPES or character.isascii():
        return _ESCAPES.get(character, character)
    base, *marks = list(unicodedata.normalize("NFD", character))
    if base.isascii() and base.isalpha() and all(mark in _ACCENTS for mark in marks):
        for mark in marks:
            base = rf"\{_ACCENTS[mark]}{{{base}}}"
        return base
    if greek := _GREEK.fullmatch(unicodedata.name(character, "")):
        name = greek[2].lower().replace("lamda", "lambda")
        if greek[1] == "CAPITAL" and name.title() in _GREEK_CAPITALS.split():
            return rf"$\{name.title()}$"
        if greek[1] == "SMALL" and "\u03b1" <= character <= "\u03c9" and name != "omicron":
            return rf"$\{name}$"
    # pdflatex has no glyph for it. Its code point at least keeps two names apart.
    return f"{{[}}U+{ord(character):04X}{{]}}"
