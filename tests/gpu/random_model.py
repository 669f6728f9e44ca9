"""Saves a language model with random weights, in a folder named as it is on the hub."""

import sys

# The arguments of GPT2Config that differ from its defaults.
SHAPES = {"distilbert/distilgpt2": {"n_layer": 6}}

if __name__ == "__main__":
    from transformers import GPT2Config, GPT2LMHeadModel

    GPT2LMHeadModel(GPT2Config(**SHAPES[sys.argv[1]])).save_pretrained(sys.argv[1])
