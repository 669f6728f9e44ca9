"""Generates text with a Hugging Face language model, from prompts of a fixed length."""

from __future__ import annotations

import statistics
import time

import torch
from protocol import positive, report, step_options, time_steps
from torch_harness import count_parameters, device_of, open_device, synchronise
from transformers import AutoModelForCausalLM, GenerationConfig


class Stopwatch:
    """A streamer. generate() hands it the prompts, then each token once it is in main memory."""

    def __init__(self) -> None:
        self.started = time.perf_counter()
        self.arrivals: list[float] = []

    def put(self, _tokens: torch.Tensor) -> None:
        self.arrivals.append(time.perf_counter())

    def end(self) -> None:
        del self.arrivals[0]  # The prompts.


def main() -> None:
    parser = step_options(None, tasks=["infer"])
    parser.add_argument("--prompt-tokens", type=positive, required=True)
    parser.add_argument("--new-tokens", type=positive, required=True)
    parser.add_argument(
        "--dtype", choices=["auto", "float32", "float16", "bfloat16"], required=True
    )
    options = parser.parse_args()

    device = open_device(options.device)
    # download_model.py has fetched it, so that no trial waits for the network.
    model = AutoModelForCausalLM.from_pretrained(
        options.model, dtype=options.dtype, local_files_only=True
    ).to(device)
    config = model.config.get_text_config()
    length = options.prompt_tokens + options.new_tokens
    if length > (getattr(config, "max_position_embeddings", None) or length):
        raise SystemExit(
            f"{options.model} takes {config.max_position_embeddings} tokens, not {length}: "
            "shorten the prompt or the reply"
        )
    prompts = torch.randint(config.vocab_size, (options.batch, options.prompt_tokens))
    # In place of the model's own settings: greedy, and with no end-of-text token to stop at.
    model.generation_config = GenerationConfig(max_new_tokens=options.new_tokens, do_sample=False)
    replies: list[Stopwatch] = []

    def step() -> None:
        replies.append(Stopwatch())
        inputs = prompts.to(device)
        model.generate(inputs, attention_mask=torch.ones_like(inputs), streamer=replies[-1])
        if (made := len(replies[-1].arrivals)) != options.new_tokens:
            raise SystemExit(f"{options.model} made {made} tokens, not {options.new_tokens}")

    time_steps(
        step,
        lambda: synchronise(device),
        options,
        on_gpu=device.type == "cuda",
        tokens_per_sample=options.new_tokens,
    )

    timed = replies[options.warmup_steps :]
    report(time_to_first_token_s=statistics.mean(r.arrivals[0] - r.started for r in timed))
    if options.new_tokens > 1:
        decoding_s = statistics.mean(r.arrivals[-1] - r.arrivals[0] for r in timed)
        report(time_between_tokens_s=decoding_s / (options.new_tokens - 1))
    with torch.no_grad():
        prompt = prompts[:1].to(device)
        loss = model(prompt, labels=prompt).loss.item()
    report(
        loss=loss,
        device=device_of(model),
        dtype=str(model.dtype).removeprefix("torch."),
        parameters=count_parameters(model),
    )


if __name__ == "__main__":
    main()
