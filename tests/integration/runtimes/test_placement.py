import os

CPU = max(os.sched_getaffinity(0))


def kept(result):
    return os.listdir(result["request"].folder / "artifacts")


def test_a_container_starts_in_its_folder_and_pinned(run, tmp_path):
    (tmp_path / "cwd/it's").mkdir()
    (tmp_path / "cwd/it's/given").write_text("given\n")
    command = "cat given /proc/self/status; touch made"
    result = run(command, start_in="it's", artifacts=["made"], cpus=[CPU], numa=[0])
    lines = {"given", f"Cpus_allowed_list:\t{CPU}", "Mems_allowed_list:\t0"}
    assert lines <= set(result["stdout"].splitlines())
    assert kept(result) == ["made"]


def test_an_absolute_folder_is_the_images_or_else_the_hosts(run, tmp_path):
    assert run("ls", start_in="/usr")["stdout"].split() == ["bin", "lib"]
    (tmp_path / "mine").mkdir()
    result = run("pwd > made", start_in=str(tmp_path / "mine"), artifacts=["made"])
    assert (tmp_path / "mine/made").read_text() == f"{tmp_path}/mine\n"
    assert kept(result) == ["made"]


def test_a_missing_folder_is_not_made(run, tmp_path):
    (tmp_path / "cwd/code/small").mkdir(parents=True)
    error = run("true", start_in="code/smal/x")["error"]
    assert "there is no folder" in error
    assert error.endswith("/code has small")
