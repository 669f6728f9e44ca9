import socket
import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from rigbench.errors import InputError, RigbenchError
from rigbench.provision import apt_files
from rigbench.provision.apt_sources import add_components, add_repository, why_unreachable

URL = "https://vendor.invalid/linux/debian"
KEY = "-----BEGIN PGP PUBLIC KEY BLOCK-----\n"
OTHER = "deb https://other.invalid/ bookworm main\n"

pytestmark = pytest.mark.skipif(
    not Path("/usr/lib/apt/apt-helper").exists(), reason="needs apt, as on Debian or Ubuntu"
)


@pytest.fixture
def apt(tmp_path, program):
    program("apt-get", "")
    (tmp_path / "apt/sources.list.d").mkdir(parents=True)
    (tmp_path / "key").write_text(KEY)
    return tmp_path / "apt"


def add(apt, url=URL, dry_run=False):
    key = (apt.parent / "key").as_uri()
    return add_repository("docker", url, "bookworm", ["stable"], key, dry_run=dry_run, folder=apt)


def files(apt):
    return {file: file.read_bytes() for file in apt.rglob("*") if file.is_file()}


def urls(apt):
    found = (apt_files.entries(file, file.read_text()) for file in apt_files.source_files(apt))
    return sorted(entry.url for entries in found for entry in entries)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "sources.list.d/docker.list",
            f"deb [arch=amd64 signed-by=/old.gpg] {URL} bookworm stable",
        ),
        ("sources.list.d/x.list", f"  deb-src\t[ signed-by=/k ]  {URL}/ bookworm stable # old\r\n"),
        ("sources.list", f"deb {URL.replace('https', 'http')} bullseye stable\n"),
        ("sources.list.d/docker.sources", f"Types: deb\nURIs: {URL}\nSuites: x\nSigned-By: /k\n"),
        ("sources.list.d/x.sources", f"# note\r\ntypes: deb\r\nuris:\r\n {URL}\r\nsuites: x\r\n"),
    ],
)
def test_any_earlier_entry_gives_way_to_ours(apt, name, text):
    (apt / name).write_bytes(text.encode())
    assert add(apt)
    assert urls(apt) == [URL]
    assert not add(apt)


def test_neighbours_in_the_same_file_stay_byte_for_byte(apt):
    kept = f"# caf\xe9\n# deb {URL} bookworm stable\n{OTHER}deb {URL}-extra x y\n".encode("latin-1")
    (apt / "sources.list").write_bytes(kept + f"deb {URL} bookworm stable\n".encode())
    stanza = "Types: deb\nURIs: {}\nSuites: x\nSigned-By:\n KEY\n .\n MORE\n"
    (apt / "sources.list.d/x.sources").write_text(stanza.format(f"{URL} http://other.invalid"))
    add(apt)
    assert (apt / "sources.list").read_bytes() == kept
    assert (apt / "sources.list.d/x.sources").read_text() == stanza.format("http://other.invalid")


def test_nvidias_own_spelling_of_the_architecture_is_recognised(apt):
    (apt / "sources.list.d/old.list").write_text(f"deb [signed-by=/k] {URL}/$(ARCH) /\n")
    add(apt, f"{URL}/amd64")
    assert urls(apt) == [f"{URL}/amd64"]


def test_a_dry_run_shows_the_change_and_makes_none(apt, program):
    assert f"URIs: {URL}" in add(apt, dry_run=True).diff()[0]["after"]
    assert (files(apt), program.calls()) == ({}, [])


def test_everything_is_put_back_if_apt_cannot_use_the_repository(apt, program):
    (apt / "sources.list.d/docker.list").write_text(f"deb {URL} bookworm stable\n")
    before = files(apt)
    program("apt-get", "echo E: not signed >&2; exit 100")
    with pytest.raises(RigbenchError, match="as before: E: not signed"):
        add(apt)
    assert files(apt) == before


def test_a_login_page_is_not_taken_for_a_key(apt):
    (apt.parent / "key").write_text("<html>Please log in</html>")
    with pytest.raises(RigbenchError, match="not an ASCII-armoured PGP key"):
        add(apt)
    assert files(apt) == {}


def test_the_key_that_is_there_serves_offline_and_is_renewed_online(apt):
    add(apt)
    (apt.parent / "key").unlink()
    assert not add(apt)
    (apt.parent / "key").write_text(KEY + "renewed")
    assert add(apt)


def test_a_url_cannot_add_fields(apt):
    with pytest.raises(InputError, match="is not an http"):
        add(apt, f"{URL}\nTrusted: yes")


@contextmanager
def answering(status, body, tls=None):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.send_header("Content-Length", len(body))
            self.end_headers()
            self.wfile.write(body.encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}/key"
        server.shutdown()


@pytest.mark.parametrize(
    ("status", "body", "reason"),
    [
        (200, KEY, None),
        (404, "", None),
        (403, "", "403  Forbidden"),
        (200, "<html>Blocked</html>", "another page came for its key"),
    ],
)
def test_a_firewalls_answer_is_told_from_the_servers_own(status, body, reason):
    with answering(status, body) as url:
        assert why_unreachable(url) == reason


def test_a_closed_port_and_a_silent_one_are_given_up():
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{port.getsockname()[1]}/key"
        assert "refused" in why_unreachable(url)
        port.listen()
        assert "timed out" in why_unreachable(url, seconds=0.5)


@pytest.mark.parametrize(("status", "reason"), [(200, None), (403, "403  Forbidden")])
def test_the_server_is_sought_through_apts_own_proxy(tmp_path, monkeypatch, status, reason):
    with answering(status, KEY) as proxy, answering(503, "") as url:
        (tmp_path / "apt.conf").write_text(f'Acquire::http::Proxy::127.0.0.1 "{proxy}";')
        monkeypatch.setenv("APT_CONFIG", str(tmp_path / "apt.conf"))
        assert why_unreachable(url) == reason


def test_an_untrusted_certificate_counts_only_once_the_host_trusts_any(tmp_path, monkeypatch):
    pem, trusted = tmp_path / "server.pem", tmp_path / "ca-certificates.crt"
    create = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=tests"]
    subprocess.run([*create, "-keyout", pem, "-out", pem], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)
    monkeypatch.setattr("rigbench.provision.apt_sources._CERTIFICATES", trusted)
    with answering(200, KEY, tls) as url:
        assert why_unreachable(url) is None
        trusted.touch()
        assert "Certificate verification failed" in why_unreachable(url)


def test_components_join_the_official_mirror_with_its_own_key(apt):
    key = "/usr/share/keyrings/debian-archive-keyring.gpg"
    (apt / "sources.list.d/debian.sources").write_text(
        "Types: deb deb-src\nURIs: http://mirror.invalid/debian\n"
        "Suites: bookworm bookworm-backports\n"
        f"Components: main non-free-firmware\nSigned-By: {key}\n\n"
        "Enabled: no\nTypes: deb\nURIs: http://off.invalid\nSuites: bookworm\nComponents: main\n"
    )
    (apt / "sources.list").write_text(
        "deb [signed-by=/vendor.gpg] http://v.invalid bookworm main\n"
    )
    (apt / "sources.list.d/ppa.list").write_text("deb http://ppa.launchpad.net/x bookworm main\n")
    wanted = ["non-free", "non-free-firmware"]
    assert add_components("more", "bookworm", wanted, dry_run=False, folder=apt)
    assert (apt / "sources.list.d/more.list").read_text() == (
        f"deb [signed-by={key}] http://mirror.invalid/debian bookworm non-free\n"
    )
    assert not add_components("more", "bookworm", wanted, dry_run=False, folder=apt)


def test_components_need_a_mirror_for_the_release(apt):
    with pytest.raises(RigbenchError, match="names no mirror for trixie"):
        add_components("more", "trixie", ["non-free"], dry_run=True, folder=apt)
