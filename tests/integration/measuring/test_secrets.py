import base64
import html
import itertools
import json
import re
import shlex
import shutil
import subprocess
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rigbench.masking.redaction import Secrets, masked
from tests.support.trials import python, rule

SECRET = 'p@ss "word"/42'


def test_a_secret_reaches_the_workload_and_no_result(run, capsys):
    source = """
        import json, os, sys, time, urllib.parse
        from rigbench import metric, phase
        secret = os.environ["TOKEN"]
        print(len(secret), secret[:5], end="", flush=True); time.sleep(0.05); print(secret[5:])
        print(json.dumps(secret), urllib.parse.quote(secret, ""), file=sys.stderr)
        with phase(secret): metric("token", secret); metric(secret, 1)
        open("kept.txt", "w").write("key=" + secret)
    """
    kept = run.folder / "trial"
    kept.mkdir()
    options = {"folder": kept, "artifacts": ["kept.txt"], "show_output": True}
    trial = run(python(source), secrets={"TOKEN": SECRET, "UNSET": ""}, **options)
    assert run.text("trial/stdout.log") == capsys.readouterr().out == "14 ***\n"
    assert run.text("trial/stderr.log") == '"***" ***\n'
    assert run.text("trial/artifacts/kept.txt") == "key=***"
    assert trial["reported"] == {"token": "***", "***": 1}
    assert "word" not in json.dumps(trial)


def test_a_secret_is_in_no_command_line(run):
    run("cat /proc/$$/cmdline /proc/$PPID/cmdline > lines", secrets={"TOKEN": SECRET})
    assert "subreaper.py" in run.text("lines")
    assert SECRET not in run.text("lines")


def test_a_secret_too_short_to_mask_is_refused(run):
    trial = run("touch ran", secrets={"PIN": "12"})
    assert "the secret PIN has fewer than 4 characters" in trial["error"]
    assert not (run.folder / "ran").exists()


def mask(secrets, data, more_follows=False):
    """The masked data, and the end that is held back."""
    spans, safe = secrets.split(data, more_follows=more_follows)
    return masked(data[:safe], spans), data[safe:]


def test_each_line_of_a_key_is_masked():
    secrets = Secrets(["MIIEvQIBADANBgkqhkiG9w0B\nAQEFAASCBKcwggSjAgEAAoIB\n"])
    assert mask(secrets, b"bad line: AQEFAASCBKcwggSjAgEAAoIB\r\n")[0] == b"bad line: ***\r\n"


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.text("ab", max_size=7)))
def test_masking_does_not_depend_on_where_the_stream_is_cut(chunks):
    secrets = Secrets(["abab", "ababba"])
    written = held = b""
    for chunk in chunks:
        clean, held = mask(secrets, held + chunk.encode(), more_follows=True)
        written += clean
    written += mask(secrets, held)[0]
    assert written == mask(secrets, "".join(chunks).encode())[0]
    assert b"abab" not in written


AWKWARD = [
    'it\'s a "t0k/en"+$x\\y&<ä>',
    "'quoted''twice'",
    "first line!\n\tsecond  one\nend",
    "пароль😀",
]
SHELL = 'set -x; : "$T"; : $T; X=$T; set +x; export -p; set; printf "%q\\n" "$T"; echo $T'
WORDS = re.compile(rb"t0k|quoted|twice|first|second|\xd0|\\320|%d0|\\u043", re.IGNORECASE)


@pytest.mark.parametrize("secret", AWKWARD)
def test_every_ordinary_escaping_is_masked(secret):
    escapings = [
        *(str, repr, ascii, json.dumps, html.escape, shlex.quote, re.escape, quote, quote_plus),
        lambda text: repr(text.encode()),
        lambda text: json.dumps(text, ensure_ascii=False).replace("/", "\\/"),
        lambda text: json.dumps(text).replace("<", "\\u003C").replace("&", "\\u0026"),
        lambda text: re.sub("%..", lambda escape: escape[0].lower(), quote_plus(text)),
        lambda text: text.encode("ascii", "xmlcharrefreplace").decode(),
        lambda text: text.replace('"', '""').replace("'", "''"),
        lambda text: " ".join(text.split()),
    ]
    texts = [escape(secret) for escape in escapings]
    texts += [escape(escape(secret)) for escape in (repr, json.dumps, html.escape, quote)]
    printed = [text.encode() for text in texts]
    for shell, locale in itertools.product(("dash", "bash"), ("C", "C.UTF-8")):
        if program := shutil.which(shell):
            env = {"T": secret, "LC_ALL": locale}
            script = f"exec 2>&1; {SHELL}"
            printed.append(subprocess.run([program, "-c", script], env=env, stdout=-1).stdout)
    secrets = Secrets([secret])
    for data in printed:
        clean = mask(secrets, data)[0]
        assert b"***" in clean and not WORDS.search(clean), clean


@pytest.mark.parametrize("user", ["a", "ab", "abc"])
def test_a_secret_is_masked_in_base64(user):
    header = base64.b64encode(f"{user}:{SECRET}".encode())
    assert len(mask(Secrets([SECRET]), header)[0].replace(b"***", b"")) <= 10


def test_masking_changes_no_number_that_is_read(run):
    command = (
        "echo rate 81234.5; echo count 1234; echo pin=$PIN; echo total images/sec: 51234.25; "
        "printf 'begin step12345\\nmetric loss 0.1234\\nend\\n' > $RIGBENCH_EVENTS"
    )
    rules = {"rate": rule(r"rate (\S+)", most=5), "count": rule(r"count (\S+)")}
    trial = run(command, secrets={"PIN": "1234", "WORD": "rate"}, metrics=rules)
    wanted = {"rate": 81234.5, "count": 1234, "samples_per_second": 51234.25, "loss": 0.1234}
    assert trial["reported"] == wanted
    assert trial["phases"][0]["name"] == "step12345"
    assert "is 81234.5, above" in trial["error"]
    assert run.text() == "*** ***\ncount ***\npin=***\ntotal images/sec: ***\n"


def test_a_number_that_can_only_be_the_secret_is_not_stored(run):
    trial = run("echo id $ID", secrets={"ID": "123456789012"}, metrics={"n": rule(r"id (\d+)")})
    assert "123456789" not in json.dumps(trial)
    assert "one of the secrets" in trial["missing"]["n"]


def test_no_part_of_a_secret_is_left_where_a_text_is_cut(run):
    source = """
        import os
        from rigbench import metric, phase
        token, other = os.environ["TOKEN"], os.environ["OTHER"]
        metric("long", "x" * 480 + token); metric(token, float("nan"))
        print("x" * 60 + token, file=open(os.environ["RIGBENCH_EVENTS"], "w"), flush=True)
        print("loss", token)
        for name in (token, other):
            with phase("a"), phase(name): pass
    """
    secrets = {"TOKEN": "Zq7Kw/Zq7Kw'Zq7Kw_" * 4, "OTHER": "another secret"}
    trial = run(python(source), secrets=secrets, metrics={"loss": rule(r"loss \w\w(\S+)")})
    assert trial["reported"]["long"] == "x" * 480 + "***"
    assert "bad_event" in trial["flags"] and "loss" in trial["missing"]
    assert "7Kw" not in json.dumps(trial)
    assert {phase["name"] for phase in trial["phases"]} == {"a", "a/***", "a/****"}


def test_an_artifact_is_whole_or_its_fate_is_told(run):
    source = """
        import bz2, gzip, lzma, os, pickle, sqlite3, tarfile, zipfile
        os.chdir(os.environ["RIGBENCH_OUT"])
        token = os.environ["TOKEN"]
        for name, text in (("held", token), ("clean", "nothing")):
            data = (text * 50).encode()
            with open(name + ".pkl", "wb") as file: pickle.dump({"t": text}, file)
            with open(name + ".npy", "wb") as file: file.write(text.encode("utf-32-le"))
            with open(name + ".big", "wb") as file: file.write(bytes(2**20 - 3) + text.encode())
            for kind, module in (("gz", gzip), ("bz2", bz2), ("xz", lzma)):
                with module.open(f"{name}.{kind}", "wb") as file: file.write(data)
            with zipfile.ZipFile(name + ".npz", "w", zipfile.ZIP_DEFLATED) as file:
                file.writestr("a", data)
            with tarfile.open(name + ".tgz", "w:gz") as file: file.add(name + ".npz")
            base = sqlite3.connect(name + ".db")
            base.execute("create table t as select ?", [text]); base.close()
        open("rates.csv", "w").write("81234.5")
        open("key-" + token, "w").close()
    """
    kept, out = run.folder / "trial", run.folder / "out"
    kept.mkdir(), out.mkdir()
    secrets = {"TOKEN": "hf_Zq7Kw9", "PIN": "1234"}
    options = {"secrets": secrets, "folder": kept, "out": out, "cwd": out}
    trial = run(python(source), artifacts=["held.*", "clean.*", "*.csv"], **options)
    arrived = {path.name: path.read_bytes() for path in (kept / "artifacts").iterdir()}
    assert arrived == {path.name: path.read_bytes() for path in out.glob("clean.*")}
    assert len(arrived) == trial["missing"]["artifacts"].count("would corrupt it") == 9
    assert "rates.csv is withheld" in trial["missing"]["artifacts"]
    trial = run("true", artifacts=["key-*"], **{**options, "cwd": kept})
    assert trial["missing"]["artifacts"] == "key-*** is withheld, since its name holds a secret"


def test_a_secret_in_the_name_of_a_missing_figure_is_masked_beside_its_code_too(run):
    source = "import os, rigbench; rigbench.metric(os.environ['TOKEN'], float('nan'))"
    trial = run(python(source), secrets={"TOKEN": "correct-horse"})
    assert "***" in trial["missing"]
    assert trial["missing_codes"].keys() == trial["missing"].keys()
    assert "horse" not in json.dumps(trial)
