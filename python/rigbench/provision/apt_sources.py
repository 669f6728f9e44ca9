"""Adding an apt repository so that apt keeps working, whatever was configured before."""

from __future__ import annotations

import re
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from rigbench.errors import InputError, RigbenchError
from rigbench.linux import programs
from rigbench.provision import apt_files
from rigbench.provision.edits import Edits, read

APT_FOLDER = Path("/etc/apt")
_KEY_START = "-----BEGIN PGP PUBLIC KEY BLOCK-----"
_APT_HELPER = "/usr/lib/apt/apt-helper"
_LARGEST_KEY_BYTES = 2**20
_CERTIFICATES = Path("/etc/ssl/certs/ca-certificates.crt")
_PROXY_REFUSALS = (403, 407, 502, 503, 504)
_OFFICIAL_KEY = re.compile(r"(debian|ubuntu)-archive-")


def add_repository(
    name: str,
    url: str,
    suite: str,
    components: Sequence[str],
    key_url: str,
    *,
    dry_run: bool,
    folder: Path = APT_FOLDER,
) -> Edits:
    """Make ours the only entry for `url`: a second one with another key would stop apt."""
    for text in (url, key_url):
        if not re.fullmatch(r"(https?|file)://\S+", text):
            raise InputError(f"{text!r} is not an http, https or file URL")
    ours = folder / f"sources.list.d/{name}.sources"
    key_file = folder / f"keyrings/{name}.asc"
    wanted: dict[Path, str | None] = {}
    for file in apt_files.source_files(folder):
        text = read(file) or ""
        pruned = apt_files.without(file, text, lambda other: _canonical(other) == _canonical(url))
        if pruned != text:
            wanted[file] = pruned if pruned.strip() else None
    fields = {"Types": "deb", "URIs": url, "Suites": suite, "Components": " ".join(components)}
    fields["Signed-By"] = str(key_file)
    wanted[ours] = "".join(f"{field}: {value}\n" for field, value in fields.items() if value)
    wanted[key_file] = _key(key_url, read(key_file), dry_run)
    return _commit(Edits(wanted), ours, dry_run)


def add_components(
    name: str, suite: str, components: Sequence[str], *, dry_run: bool, folder: Path = APT_FOLDER
) -> Edits:
    """Switch on more components of the distribution's own mirror, with that mirror's options."""
    ours = folder / f"sources.list.d/{name}.list"
    enabled: dict[tuple[str, str], set[str]] = defaultdict(set)
    options = {}
    for file in apt_files.source_files(folder):
        for entry in apt_files.entries(file, read(file) or ""):
            if file != ours and _is_official(entry, suite):
                place = (entry.url.rstrip("/"), entry.suite)
                enabled[place].update(entry.components)
                options[place] = " ".join(f"{key}={x}" for key, x in entry.options.items())
    mirrors = {place: found for place, found in enabled.items() if "main" in found}
    if not mirrors and not any(set(components) <= found for found in enabled.values()):
        raise RigbenchError(
            f"{folder} names no mirror for {suite}: add one by that name, "
            f"with the components main {' '.join(components)}"
        )
    lines = []
    for place, found in mirrors.items():
        if missing := [component for component in components if component not in found]:
            bracket = [f"[{options[place]}]"] if options[place] else []
            lines.append(" ".join(["deb", *bracket, *place, *missing]) + "\n")
    return _commit(Edits({ours: "".join(lines) or None}), ours, dry_run)


def why_unreachable(key_url: str, seconds: float = 20) -> str | None:
    """What keeps apt from a repository's server, found within `seconds`.

    None if the server answers, even with no such key: add_repository reports that.
    """
    if not re.fullmatch(r"https?://\S+", key_url):
        return None
    try:
        return None if _KEY_START in _fetch(key_url, seconds) else "another page came for its key"
    except programs.ProgramFailed as error:
        reason = str(error)
    if (status := re.match(r"\d{3}\b", reason)) and int(status[0]) not in _PROXY_REFUSALS:
        return None
    if "Certificate verification failed" in reason and not _CERTIFICATES.exists():
        return None  # No certificate verifies until ca-certificates is installed.
    return reason


def _fetch(url: str, seconds: float) -> str:
    """Through apt, so with the same proxy and credentials as the packages."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "key")
        options = ("-qq", "-oAcquire::Retries=0", "-oAPT::Sandbox::User=root")
        try:
            programs.run(_APT_HELPER, *options, "download-file", url, str(file), timeout=seconds)
        except programs.ProgramFailed as error:
            said = re.search(r"Failed to fetch \S+ +(.+?)( \[IP: .*)? E: Download", str(error))
            reason = said[1].replace(". - ", ": ").rstrip(".") if said else str(error)
            raise programs.ProgramFailed(reason) from error
        with file.open(errors="replace") as text:
            return text.read(_LARGEST_KEY_BYTES)


def _is_official(entry: apt_files.SourceEntry, suite: str) -> bool:
    key = entry.options.get("signed-by")
    return (
        entry.kind == "deb"
        and entry.suite in (suite, f"{suite}-updates", f"{suite}-security")
        and not re.match(r"cdrom:|\w+://ppa\.launchpad", entry.url)
        and (key is None or bool(_OFFICIAL_KEY.search(key)))
    )


def _canonical(url: str) -> str:
    """The URL without what apt ignores when it tells repositories apart."""
    bare = re.sub(r"^[\w+]+://([^/@]*@)?", "", url).rstrip("/")
    return re.sub(r"/(amd64|arm64)$", "/$(ARCH)", bare)


def _key(url: str, present: str | None, dry_run: bool) -> str:
    """Fetched on every real run, since vendors renew keys; offline, the present one is kept."""
    if dry_run:
        return present or f"(the key at {url})\n"
    try:
        text = _fetch(url, 30)
        if _KEY_START in text:
            return text
        problem = "it is not an ASCII-armoured PGP key"
    except programs.ProgramFailed as error:
        problem = str(error)
    if present:
        return present
    raise RigbenchError(
        f"cannot get the repository's key from {url}: {problem}. "
        "If the host cannot reach the vendor, set the role's URLs to a mirror."
    )


def _commit(edits: Edits, ours: Path, dry_run: bool) -> Edits:
    if dry_run or not edits:
        return edits
    only_ours = (f"-oDir::Etc::SourceList={ours}", "-oDir::Etc::SourceParts=-")
    try:
        with edits.applied_or_rolled_back():
            if ours.exists():
                programs.run("apt-get", "update", "--error-on=any", "--no-list-cleanup", *only_ours)
    except programs.ProgramFailed as error:
        raise RigbenchError(
            f"apt cannot use the repository, so its sources are as before: {error}"
        ) from error
    return edits
