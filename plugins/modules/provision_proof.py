#!/usr/bin/python
DOCUMENTATION = """
module: provision_proof
short_description: Prove that what a role set up works, and return the role's outcome
description: [Internal to rigbench's roles. In check mode nothing is run.]
options:
  of:
    description: The role.
    type: str
    required: true
    choices: [docker, msr, nvidia_driver, nvidia_runtime, pcm]
  given: {description: The proof's arguments., type: dict, default: {}}
"""

from ansible_collections.rigbench.lab.plugins.module_utils.rigbench_provision import serve

ARGUMENTS = {"of": {"required": True}, "given": {"type": "dict", "default": {}}}


def work(dry_run, of, given):
    from rigbench.provision import container_proofs, proofs

    prove = {
        "docker": container_proofs.prove_docker,
        "msr": proofs.prove_msr,
        "nvidia_driver": proofs.prove_nvidia_driver,
        "nvidia_runtime": container_proofs.prove_gpu_containers,
        "pcm": proofs.prove_pcm,
    }[of]
    try:
        state, detail, too_old = "ready", "" if dry_run else prove(**given), False
    except proofs.NothingToProve as absence:
        state, detail, too_old = "skipped", str(absence), isinstance(absence, proofs.TooOld)
    return {"state": state, "detail": detail, "too_old": too_old}


if __name__ == "__main__":
    serve(ARGUMENTS, work)
