"""Files as people save them, and files past the limits."""

import json
import os

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rigbench.errors import InputError
from rigbench.spec.description import describe
from rigbench.spec.experiment import load

SPEC = """\
name: Réseau à deux
repetitions: 10
workloads:
  - name: café crème 🔥
    matrix: {batch: [64, 256]}
    command: |
      echo {{ batch }} \\
        done
"""
AS_JSON = json.dumps(yaml.safe_load(SPEC), indent="\t")


@pytest.mark.parametrize(
    "content",
    [
        SPEC.encode("utf-8-sig"),
        SPEC.replace("\n", "\r\n").encode(),
        SPEC.replace("\n", "\r").encode(),
        SPEC.replace("\n", "\r\n").encode("utf-16"),
        b"\xfe\xff" + SPEC.encode("utf-16-be"),
        SPEC.encode("utf-16-le"),
        SPEC.encode("utf-16-be"),
        SPEC.encode("utf-32"),
        f"---\n{SPEC}---\n".encode(),
        SPEC.replace("repetitions: 10", 'Repetitions: "10"').encode(),
        SPEC.replace("[64, 256]", '["64", "256"]').encode(),
        SPEC.replace("café", "cafe\u0301").encode(),
        AS_JSON.encode(),
        AS_JSON.replace("{", '{"$schema": "spec.schema.json",', 1).encode("utf-16"),
    ],
    ids=range(14),
)
def test_every_way_to_save_a_spec_gives_the_same_plan(plan, content):
    clean = plan(SPEC)
    assert clean["experiment"] == "Réseau à deux"
    assert clean["cases"][1]["command"] == "echo 256 \\\n  done\n"
    assert plan(content) == clean


def test_the_pure_python_parser_gives_the_same_plan(plan, monkeypatch):
    clean = plan(SPEC)
    monkeypatch.delattr(yaml, "CSafeLoader", raising=False)
    assert plan(SPEC) == plan(AS_JSON.encode()) == clean


def test_merge_keys_fill_in_what_a_workload_leaves_out(plan):
    first, second = plan("""
        x-quick: &quick {warmup: 0, timeout: 5}
        x-common: &common {command: run, warmup: 7, gpus: 2}
        workloads:
          - {<<: [*quick, *common], name: a}
          - {gpus: 1, <<: *common, name: b}
    """)["cases"]
    assert (first["warmup"], first["timeout_s"], first["gpus"]) == (0, 5, 2)
    assert (second["warmup"], second["timeout_s"], second["gpus"]) == (7, None, 1)


@pytest.mark.parametrize(
    ("content", "line", "words"),
    [
        (b"# nothing\n", 1, "empty"),
        (b"- a\n- b\n", 1, "a map with `workloads:`"),
        (b"name: a\n", 1, "needs `workloads:`"),
        (b"workloads: []\n", 1, "empty"),
        (b"workloads:\n  a: {command: x}\n", 2, "- name:"),
        (b"workloads:\n  - echo\n", 2, "a name and a command"),
        (b"workloads:\n  - name: a\n", 2, "needs `command:`"),
        (b"name: a\nidle: 1\nname: b\n", 3, "duplicate key 'name', first on line 1"),
        (b"name: a\nName: b\n", 2, "duplicate key"),
        (b"name: a\n---\nname: b\n", 3, "second document"),
        (b"idle: 1\nname: caf\xe9\n", 2, "UTF-8"),
        (b"idle: 1\nname: a\x1b[0m\n", 2, "control character"),
        (b'name: "a\\0"\n', 1, "NUL"),
        (b"vars:\n\ta: 1\n", 2, "not tabs"),
        (b"```yaml\nname: a\n```\n", 1, "remove the ```"),
        ("name:\xa0a\nidle: 1\n".encode(), 1, "no-break space"),
        (b"name:a\nidle: 1\n", 1, "space after the colon"),
        (b'{\n // note\n "name": "a"\n}', 2, "comment starts with #"),
        (b"idle: 1\nname: {{ a }}\n", 2, "put quotes"),
        (b"idle: 1\nname: {{ a }} b\n", 2, "put quotes"),
        (b"idle: 1\npip: [torch=={{ a }}]\n", 2, "put quotes"),
        (b"idle: 1\nname: a: b\n", 2, "holds ': '"),
        (b'name: "\\d+"\n', 1, "single quotes"),
        (b"pip: [a, b\n", 1, "brackets"),
        (b"pip: *txt\n", 1, "no complete anchor"),
        (b"vars: &a {b: *a}\n", 1, "no complete anchor"),
        (b"name: !!python/name:os.getcwd ''\n", 1, "tag"),
        (b"vars: {<<: 1}\n", 1, "merges a map"),
    ],
)
def test_a_broken_file_is_refused_with_its_line_and_cause(refusal, content, line, words):
    message = refusal(content)
    assert message.startswith(f"spec.yml:{line}: ")
    assert words in message


def _laughs(copy):
    levels = [f"x-{n}: &a{n} " + copy.replace("*", f"*a{n - 1}") for n in range(1, 30)]
    return "\n".join(["x-0: &a0 {k: v}", *levels])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("#" * 1_000_001, "1,000,000 bytes"),
        ("vars: " + "[" * 500_000, "32 levels"),
        (_laughs("[[[*]]]"), "32 levels"),
        (_laughs("[*, *, *, *]"), "50,000 values"),
        (_laughs("{<<: [*, *, *, *]}"), "50,000 values"),
        (f"x-a: &a {'t' * 900_000}\nvars: [{'*a, ' * 10}]", "50,000 values"),
        (
            "workloads: {name: a, command: b, matrix: {"
            + ", ".join(f"p{n}: {list(range(100))}" for n in range(9))
            + "}}",
            "10,000 cases",
        ),
    ],
    ids=["size", "depth", "alias depth", "aliases", "merges", "long aliases", "matrix"],
)
def test_a_spec_past_a_limit_is_refused(refusal, content, words):
    assert words in refusal(content.encode())


def test_only_a_regular_file_is_read(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path, words in ((tmp_path, "not a file"), (tmp_path / "pipe", "not a file")):
        with pytest.raises(InputError, match=words):
            load(path)
    with pytest.raises(InputError, match="cannot read the spec"):
        load(tmp_path / "absent.yml")


@settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=200,
    suppress_health_check=list(HealthCheck),
)
@given(
    st.lists(
        st.tuples(st.integers(0, len(SPEC)), st.integers(0, 6), st.text("{}[]:,-&*'\"#%\n\t 0a|")),
        min_size=1,
        max_size=3,
    )
)
def test_a_damaged_spec_gives_a_plan_or_a_message_with_a_line(write, edits):
    text = SPEC
    for at, length, insert in edits:
        text = text[:at] + insert + text[at + length :]
    path = write(text.encode())
    try:
        assert describe(load(path).plan({}, "h"))
    except InputError as error:
        assert str(error).removeprefix(f"{path}:")[0].isdigit()


def test_an_alias_means_the_last_anchor_of_its_name(cases):
    top = "x-a: [&a 1,&b 2]\nx-b: &a [*a, *b, *a, *b]\nvars: {all: *a}"
    [case] = cases("command: run {{ vars.all }}", top)
    assert case["command"] == "run 1 2 1 2"


def test_only_an_explicit_tag_makes_a_number_text(cases):
    [case] = cases("params: {a: !!str 0.5, b: 0.5, c: ! 0.5}")
    assert case["params"] == {"a": "0.5", "b": 0.5, "c": 0.5}
