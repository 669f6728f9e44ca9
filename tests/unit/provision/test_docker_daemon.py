import json

import pytest

from rigbench.errors import InputError, RigbenchError
from rigbench.provision.docker_daemon import configure

NVIDIA = {"nvidia": "nvidia-container-runtime"}
CONTAINERD = {"containerd-snapshotter": True}


@pytest.fixture
def file(tmp_path, program):
    """The file of a running engine, which does not start while the file holds "bad"."""
    path = tmp_path / "daemon.json"
    script = f'case "$1" in is-active) echo active ;; restart) ! grep -q bad {path} ;; esac'
    program("systemctl", script)
    program("docker", "")
    return path


def merge(file, settings=None, runtimes=None, **options):
    options = {"stop_containers": False, "dry_run": False, "file": file} | options
    return configure(settings or {}, runtimes or {}, **options)


def restarts(program):
    return program.calls().count("systemctl restart docker")


@pytest.mark.parametrize("step", [1, -1])
def test_data_root_is_kept_in_either_order(file, step):
    file.write_text('\ufeff{\r\n"data-root": "/big", "features": {"buildkit": true}}')
    changes = [({"log-driver": "local"}, {}), ({"features": {"cdi": True}}, NVIDIA)]
    for settings, runtimes in changes[::step]:
        assert merge(file, settings, runtimes)
    assert json.loads(file.read_text()) == {
        "data-root": "/big",
        "log-driver": "local",
        "features": {"buildkit": True, "cdi": True},
        "runtimes": {"nvidia": {"args": [], "path": "nvidia-container-runtime"}},
    }


@pytest.mark.parametrize(
    ("present", "settings", "features"),
    [
        ({}, {"data-root": "/big"}, {"containerd-snapshotter": False}),
        ({"data-root": "/old"}, {"data-root": "/big"}, {"containerd-snapshotter": False}),
        ({}, {"data-root": "/big", "features": CONTAINERD}, CONTAINERD),
        ({"features": CONTAINERD}, {"data-root": "/big"}, CONTAINERD),
        # Another store would hide the images that this engine has.
        ({"data-root": "/big"}, {"data-root": "/big", "debug": True}, None),
    ],
)
def test_images_follow_a_new_data_root_unless_a_store_was_chosen(file, present, settings, features):
    file.write_text(json.dumps(present))
    assert merge(file, settings)
    assert json.loads(file.read_text()).get("features") == features
    assert not merge(file, settings)


def test_an_older_form_of_the_runtime_counts_and_nothing_restarts(file, program):
    text = '{"runtimes":{"nvidia":{"path":"/usr/bin/nvidia-container-runtime","runtimeArgs":[]}}}'
    file.write_text(text)
    assert not merge(file, runtimes=NVIDIA)
    assert (file.read_text(), program.calls()) == (text, [])


@pytest.mark.parametrize("text", [b'{"a": 1,}', b"[]", b"// note\n{}", b"\xff\xfe{\x00}\x00"])
def test_a_file_that_does_not_parse_is_refused_untouched(file, program, text):
    file.write_bytes(text)
    with pytest.raises(InputError, match="left as it is"):
        merge(file, runtimes=NVIDIA)
    assert (file.read_bytes(), program.calls()) == (text, [])


@pytest.mark.parametrize("before", ['{ "data-root" : "/big" }', None])
def test_if_docker_does_not_restart_the_old_file_is_put_back(file, program, before):
    if before:
        file.write_text(before)
    with pytest.raises(RigbenchError, match="was put back, and it runs as before"):
        merge(file, {"bad": 1})
    assert (file.read_text() if file.exists() else None) == before
    assert restarts(program) == 2


def test_a_stopped_engine_does_not_keep_a_file_that_it_cannot_start_on(file, program):
    script = f"is-active) exit 3 ;; show) echo loaded ;; restart) ! grep -q bad {file} ;;"
    program("systemctl", f'case "$1" in {script} esac')
    with pytest.raises(RigbenchError, match="was put back"):
        merge(file, {"bad": 1})
    assert not file.exists()


def test_an_engine_that_can_validate_is_not_stopped_for_a_bad_key(file, program):
    program("dockerd", '[ "$1" = --help ] && echo --validate || { echo unknown key >&2; exit 1; }')
    with pytest.raises(RigbenchError, match="put back: unknown key"):
        merge(file, {"bad": 1})
    assert (file.exists(), restarts(program)) == (False, 0)


def test_running_containers_are_stopped_only_with_leave(file, program):
    program("docker", "echo training")
    with pytest.raises(RigbenchError, match="would stop training"):
        merge(file, runtimes=NVIDIA)
    assert not file.exists()
    merge(file, runtimes=NVIDIA, stop_containers=True)
    assert restarts(program) == 1


def test_a_linked_private_file_stays_linked_and_private(file):
    real = file.with_name("managed.json")
    real.touch(0o600)
    file.symlink_to(real)
    merge(file, runtimes=NVIDIA)
    assert file.is_symlink()
    assert (real.stat().st_mode & 0o777, "nvidia" in real.read_text()) == (0o600, True)


def test_a_dry_run_touches_nothing(file, program):
    assert merge(file, runtimes=NVIDIA, dry_run=True)
    assert (file.exists(), program.calls()) == (False, [])
