"""Real logs from public repositories. They are not ours to ship, so without them nothing runs."""

import json

import pytest

from rigbench.paths import project_root
from tests.support.log_parsing import read

CORPUS = project_root().parent / "shared" / "corpus"
MANIFESTS = [CORPUS / "manifest.json", CORPUS / "manifest-recent.json"]
ENTRIES = [entry for file in MANIFESTS if file.exists() for entry in json.loads(file.read_text())]

# An empty list of parameters would count as a skipped test.
if ENTRIES:

    @pytest.mark.parametrize("entry", ENTRIES, ids=lambda e: e["file"])
    def test_a_real_log_is_detected_and_gives_its_labelled_values(entry):
        log = read((CORPUS / entry["file"]).read_bytes())
        assert log.format == entry["format"]
        found = {name: log.metrics.get(name) for name in entry["expected"]}
        assert found == pytest.approx(entry["expected"], rel=1e-6)
