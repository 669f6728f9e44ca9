"""A Llama of random weights for llama-server, which needs no download. A token is a character."""

import string

import gguf
import numpy as np

# A token takes some milliseconds on one core.
LAYERS, WIDTH, HEADS, FEED_FORWARD = 4, 512, 8, 1536
TEMPLATE = (
    "{% for message in messages %}{{ message.role }} {{ message.content }} {% endfor %}"
    "{% if add_generation_prompt %}assistant {% endif %}"
)
VOCABULARY = {
    "<unk>": gguf.TokenType.UNKNOWN,
    "<s>": gguf.TokenType.CONTROL,
    "</s>": gguf.TokenType.CONTROL,
    **{f"<0x{byte:02X}>": gguf.TokenType.BYTE for byte in range(256)},
    **dict.fromkeys("▁" + string.ascii_letters, gguf.TokenType.NORMAL),
}


def write_model(path):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(2048)
    writer.add_block_count(LAYERS)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(FEED_FORWARD)
    writer.add_head_count(HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(list(VOCABULARY))
    writer.add_token_types(list(VOCABULARY.values()))
    writer.add_chat_template(TEMPLATE)
    for name, tensor in _tensors():
        writer.add_tensor(f"{name}.weight", tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _tensors():
    generator, ones = np.random.default_rng(0), np.ones(WIDTH, np.float32)

    def random(rows, columns=WIDTH):
        return generator.standard_normal((rows, columns), np.float32) * np.float32(0.02)

    yield "token_embd", random(len(VOCABULARY))
    for layer in range(LAYERS):
        for name in ("attn_norm", "ffn_norm"):
            yield f"blk.{layer}.{name}", ones
        for name in ("attn_q", "attn_k", "attn_v", "attn_output"):
            yield f"blk.{layer}.{name}", random(WIDTH)
        for name in ("ffn_gate", "ffn_up"):
            yield f"blk.{layer}.{name}", random(FEED_FORWARD)
        yield f"blk.{layer}.ffn_down", random(WIDTH, FEED_FORWARD)
    yield "output_norm", ones
    # Left to itself it writes only letters, as stray bytes would not be UTF-8.
    output = random(len(VOCABULARY))
    output[[not token.isalpha() for token in VOCABULARY]] = 0
    yield "output", output
