import pytest

from rigbench.ci.labels import labels_for
from rigbench.errors import InputError
from tests.support.ci_lab import read_settings, role_defaults
from tests.support.roles import role_file


def read(vendor, **given):
    given = {"url": "https://git.example.org/lab", "api_token": "hush", **given}
    named = {f"{vendor}_runner_{name}": value for name, value in given.items()}
    return read_settings(vendor, {**role_defaults(vendor), **named})


@pytest.mark.parametrize(
    ("vendor", "given", "message"),
    [
        ("github", {"url": "github.com/lab"}, "github_runner_url: must be an address"),
        ("github", {"url": "https://me:hush@github.com/lab"}, "no user or password"),
        ("github", {"url": "https://github.com"}, "must name a repository"),
        ("github", {"url": "https://github.com/lab/models/settings"}, "must name a repository"),
        ("github", {"api_token": None}, "GITHUB_RUNNER_API_TOKEN"),
        ("github", {"api_token": "Bearer hush"}, "the token alone"),
        ("github", {"name": "--replace"}, "github_runner_name"),
        ("github", {"labels": ["a;b"]}, "github_runner_labels"),
        ("github", {"ephemeral": "sometimes"}, "github_runner_ephemeral"),
        ("gitlab", {"version": 19.3}, "three numbers"),
        ("gitlab", {"sha256": "abc"}, "64 hexadecimal"),
        ("gitlab", {"token": "glrt-hush"}, "not both"),
        ("gitlab", {"api_token": ""}, "set gitlab_runner_api_token or"),
        ("gitlab", {"api_token": "", "token": "glpat-hush"}, "a runner's own token"),
        ("gitlab", {"project": "a/b", "group": "a"}, "not both"),
        ("gitlab", {"register_args": ["--token", "glrt-hush"]}, "no tokens there"),
    ],
)
def test_a_wrong_variable_is_named_and_no_token_shown(vendor, given, message):
    with pytest.raises(InputError, match=message) as failure:
        read(vendor, **given)
    assert "hush" not in str(failure.value)


def test_values_as_people_paste_them():
    pasted = read(
        "github",
        url=" https://git.example.org/lab/models.git/ ",
        api_token="\ufeffhush\r\n",
        labels="a, b,",
        version="V2.336.0",
        sha256="SHA256:" + "AB" * 32,
        ephemeral="False",
    )
    url = "https://git.example.org/lab/models"
    assert pasted == read("github", url=url, labels=["a", "b"], sha256="ab" * 32)
    assert "hush" not in repr(pasted)


@pytest.mark.parametrize(
    ("gpus", "labels"),
    [
        ([], ""),
        (["Tesla T4"], "gpu gpu-count-1 gpu-t4"),
        (["NVIDIA H100 80GB HBM3"] * 8, "gpu gpu-count-8 gpu-h100 gpu-h100-80gb-hbm3"),
        (["NVIDIA L40S", "NVIDIA GeForce RTX 4090"], "gpu gpu-count-2 gpu-rtx-4090 gpu-l40s"),
    ],
)
def test_labels_describe_the_gpus(gpus, labels):
    assert labels_for(gpus, ["rigbench"]) == ["rigbench", *labels.split()]


def test_every_supported_system_has_the_libraries_of_githubs_runner():
    github, facts = role_file("github_runner", "vars"), role_file("provision_facts", "vars")
    libraries = github["__github_runner_libraries"]
    assert list(libraries) == facts["__provision_facts_platforms"]
    assert libraries["Ubuntu_26.04"] == ["libicu78", "libssl3t64", "liblttng-ust1t64"]
