"""The logins of URLs: found, left out of plans, and given to git and pip unseen."""

import json
import os
import subprocess

import pytest

from rigbench.controller import secrets
from rigbench.masking import logins
from rigbench.spec.experiment import load
from tests.support.git import needs_git


@pytest.mark.parametrize(
    ("text", "public"),
    [
        ("https://me:pw@host/a.git", "https://host/a.git"),
        ("HTTPS://token@host:8443/a", "HTTPS://host:8443/a"),
        ("https://me@mail.org:p@w@host/a", "https://host/a"),
        ("https://me:ab/cd=@host/a", "https://host/a"),
        ("https://:pw@host/a", "https://host/a"),
        ("https://{{ vars.user }}:pw@host/a", "https://host/a"),
        ("net @ git+https://me:pw@host/a@v1#egg=net", "net @ git+https://host/a@v1#egg=net"),
        ("https://me:a/b@c@host/a", "https://host/a"),
        ("https://me:a{b#c@host", "https://host"),
        ("https://me@mail.org:p,w'@host", "https://host"),
        ("https://me:12,34@host/a", "https://host/a"),
        ("https://me:{{ vars.token }}@{{ host.mirror }}", "https://{{ host.mirror }}"),
        ('https://me:p"w@host/a', "https://host/a"),
        ("postgresql://me:p@w@host/db", "postgresql://host/db"),
        ("https://host,me@mail.org", None),
        ("http://host:8000;me@mail.org", None),
        ("http://host:8000?mail=me@mail.org", None),
        ("see https://host or ask me@mail.org", None),
        ('{"url":"http://host","mail":"me@mail.org"}', None),
        ("http://localhost:$PORT/users/@me", None),
        ("docker://ubuntu:22.04@sha256:0123", None),
        ("net @ https://host/net.whl", None),
        ("git+https://host/a@v1", None),
        ("git+https://{{ vars.repo }}@feature/a", None),
        pytest.param("https://a:" + "{{a}}" * 400 + " @", None, id="many templates"),
        ("git+ssh://git@host:a/b.git@v1", None),
        ("git+https://host:8443/a@v1", None),
        ("git+https://[::1]:8443/a@v1", None),
        ("git+https://host:{{ port }}/a@v1", None),
        ("ssh://git@host:22/a", None),
        ("git@host:a/b.git", None),
        ("https://host?mail=me@mail.org", None),
    ],
)
def test_a_url_loses_its_login_and_nothing_else(text, public):
    assert logins.without_logins(text) == (public or text)


def test_the_urls_of_pip_and_build_reach_the_host_as_secrets_only(tmp_path):
    index, repository = "https://me:pw-1@index/simple", "https://me:pw-2@host/a.git"
    workloads = [
        {"name": "p", "command": "true", "pip": ["--index-url={{ vars.index }}", "torch"]},
        {"name": "b", "command": "true", "build": f"{repository}#v1"},
    ]
    (tmp_path / "s.yml").write_text(json.dumps({"vars": {"index": ""}, "workloads": workloads}))
    experiment = load(tmp_path / "s.yml", overrides={"index": index})
    plan = experiment.plan({}, "a")
    secrets.hand_over({"a": secrets.take_logins(plan)}, tmp_path / "run", tmp_path)
    given = secrets.handed_over("a", tmp_path / "run", tmp_path)
    options = experiment.logins.hidden({"index": index, "database": "ftp://me:other@host"})

    assert "pw-" not in str([plan, experiment.resolved, options])
    assert options == {"index": "https://index/simple", "database": "ftp://me:other@host"}
    assert logins.restored("https://host/a.git", given) == repository
    command, env = logins.for_pip(["python", "-m", "pip", *plan["cases"][0]["pip"]], given)
    assert "pw-" not in str(command)
    assert json.loads(env["RIGBENCH_PIP"]) == ["--index-url", index, "torch"]


@needs_git
def test_git_gets_each_repositorys_own_login_and_gives_none_to_another_server():
    urls = ["https://a:1%24%27@host/one.git", "net @ git+https://b:2@host/two.git@v1"]
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", "GIT_TERMINAL_PROMPT": "0"}
    env |= logins.git_environment([*urls, "https://token@third/x"])

    def login(url):
        fill = ["git", "credential", "fill"]
        asked = subprocess.run(fill, input=f"url={url}\n", env=env, capture_output=True, text=True)
        return asked.stdout.partition("username=")[2].split()

    assert login("https://host/one.git") == login("https://host/sub.git") == ["a", "password=1$'"]
    assert login("https://host/two.git") == ["b", "password=2"]
    assert login("https://third/x") == ["token", "password="]
    assert login("https://elsewhere/one.git") == []


def test_a_login_that_only_the_whole_url_reveals_is_hidden_in_its_variable(tmp_path):
    workload = {"name": "w", "command": "true", "source": {"git": "{{ vars.server }}/a.git"}}
    spec = {"vars": {"server": "https://me:12,34@host"}, "workloads": [workload]}
    (tmp_path / "s.yml").write_text(json.dumps(spec))
    assert load(tmp_path / "s.yml").resolved["vars"] == {"server": "https://host"}


def test_a_password_is_hidden_also_where_the_url_depends_on_the_host(tmp_path):
    pip = ["-i https://me:{{ vars.token | urlencode }}@{{ host.mirror }}", "{{ vars.wheel }}"]
    given = {"token": "pw-1", "wheel": "https://me:pw-2@host/a.whl", "user": "me"}
    spec = {"vars": given, "workloads": [{"name": "w", "command": "true", "pip": pip}]}
    (tmp_path / "s.yml").write_text(json.dumps(spec))
    experiment = load(tmp_path / "s.yml")
    public = {"token": "***", "wheel": "https://host/a.whl", "user": "me"}
    assert experiment.resolved["vars"] == experiment.logins.hidden(given) == public
