"""A matrix's `exclude` and `include`, which shape its combinations as in GitHub Actions."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from rigbench.spec.nodes import TextNode, same_name
from rigbench.spec.parameters import identity

Row = dict[str, TextNode]  # One value for each of some parameters.
Axes = Mapping[str, list[TextNode]]


@dataclass
class MatrixEntries:
    axes: tuple[str, ...] = ()  # As written. `--set` may make an axis of a parameter later.
    exclude: list[Row] = field(default_factory=list)
    include: list[Row] = field(default_factory=list)

    def rows(self, axes: Axes) -> Iterator[Row]:
        """The cases' parameters. `axes` has the workload's `params` too, with one value each."""
        combinations = _Combinations(axes if self.axes or not self.include else None)
        for entry in self.exclude:
            for place in combinations.matching(entry):
                combinations.rows.pop(place, None)
        added: list[Row] = []
        for entry in self.include:
            places = [place for place in combinations.matching(entry) if place in combinations.rows]
            for place in places:
                combinations.rows[place] |= {k: v for k, v in entry.items() if k not in axes}
            if not places:
                added.append(entry)
        yield from combinations.rows.values()
        params = {name: values for name, values in axes.items() if name not in self.axes}
        for entry in added:
            yield from _product(params | {name: [value] for name, value in entry.items()})

    def narrow(self, name: str, values: list[TextNode]) -> None:
        """Once `--set` has chosen an axis's values, no entry brings in another."""
        chosen = set(map(same_value, values))
        self.include = [e for e in self.include if name not in e or same_value(e[name]) in chosen]


def same_value(node: TextNode) -> str:
    return same_name(identity(node))


def _product(axes: Axes) -> Iterator[Row]:
    return (dict(zip(axes, values)) for values in itertools.product(*axes.values()))


class _Combinations:
    """Indexed, since a generated spec may have thousands of both cases and entries."""

    def __init__(self, axes: Axes | None) -> None:
        self._axes = axes or {}
        self.rows = {} if axes is None else dict(enumerate(_product(axes)))
        self._indexes: dict[tuple[str, ...], dict[tuple[str, ...], list[int]]] = {}

    def matching(self, entry: Row) -> list[int]:
        """The places of the rows that agree with the entry on each axis that it names."""
        names = tuple(name for name in self._axes if name in entry)
        if names not in self._indexes:
            index = self._indexes[names] = defaultdict(list)
            for place, row in self.rows.items():
                index[tuple(same_value(row[name]) for name in names)].append(place)
        return self._indexes[names][tuple(same_value(entry[name]) for name in names)]
