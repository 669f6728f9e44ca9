import pytest

from tests.support.project import write_project
from tests.support.wheel import write_wheel

WHEEL = "tiny-1.0-py3-none-any.whl"


@pytest.mark.parametrize(
    ("line", "planned"),
    [
        ("cpus: 0-3", [0, 1, 2, 3]),
        ("cpus: 0,1", [0, 1]),
        ("cpus: 1,100", [1, 100]),
        ("cpus: '0, 2,4 - 5'", [0, 2, 4, 5]),
        ("cpus: [0-1, 1, 8]", [0, 1, 8]),
        ("cpus: 0-6:3", [0, 3, 6]),
        ("cpus: All", None),
        ("numa: 0", [0]),
        ("cwd: ./a\\b/", "a/b"),
        ("cwd: .", None),
        ("cwd: $HOME/a", "~/a"),
        ("python: ~/env", "~/env"),
        ("python: 3.10", "python3.10"),
        ("python: ml", "ml"),
    ],
)
def test_each_spelling(cases, line, planned):
    assert cases(line)[0].get(line.partition(":")[0]) == planned


@pytest.mark.parametrize(
    "line",
    ["cpus: 3-1", "cpus: 0.5", "cpus: -1", "cpus: 0-99999", "numa: ','", "cwd: a/../..", "cwd: $A"],
)
def test_a_wrong_value_is_refused_with_its_line(refusal, one_workload, line):
    assert refusal(one_workload(line)).startswith(f"spec.yml:2: {line.partition(':')[0]}: ")


def test_an_axis_pins_only_through_the_key(cases):
    axis = "matrix: {cpus: [0, '0,1', all]}"
    assert [case.get("cpus") for case in cases(axis)] == [None] * 3
    pinned = cases(axis + '\ncpus: "{{ cpus }}"')
    assert [case.get("cpus") for case in pinned] == [[0], [0, 1], None]


def test_a_relative_python_starts_at_the_specs_folder(cases, tmp_path):
    assert cases("python: .venv")[0]["python"] == str(tmp_path / ".venv")


@pytest.mark.parametrize("cwd", ["/data", "~/data"])
def test_a_cwd_may_not_leave_the_revision_unused(cases, refusal, one_workload, cwd):
    keys = f"source: {{git: .}}\ncwd: {cwd}"
    assert "cwd: the commands would not see the revision" in refusal(one_workload(keys))
    for reaches_it in ("pip: [.]", "image: i"):
        assert cases(f"{keys}\n{reaches_it}")[0]["cwd"] == cwd


@pytest.mark.parametrize(
    ("top", "own", "option", "expected"),
    [
        ("python: /top", "pip: [six]", None, (None, ["six"])),
        ("python: /top", "pip: []", None, ("/top", [])),
        ("python: /top\npip: []", "warmup: 1", None, ("/top", [])),
        ("python: /top", "image: i", None, (None, [])),
        ("pip: [six]", "python: /own", None, ("/own", [])),
        ("pip: [six]", "pip: [absent.txt]", "/option", ("/option", [])),
        ("python: /top", "python: /own", "/option", ("/option", [])),
    ],
)
def test_the_nearest_python_or_pip_holds(plan, one_workload, top, own, option, expected):
    [case] = plan(f"{top}\n{one_workload(own)}", python=option)["cases"]
    assert (case.get("python"), case["pip"]) == expected


def test_python_and_pip_in_one_place_are_refused(refusal, one_workload):
    both = "python: /env\npip: [six]\n"
    for text in (one_workload(both), both + one_workload("warmup: 1")):
        assert "give either `python:` or `pip:`" in refusal(text)


@pytest.fixture
def pip(cases, tmp_path):
    """The planned arguments, with <name> for an upload."""
    for folder in (tmp_path, tmp_path / "sub", tmp_path / "a b"):
        write_project(folder, 1)
    write_wheel(tmp_path, 1)
    (tmp_path / "lists").mkdir()
    (tmp_path / "lists/dev.txt").write_text("-e .\n-r ../r.txt\n-cpins.txt\n")
    (tmp_path / "lists/pins.txt").write_text("six==1\n")

    def pip(entries, listed="", more="", encoding="utf-8"):
        (tmp_path / "r.txt").write_text(listed, encoding)
        [case] = cases(f"pip: {entries}\n{more}")
        return " ".join(e if isinstance(e, str) else f"<{e['name']}>" for e in case["pip"])

    return pip


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("-e .", "-e <.>"),
        ("--editable=./sub  # why", "-e <sub>"),
        ('-e ".[a,b]"', "-e <.> [a,b]"),
        ("-e file:./sub#egg=mine", "-e <sub>"),
        ('-e "a b" --config-settings x=y', "-e <a b>  --config-settings x=y"),
        (".[a] ; os_name == 'posix'", "<.> [a]; os_name == 'posix'"),
        (".\\sub", "<sub>"),
        ("mine[a] @ file:sub", "<sub> [a]"),
        (f"{WHEEL} \\\n  --hash=sha256:0", f"<{WHEEL}>  --hash=sha256:0"),
        ("./w.whl; os_name == 'nt'", "./w.whl; os_name == 'nt'"),
        ("--no-index -f lists -f absent", "-f <lists>"),
        ("-r lists/dev.txt", "-r <lists/dev.txt> -e <.> -c <lists/pins.txt>"),
        ("sub\nsix>=1\n-e /opt/p\n-e git+ssh://g/a#egg=a\na @ https://h/a.zip\n${D}/a.whl", ""),
    ],
)
def test_what_a_requirements_file_names_is_shipped(pip, line, named):
    assert pip("r.txt", line) == f"-r <r.txt> {named}".strip()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_a_requirements_file_in_another_encoding(pip, encoding):
    assert pip("r.txt", "-e .  # é\r\n./sub\r\n", encoding=encoding) == "-r <r.txt> -e <.> <sub>"


def test_entries_name_projects_too(pip):
    assert pip("[-e ., 'sub/[a]', --find-links lists]") == ("-e <.> <sub> [a] --find-links <lists>")
    assert pip("[-rr.txt, --requirement=r.txt]") == "-r <r.txt> --requirement <r.txt>"


def test_a_missing_path_is_named_with_its_line(refusal, one_workload, tmp_path):
    (tmp_path / "r.txt").write_text("six\n-e .\n")
    assert refusal(one_workload("pip: r.txt")).startswith("spec.yml:2: pip: r.txt:2: . is not a f")


def test_with_a_source_the_working_copy_never_stands_in(pip, refusal, one_workload, tmp_path):
    source = "source: {git: .}"
    assert pip("['.[a]', absent.txt]", more=source) == "source:. [a] -r source:absent.txt"
    assert pip("r.txt", f"-e .\n-e sub\n{WHEEL}", source) == (
        f"-r source:r.txt --or-else <r.txt> --or-else <{WHEEL}>"
    )
    assert "is the working copy" in refusal(one_workload(f"pip: {tmp_path}/r.txt\n{source}"))
