"""Puts a language model in the host's Hugging Face cache, and shows that it loads."""

from __future__ import annotations

import argparse
from contextlib import suppress

from transformers import AutoModelForCausalLM

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="its name on the hub, or a folder")
    name = parser.parse_args().model
    with suppress(OSError, ValueError):  # A host with no internet would wait for the hub.
        AutoModelForCausalLM.from_pretrained(name, dtype="auto", local_files_only=True)
        raise SystemExit
    try:
        # Loading fetches only the files it needs, where a snapshot holds every format.
        AutoModelForCausalLM.from_pretrained(name, dtype="auto")
    except (OSError, ValueError) as error:
        raise SystemExit(
            f"cannot load {name} as a causal language model: {error}\n"
            "On a host with no internet, copy the model there and add --set model=FOLDER"
        ) from None
