"""The examples in the docs, and the recipes as a reader follows them.

    with follow("container", lab, {"FROM pytorch/pytorch": "FROM ours"}) as recipe:
        output = recipe.run("rigbench run")
        recipe.shows(output, "Samples/s")

In a recipe, a block after the words "Save this as `NAME`" is a file, a `sh` block has commands,
and a `text` block is a sample of output. It may have no other block, since no test would run it.
"""

import contextlib
import json
import re

from tests.support.lab import ROOT

RECIPES = ROOT / "docs/recipes"
_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def blocks(page, language):
    return [text for kind, text in _BLOCK.findall(page.read_text()) if re.fullmatch(language, kind)]


def repeated(count):
    """What replaces a spec's `repetitions: N` where a test has no time for the whole run."""
    return f"repetitions: {count}\nwarmup: 0\nidle: 0"


class Recipe:
    def __init__(self, name, replacements=None):
        self.files, self.commands, self.sample = {}, [], ""
        unused = set(replacements := replacements or {})
        parts = _BLOCK.split((RECIPES / f"{name}.md").read_text())
        for prose, language, written in zip(parts[::3], parts[1::3], parts[2::3]):
            if language == "text":
                self.sample += written
                continue
            text = written
            for old, new in replacements.items():
                if old in text:
                    text = text.replace(old, new)
                    unused.discard(old)
            if saved := re.search(r"Save\sthis\sas\s`(.+?)`", prose):
                self.files[saved[1]] = text
            else:
                assert language == "sh", f"{name} does not say where to save:\n{written}"
                self.commands += text.replace("\\\n", "").splitlines()
        assert not unused, f"{name} no longer has {unused}"

    def save(self, lab):
        for name, text in self.files.items():
            lab.write(name, text)


class Reader:
    def __init__(self, recipe, lab):
        self._lab, self._sample, self.left = lab, recipe.sample, list(recipe.commands)
        recipe.save(lab)
        # A recipe's inventory has made-up addresses. These lead to the test's own hosts.
        for name, variables in lab.hosts.items():
            lab.write(f"host_vars/{name}.json", json.dumps(variables))
        lab.env["PATH"] = f"{lab.bin}:{lab.env['PATH']}"

    def start(self, beginning):
        """Starts the recipe's next command, which must begin so."""
        command = self.left.pop(0)
        assert command.startswith(beginning), command
        return self._lab.start(["sh", "-ec", command])

    def run(self, beginning, expect=0):
        return self._lab.finish(self.start(beginning), expect)

    def shows(self, output, *patterns):
        """The real output and the page's sample both match each, however their lines are broken."""
        for text in (output, self._sample):
            for pattern in patterns:
                assert re.search(pattern, " ".join(text.split())), f"no {pattern!r} in:\n{text}"


@contextlib.contextmanager
def follow(name, lab, replacements=None):
    """Saves the recipe's files. Add the lab's hosts first. Every command must then be run."""
    reader = Reader(Recipe(name, replacements), lab)
    yield reader
    assert not reader.left, f"the test of {name} does not run {reader.left}"
