import os

import pytest


@pytest.fixture(autouse=True)
def project(tmp_path):
    for name in ("train.py", "src/a.py", "src/b.py", "box/Dockerfile", "requirements.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()


def test_files_keep_their_place_below_the_spec(cases, tmp_path, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside") / "net.py"
    outside.touch()
    relative = os.path.relpath(outside, tmp_path)
    (case,) = cases(rf"files: [./train.py, src\a.py, src/*.py, box/, {relative}]")
    assert {each["name"]: each["source"] for each in case["files"]} == {
        **{name: str(tmp_path / name) for name in ("train.py", "src/a.py", "src/b.py", "box")},
        "net.py": str(outside),
    }
    assert len(case["files"]) == 5


def test_two_files_cannot_arrive_under_one_name(refusal, one_workload, tmp_path_factory):
    other = tmp_path_factory.mktemp("outside") / "train.py"
    other.touch()
    assert "arrive as 'train.py'" in refusal(one_workload(f"files: [train.py, {other}]"))


def test_pip_entries_become_pips_arguments(cases, tmp_path):
    (case,) = cases("""
        pip:
          - torch==2.13.0+cpu
          - numpy >=1.26,<3 ; python_version >= "3.9"
          - net @ https://example.org/net.zip
          - git+https://example.org/a.git@v1
          - --index-url https://example.org/simple?a=b
          - ./src
          - requirements.txt
          - -c requirements.txt
    """)
    listed = {"source": str(tmp_path / "requirements.txt"), "name": "requirements.txt"}
    assert case["pip"] == [
        "torch==2.13.0+cpu",
        'numpy >=1.26,<3 ; python_version >= "3.9"',
        "net @ https://example.org/net.zip",
        "git+https://example.org/a.git@v1",
        *("--index-url", "https://example.org/simple?a=b"),
        {"source": str(tmp_path / "src"), "name": "src", "project_of": "spec.yml"},
        *("-r", listed, "-c", listed),
    ]


def test_a_build_folder_is_shipped(cases, tmp_path):
    (case,) = cases("build: box")
    assert case["container"]["build"]["folder"] == {"source": str(tmp_path / "box"), "name": "box"}


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("files: trian.py", "did you mean 'train.py'?"),
        ("files: nowhere/a.py", "paths start at the spec's folder"),
        ("files: '*.c'", "matches nothing"),
        ("files: /dev/null", "not a readable file or folder"),
        ("pip: torch=2.13", "not a requirement"),
        ("pip: torch numpy", "one an entry"),
        ("pip: [numpy>=1,<3]", "'<3' is not a requirement"),
        ("pip: ./absent", "not found"),
        ("build: src", "there is no src/Dockerfile"),
        ("build: box/Dockerfile", "name the folder"),
    ],
)
def test_a_wrong_path_or_requirement_is_refused(refusal, one_workload, line, words):
    message = refusal(one_workload(line))
    assert message.startswith("spec.yml:2: ")
    assert words in message
