"""The programs that a command is sure to call, as far as reading it can tell."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from rigbench.model.plan import Command

_SHELL = re.compile(r"(ba|da|z|k)?sh")
_INTERPRETER = re.compile(rf"{_SHELL.pattern}|(python|perl)[\d.]*")
_SHELL_SCRIPT = re.compile(rf"#!.*\b({_SHELL.pattern})\b")
# Words that come before a command, each with its options that take a value.
_PREFIXES = {
    **dict.fromkeys(("!", "do", "exec", "nohup", "setsid", "time", "nice", "taskset"), ()),
    **dict.fromkeys(("numactl", "stdbuf", "ionice", "chrt"), ()),
    "env": ("-u", "-C"),
    "sudo": ("-u", "-g", "-D"),
    "timeout": ("-s", "-k"),
}
_SETTING = re.compile(r"-.*|\w+=.*|\d[\w.,-]*", re.DOTALL)  # An option, a variable or a number.
_COMMENT = re.compile(r"""('[^']*'|"[^"]*")|(?<!\S)#.*""")  # Or a quotation, which stays.
_OPENING, _CLOSING = ("if", "case", "while", "until", "{"), ("fi", "esac", "done", "}")
_TESTS = ("[", "[[", "test", "command", "which", "type", "hash")
_OPERATORS = "();&|\n"
_LONGEST_SCRIPT = 2**14


def certain_calls(command: Command, cwd: Path, depth: int = 3) -> Iterator[Sequence[str]]:
    """Each as its words. It looks inside `sh -c` and shell scripts, and past `env` and the like."""
    for line in _unconditional(command) if isinstance(command, str) else [command]:
        if not (words := _without_prefixes(line)):
            continue
        yield words
        if depth and (script := _script(words, cwd)):
            yield from certain_calls(script, cwd, depth - 1)


def without_interpreter(words: list[str]) -> list[str]:
    """A script's process has its interpreter as its first word."""
    is_script = len(words) > 1 and not words[1].startswith("-")
    return words[1:] if is_script and _INTERPRETER.fullmatch(os.path.basename(words[0])) else words


def _script(words: Sequence[str], cwd: Path) -> str:
    is_shell = _SHELL.fullmatch(os.path.basename(words[0]))
    if is_shell and any(re.fullmatch(r"-[a-z]*c[a-z]*", word) for word in words[1:3]):
        return next((word for word in words[1:] if not word.startswith("-")), "")
    name = next((word for word in words[1:] if not word.startswith("-")), "") if is_shell else ""
    path = os.path.join(cwd, name or words[0])
    if (name or "/" in words[0]) and os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            text = os.fsdecode(file.read(_LONGEST_SCRIPT))
            return text if name or _SHELL_SCRIPT.match(text) else ""
    return ""


def _without_prefixes(words: Sequence[str]) -> Sequence[str]:
    valued: Sequence[str] = ()
    for place, word in enumerate(words):
        if place and words[place - 1] in valued:
            continue
        if os.path.basename(word) in _PREFIXES:
            valued = _PREFIXES[os.path.basename(word)]
        elif not _SETTING.fullmatch(word):
            return words[place:]
    return ()


def _unconditional(script: str) -> Iterator[list[str]]:
    """Its simple commands, less those in a branch or a function, or after a test or an exit."""
    text = _COMMENT.sub(r"\1", script.replace("\\\n", ""))
    lexer = shlex.shlex(text + "\n", posix=True, punctuation_chars=_OPERATORS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    words: list[str] = []
    depth, is_guarded = 0, False
    with suppress(ValueError):  # An open quotation, which the shell will report.
        for token in lexer:
            if not token or token.strip(_OPERATORS):
                words.append(token)
                continue
            first = next((word for word in words if word not in ("then", "else", "do")), "")
            depth += first in _OPENING or (first == "for" and depth > 0)
            depth += first == "function" and "{" in words
            if not depth and not is_guarded:
                yield words
            if first == "exit" or any("<<" in word for word in words):
                return  # The rest may not be reached, or is a here-document.
            depth = max(depth - (first in _CLOSING), 0)
            is_guarded = "||" in token or ("&&" in token and (is_guarded or first in _TESTS))
            words = []
