"""The login in a URL, as in https://USER:TOKEN@host/path, which is never stored or shown.

Plans and records hold the URL without it. A host gets it among the job's secrets, and gives it to
git and pip through their environment.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Mapping
from urllib.parse import unquote

HIDDEN = "***"
_WEB = r"(?:(?<=http://)|(?<=https://)|(?<=ftp://)|(?<=ftps://))"
_TEMPLATE = r"\{\{[^{}]{0,200}\}\}"
_PORT = rf"(?:\d*|\$\w+|\$\{{\w+\}}|{_TEMPLATE})[/?#,;|&)'\"]"
_LOGIN = re.compile(
    # Before a host and a path, any characters make one, as for git.
    rf"{_WEB}[^/?#\s{{]{{1,2000}}@(?=[\w.:\[\]-]+/)"
    # A password may hold a bare / or @, or a template, but does not begin as a port does.
    rf"|{_WEB}(?:{_TEMPLATE}|[\w.%+~@-]){{0,200}}:(?!{_PORT})"
    rf"(?:{_TEMPLATE}|(?!{_TEMPLATE})[^\s\"@]){{0,2000}}@(?:[^\s\"/]{{0,200}}@)?"
    # A token alone. Under ssh:// that is a user's name, which stays.
    rf"|{_WEB}[\w.%+~=@-]{{1,2000}}@"
    # Another scheme's, but not docker://NAME:TAG@sha256:DIGEST.
    rf"|(?<=://)[\w.%+~-]{{0,200}}:(?!{_PORT})[^\s\"/]{{1,2000}}@(?!sha256:)",
    re.IGNORECASE,
)
_ORIGIN = re.compile(r"(?:git\+)?(\w+://[^/]*)([^@#?=\s]*)")
_SHORTEST_TOKEN = 16  # A longer name is a token, as in TOKEN:x-oauth-basic.
_SECRET = "login for "  # Then the URL without it. No variable has such a name.
_PIP = (
    "import json, os, runpy, sys; sys.argv[1:] = json.loads(os.environ.pop('RIGBENCH_PIP')); "
    "runpy.run_module('pip', run_name='__main__', alter_sys=True)"
)


def without_logins(text: str) -> str:
    return _LOGIN.sub("", text) if "@" in text else text


def login_of(text: str) -> str | None:
    """USER:PASSWORD as it is written. None also for one that a stored run has masked."""
    found = _LOGIN.search(text)
    return found[0][:-1] if found and HIDDEN not in found[0] else None


def secret_parts(login: str) -> set[str]:
    """The values from which a template may have put the login together."""
    user, _, password = login.partition(":")
    parts = {password and login, password, user if len(user) >= _SHORTEST_TOKEN else ""}
    return (parts | set(map(unquote, parts))) - {""}


def as_secret(text: str) -> dict[str, str]:
    return {_SECRET + without_logins(text): text} if login_of(text) else {}


def restored(text: str, secrets: Mapping[str, str]) -> str:
    return secrets.get(_SECRET + text, text)


def git_environment(urls: Iterable[str]) -> dict[str, str]:
    """Variables under which git uses each URL's login, also for submodules on its server."""
    env, first, for_path, for_server = {}, [], [], []
    for number, url in enumerate(urls):
        if not (login := login_of(url)) or not (place := _ORIGIN.search(without_logins(url))):
            continue
        server, (user, _, password) = place[1], map(unquote, login.partition(":"))
        env[f"RIGBENCH_LOGIN_{number}"] = f"username={user}\npassword={password}"
        helper = f'!f() {{ printf "%s\\n" "$RIGBENCH_LOGIN_{number}"; }}; f'
        # The user's own helpers would store a password, but may know the one for a name alone.
        first.append(f"{server}.helper=" if password else f"{server}.username={user}")
        for_path.append(f"{server}{place[2]}.helper={helper}")
        for_server.append(f"{server}.helper={helper}")
    if env:
        settings = (each.replace("'", "'\\''") for each in (*first, *for_path, *for_server))
        own = os.environ.get("GIT_CONFIG_PARAMETERS", "")
        ours = " ".join(f"'credential.{each}'" for each in settings)
        env["GIT_CONFIG_PARAMETERS"] = f"{own} {ours}".strip()
    return env


def for_pip(command: list[str], secrets: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
    """`PYTHON -m pip ...` with its URLs' logins, as a command that shows none and its variables."""
    given = [restored(word, secrets) for word in command]
    if given == command or command[1:3] != ["-m", "pip"]:
        return command, {}
    # pip would put these on git's command line.
    by_git = [word for word in given if "git+http" in word]
    arguments = [without_logins(word) if word in by_git else word for word in given[3:]]
    env = {**git_environment(by_git), "RIGBENCH_PIP": json.dumps(arguments)}
    return [command[0], "-c", _PIP], env
