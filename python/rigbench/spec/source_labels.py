"""Labels the parameters that go into a revision or a URL. Every other one is left as it is."""

from __future__ import annotations

import re
from collections.abc import Iterator

from rigbench.masking.logins import without_logins
from rigbench.spec.model import Spec
from rigbench.spec.nodes import TextNode
from rigbench.spec.parameters import label, plain


def label_parameters(spec: Spec) -> None:
    """A URL loses its login, and the commit 1e10 is no number. In every workload, for `needs`."""
    in_source, in_url = _used_by(spec, "source"), _used_by(spec, "source", "pip", "build")
    for name, node in _parameters(spec):
        if name in in_url and (public := without_logins(node.text)) != node.text:
            node.label = public
        elif name in in_source and isinstance(number := label(node), float):
            node.label = None if str(number) == node.text else node.text


def _used_by(spec: Spec, *keys: str) -> set[str]:
    """The names in the templates of these keys."""
    nodes = (each.written.entries.get(key) for each in (spec, *spec.workloads) for key in keys)
    text = str([plain(node, lambda each: each.text) for node in nodes if node])
    code = " ".join(re.findall(r"\{[{%](.*?)[}%]\}", text))
    return {*re.findall(r"\w+", code), *re.findall(r"[\w.-]+", code)}


def _parameters(spec: Spec) -> Iterator[tuple[str, TextNode]]:
    for workload in spec.workloads:
        for row in (workload.params, *workload.entries.exclude, *workload.entries.include):
            yield from row.items()
        for name, nodes in workload.matrix.items():
            yield from ((name, node) for node in nodes)
