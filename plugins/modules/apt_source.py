#!/usr/bin/python
DOCUMENTATION = """
module: apt_source
short_description: Add an apt repository so that apt keeps working
description:
  - Internal to rigbench's roles. Supports check mode and diff.
  - Removes other entries for the same URL, and undoes everything if apt cannot use the repository.
options:
  name: {description: Names the source's and the key's file., type: str, required: true}
  url:
    description: The repository. Without it, O(components) are added to the distribution's mirror.
    type: str
  suite: {description: A release's codename or C(/) for a flat repository., type: str, default: /}
  components: {description: The components., type: list, elements: str, default: []}
  key_url: {description: Where the ASCII-armoured signing key is., type: str}
  advice: {description: What else to do if the repository cannot be used., type: str, default: ""}
"""

from ansible_collections.rigbench.lab.plugins.module_utils.rigbench_provision import serve

ARGUMENTS = {
    "name": {"required": True},
    "url": {},
    "suite": {"default": "/"},
    "components": {"type": "list", "elements": "str", "default": []},
    "key_url": {},
    "advice": {"default": ""},
}


def work(dry_run, name, url, suite, components, key_url, advice):
    from rigbench.errors import RigbenchError
    from rigbench.provision import apt_sources

    try:
        if url is None:
            edits = apt_sources.add_components(name, suite, components, dry_run=dry_run)
        else:
            edits = apt_sources.add_repository(
                name, url, suite, components, key_url or "", dry_run=dry_run
            )
    except RigbenchError as error:
        raise RigbenchError(f"{error} {advice}".strip()) from error
    return {"changed": bool(edits), "diff": edits.diff()}


if __name__ == "__main__":
    serve(ARGUMENTS, work)
