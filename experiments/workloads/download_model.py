"""Puts a language model in the host's Hugging Face cache, and shows that it loads."""

from __future__ import annotations

import argparse
from contextlib import suppress

from transformers import AutoModelForCausalLM, AutoTokenizer


def load(name: str, *, chat: bool, offline: bool) -> None:
    """Loading fetches only the files it needs, where a snapshot holds every format."""
    if chat and not AutoTokenizer.from_pretrained(name, local_files_only=offline).chat_template:
        raise ValueError("it has no chat template, so choose a model that is tuned for chat")
    AutoModelForCausalLM.from_pretrained(name, dtype="auto", local_files_only=offline)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="its name on the hub, or a folder")
    parser.add_argument("--chat", action="store_true", help="its tokenizer and chat template too")
    arguments = parser.parse_args()
    name, chat = arguments.model, arguments.chat
    with suppress(OSError, ValueError):  # A host with no internet would wait for the hub.
        load(name, chat=chat, offline=True)
        raise SystemExit
    try:
        load(name, chat=chat, offline=False)
    except (OSError, ValueError) as error:
        raise SystemExit(
            f"cannot load {name} as a {'chat' if chat else 'causal language'} model: {error}\n"
            "On a host with no internet, copy the model there and add --set model=FOLDER"
        ) from None
