"""The variables of the two runner roles, checked before anything changes."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self
from urllib.parse import urlsplit

import pydantic
from pydantic import AfterValidator, BeforeValidator, SecretStr

from rigbench.errors import InputError
from rigbench.spec import units


def _matching(pattern: str, wanted: str) -> AfterValidator:
    return AfterValidator(units.matching(pattern, wanted))


def _address(text: str) -> str:
    parts = urlsplit(text)
    plain = re.fullmatch(r"[!-~]+", text) and not re.search(r"[@?#]", text)
    if text and not (plain and parts.scheme in ("http", "https") and parts.hostname):
        # The value is left out, since it may hold a password.
        raise ValueError("must be an address like https://host/path, with no user or password")
    _ = parts.port  # Raises for one that is no number.
    return text.rstrip("/")


def _token(value: Any) -> str:
    text = str(value or "").strip().encode().decode("utf-8-sig")  # A file's text may have a BOM.
    if not re.fullmatch(r"[!-~]*", text):
        raise ValueError("must be the token alone, with no spaces or line breaks")
    return text


def _split(value: Any) -> Any:
    """`-e labels=a,b` arrives as one string."""
    if isinstance(value, (list, tuple)):
        value = ",".join(map(str, value))
    return [word.strip() for word in str(value or "").split(",") if word.strip()]


Trimmed = Annotated[str, BeforeValidator(lambda value: "" if value is None else str(value).strip())]
Lower = Annotated[Trimmed, AfterValidator(str.lower)]
Address = Annotated[Trimmed, AfterValidator(_address)]
Token = Annotated[SecretStr, BeforeValidator(_token)]
Label = Annotated[str, _matching(r"\w[\w.:=/+ -]{0,99}", "up to 100 letters, digits and .:=/+-_")]


class RunnerSettings(pydantic.BaseModel):
    """Each field is the role's variable of that name, less the role's prefix."""

    model_config = pydantic.ConfigDict(frozen=True)
    role: ClassVar[str]

    state: Literal["present", "absent"]
    url: Address
    api_token: Token
    name: Annotated[Trimmed, _matching(r"\w[\w.-]{0,63}", "up to 64 letters, digits and ._-")]
    labels: Annotated[list[Label], BeforeValidator(_split)]
    unix_groups: Annotated[list[str], BeforeValidator(_split)]
    version: Annotated[
        Lower,
        AfterValidator(lambda text: text.removeprefix("v")),
        _matching(r"\d+\.\d+\.\d+", "a release's three numbers, like 1.2.0"),
    ]
    sha256: Annotated[
        Lower,
        AfterValidator(lambda text: text.removeprefix("sha256:")),
        _matching(r"([0-9a-f]{64})?", "64 hexadecimal digits"),
    ]
    download_url: Annotated[Address, _matching(".+", "an address")]

    @classmethod
    def read(cls, given: Mapping[str, Any], variables: Mapping[str, Any]) -> Self:
        """Tokens come from `variables`, and never from a task's arguments, which Ansible logs."""
        tokens = {field: variables[f"{cls.role}_{field}"] for field in cls._tokens()}
        try:
            return cls(**{**given, **tokens})
        except pydantic.ValidationError as error:
            # Built by hand, because pydantic's own text quotes the values, tokens among them.
            faults = [
                (f"{cls.role}_{fault['loc'][0]}: " if fault["loc"] else "")
                + fault["msg"].removeprefix("Value error, ")
                for fault in error.errors()
            ]
            raise InputError("; ".join(faults)) from None

    def without_tokens(self) -> dict[str, Any]:
        return self.model_dump(exclude=self._tokens())

    @classmethod
    def _tokens(cls) -> set[str]:
        return {name for name, field in cls.model_fields.items() if field.annotation is SecretStr}


class GitHubSettings(RunnerSettings):
    role = "github_runner"

    url: Annotated[Address, AfterValidator(lambda text: text.removesuffix(".git"))]
    api_url: Address
    releases_url: Address
    group: Trimmed
    ephemeral: bool

    @pydantic.model_validator(mode="after")
    def _complete(self) -> Self:
        if not re.fullmatch(r"(/[\w.-]+){1,2}", urlsplit(self.url).path):
            raise ValueError(
                "github_runner_url must name a repository, organisation or enterprise, "
                "like https://github.com/OWNER/REPOSITORY"
            )
        if not self.api_token:
            raise ValueError(
                "set github_runner_api_token, from a vault or as GITHUB_RUNNER_API_TOKEN "
                "in the controller's environment"
            )
        return self


class GitLabSettings(RunnerSettings):
    role = "gitlab_runner"

    token: Token
    project: Trimmed
    group: Trimmed
    executor: Literal["docker", "shell"]
    image: Annotated[Trimmed, _matching(r"\w[\w.:/@-]*", "an image's name")]
    register_args: list[Trimmed]

    @pydantic.model_validator(mode="after")
    def _complete(self) -> Self:
        if self.api_token and self.token:
            raise ValueError("set gitlab_runner_api_token or gitlab_runner_token, not both")
        if not (self.api_token or self.token or self.state == "absent"):
            raise ValueError(
                "set gitlab_runner_api_token or gitlab_runner_token, from a vault or in capitals "
                "in the controller's environment"
            )
        if self.token and "glrt-" not in self.token.get_secret_value():
            # An access token given here by mistake would be sent to the host.
            raise ValueError(
                "gitlab_runner_token must be a runner's own token (glrt-...); "
                "an access token goes in gitlab_runner_api_token"
            )
        if self.project and self.group:
            raise ValueError("set gitlab_runner_project or gitlab_runner_group, not both")
        if any("glrt-" in argument for argument in self.register_args):
            raise ValueError("gitlab_runner_register_args go on a command line: no tokens there")
        return self
