"""The page leaves out a link that leads nowhere, so only a test can notice one."""

from rigbench.report.document import Bullets, Chart, Finding
from rigbench.report.formats.links import Anchors


def links_of(document):
    """Those of findings, of tables' rows and of every mark of a chart."""
    found = [link for table in document.tables for link in table.links]
    for block in (block for section in document.sections for block in section.blocks):
        if isinstance(block, Bullets):
            found += [link for one in block.items if isinstance(one, Finding) for link in one.links]
        elif isinstance(block, Chart) and block.link:
            marks = set(_values(list(block.views.values()), block.link.cells))
            # The heat map computes its columns in the browser, and is tested there.
            computed = {name for (name,) in _values(list(block.views.values()), ["as"])}
            is_known = marks or computed >= set(block.link.cells)
            assert is_known, f"no mark of {block.title} has the columns {block.link.cells}"
            found += [block.link._replace(cells=cells) for cells in sorted(marks)]
    return [link for link in found if link and link.text]


def dead_links(document):
    """Those that find no block, no view or no row."""
    anchors = Anchors(document)
    return [link for link in links_of(document) if not anchors.target(link)]


def _values(piece, names):
    if isinstance(piece, dict) and all(name in piece for name in names):
        columns = [piece[name] for name in names]
        yield from zip(*columns) if isinstance(columns[0], list) else [tuple(columns)]
    elif isinstance(piece, dict | list):
        for inner in piece.values() if isinstance(piece, dict) else piece:
            yield from _values(inner, names)
