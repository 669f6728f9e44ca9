"""A key that is declared in a record's type needs nothing more to be checked."""

from typing import NotRequired

import pytest
from pydantic import TypeAdapter

from rigbench.model.records import Phase
from rigbench.store import validation


class Ranked(Phase):
    rank: NotRequired[int]


def test_a_new_key_may_be_absent_but_not_of_another_type(monkeypatch):
    adapter = TypeAdapter(validation._for_pydantic(Ranked))
    monkeypatch.setitem(validation._ADAPTERS, Ranked, adapter)
    older = {"name": "train", "start_s": 0, "metrics": {}}
    assert "rank" not in validation.validated(dict(older), Ranked)
    assert validation.validated({**older, "rank": 3}, Ranked)["rank"] == 3
    with pytest.raises(ValueError, match="rank: input should be a valid integer"):
        validation.validated({**older, "rank": "3"}, Ranked)
