import os
import pwd

import pytest

from rigbench.errors import RigbenchError
from rigbench.provision.ci.account import Account


@pytest.fixture
def account(tmp_path):
    return Account(pwd.getpwuid(os.geteuid()).pw_name, tmp_path)


def test_a_failure_shows_both_streams_and_no_secret(account):
    script = 'echo "refused $TOKEN"; echo; echo; echo; echo; echo giving up >&2; exit 1'
    with pytest.raises(RigbenchError, match=r"^sh failed: refused \*+ giving up$") as failure:
        account.run("sh", "-c", script, secrets={"TOKEN": "hush"})
    assert failure.value.__context__ is None


def test_of_our_environment_only_the_proxies_are_passed_on(account, monkeypatch):
    monkeypatch.setenv("PATH", "/nonexistent")
    monkeypatch.setenv("API_TOKEN", "hush")
    monkeypatch.setenv("no_proxy", "lab")
    assert account.run("sh", "-c", 'echo "$API_TOKEN/$no_proxy"') == "/lab"


def test_a_byte_order_mark_is_dropped(account, tmp_path):
    (tmp_path / ".runner").write_text("{}", encoding="utf-8-sig")
    assert account.read(tmp_path / ".runner") == "{}"


def test_a_file_is_not_read_for_a_user_who_does_not_exist_yet(tmp_path):
    (tmp_path / "file").write_text("text")
    assert Account("rigbench-no-such-user", tmp_path).read(tmp_path / "file") == ""
