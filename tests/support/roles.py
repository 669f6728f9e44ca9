"""Reading the roles' YAML files."""

import yaml

from rigbench.paths import project_root

ROLES = project_root() / "roles"


def role_file(role, folder, name="main"):
    file = ROLES / role / folder / f"{name}.yml"
    return yaml.safe_load(file.read_text()) if file.exists() else {}
