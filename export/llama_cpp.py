"""An export as one GGUF file, and llama.cpp's answers from that file."""

import json
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx
import torch
from litgpt import Config
from litgpt.model import build_rope_cache

from export.tokenizer import GPT2_SPLIT, QWEN2_SPLIT, split_rules
from litkiln.errors import UserError
from prepare.tokenizer import Tokenizer
from recipes.huggingface import LLAMA, NEOX, OLMO, QWEN2, counterpart, read_safetensors, swap_row_groups

# llama.cpp does not read a tokenizer's rules for splitting text. It has a list of them built in, by name.
SPLIT_NAMES: dict[tuple[str | None, ...], str] = {
    (GPT2_SPLIT,): "gpt-2",
    (r"\p{N}", GPT2_SPLIT): "smollm",
    (QWEN2_SPLIT,): "qwen2",
    (QWEN2_SPLIT.replace(r"|\p{N}|", r"|\p{N}{1,3}|"),): "llama-bpe",
}


def check_gguf_possible(config: Config, tokenizer: Tokenizer) -> None:
    try:
        import gguf  # noqa: F401
    except ImportError:
        raise UserError("--gguf needs the gguf package: pip install 'litkiln[gguf]'") from None
    if counterpart(config) in (QWEN2, OLMO) and config.head_size * config.n_head != config.n_embd:
        raise UserError("For this architecture llama.cpp needs head_size × n_head to be n_embd. Leave out --gguf.")
    split_name(tokenizer)


def split_name(tokenizer: Tokenizer) -> str:
    if (rules := split_rules(tokenizer)) not in SPLIT_NAMES:
        raise UserError(
            "llama.cpp would give other ids than this tokenizer. --gguf takes byte-level BPEs that split text as "
            "GPT-2's, SmolLM2's, Qwen2's or Llama 3's do. Leave out --gguf."
        )
    return SPLIT_NAMES[rules]


def write_gguf(folder: Path, config: Config, tokenizer: Tokenizer, name: str) -> None:
    import gguf

    family = counterpart(config)
    architecture = family.model_type.replace("_", "")
    writer = gguf.GGUFWriter(folder / "model.gguf", architecture)
    writer.add_name(name)
    writer.add_context_length(config.block_size)
    writer.add_block_count(config.n_layer)
    writer.add_embedding_length(config.n_embd)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.n_head)
    writer.add_head_count_kv(config.n_query_groups)
    writer.add_key_length(config.head_size)
    writer.add_value_length(config.head_size)
    writer.add_rope_dimension_count(config.rope_n_elem)
    writer.add_rope_freq_base(config.rope_base)
    if config.norm_class_name == "RMSNorm":
        writer.add_layer_norm_rms_eps(config.norm_eps)
    else:
        writer.add_layer_norm_eps(config.norm_eps)
    if family is NEOX:
        writer.add_parallel_residual(config.parallel_residual)
    if config.rope_adjustments:
        writer.add_tensor("rope_freqs.weight", rope_slowdown(config).numpy())
    add_tokenizer(writer, tokenizer, folder)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[architecture.upper()], config.n_layer)
    for key, tensor in read_safetensors(folder).items():
        if "query_key_value" in key:
            tensor = swap_row_groups(tensor, config.n_head, 3)
        elif family in (LLAMA, OLMO) and ("q_proj" in key or "k_proj" in key):
            # For these, llama.cpp rotates neighbouring features together, and not the two halves of a head.
            tensor = tensor.unflatten(0, (-1, 2, config.head_size // 2)).transpose(1, 2).flatten(0, 2)
        module, _, kind = key.rpartition(".")
        key = f"{names[module]}.{kind}"
        if tensor.ndim == 1:  # gains and biases must be float32
            writer.add_tensor(key, tensor.float().numpy())
        elif tensor.dtype == torch.bfloat16:  # which NumPy lacks
            writer.add_tensor(key, tensor.view(torch.uint8).numpy(), raw_dtype=gguf.GGMLQuantizationType.BF16)
        else:
            writer.add_tensor(key, tensor.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def rope_slowdown(config: Config) -> torch.Tensor:
    """By how much Llama 3's scaling divides each rotary frequency."""
    angles = []
    for scaling in (None, config.rope_adjustments):
        cos, sin = build_rope_cache(2, config.rope_n_elem, base=config.rope_base, extra_config=scaling)
        angles.append(torch.atan2(sin, cos)[1, : config.rope_n_elem // 2])
    return angles[0] / angles[1]


def add_tokenizer(writer: Any, tokenizer: Tokenizer, folder: Path) -> None:
    from gguf import TokenType

    saved = json.loads(tokenizer.definition)
    tokens = [(f"[unused{number}]", TokenType.UNUSED) for number in range(tokenizer.vocab_size)]
    for text, number in saved["model"]["vocab"].items():
        tokens[number] = text, TokenType.NORMAL
    for added in saved["added_tokens"]:
        tokens[added["id"]] = added["content"], TokenType.CONTROL if added["special"] else TokenType.USER_DEFINED
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(split_name(tokenizer))
    writer.add_token_list([text for text, _ in tokens])
    writer.add_token_types([int(kind) for _, kind in tokens])
    writer.add_token_merges([" ".join(pair) for pair in saved["model"]["merges"]])
    generation = json.loads((folder / "generation_config.json").read_bytes())
    stops, bos_id = generation["eos_token_id"], generation["bos_token_id"]
    writer.add_eos_token_id(stops[0])
    writer.add_eot_token_id(stops[-1])
    writer.add_bos_token_id(stops[0] if bos_id is None else bos_id)  # left unset, it would be token 11
    writer.add_add_bos_token(bos_id is not None)
    writer.add_chat_template(tokenizer.chat_template)


@contextmanager
def llama_server(file: Path) -> Iterator[httpx.Client]:
    """llama.cpp's server with `file` loaded, on a socket that only this user can reach."""
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+", errors="replace") as log:
        socket = f"{scratch}/llama.sock"
        options = f"--ctx-size 256 --parallel 1 --n-gpu-layers 0 --threads {torch.get_num_threads()}".split()
        server = subprocess.Popen(["llama-server", "--model", file, "--host", socket, *options], stdout=log, stderr=log)
        try:
            with httpx.Client(transport=httpx.HTTPTransport(uds=socket), base_url="http://localhost") as client:
                client.timeout = httpx.Timeout(600)
                while not is_ready(client):
                    if server.poll() is not None:
                        log.seek(0)
                        reason = next((line.strip() for line in log if "error" in line), "it stopped")
                        raise UserError(f"llama.cpp could not load the GGUF file ({reason}). Try a newer release.")
                    time.sleep(0.05)
                yield client
        finally:
            server.kill()
            server.wait()


def is_ready(client: httpx.Client) -> bool:
    with suppress(httpx.TransportError):
        return client.get("/health").is_success
    return False


def tokenize(client: httpx.Client, text: str) -> list[int]:
    return client.post("/tokenize", json={"content": text}).raise_for_status().json()["tokens"]


def likeliest_next(client: httpx.Client, ids: list[int]) -> dict[int, float]:
    """The log-probabilities of the ten likeliest next tokens, best first."""
    # The server reports nothing for a token that is half a character, so make it emit a letter.
    # The probabilities are taken before that bias.
    request = {"prompt": ids, "n_predict": 1, "n_probs": 10, "temperature": 0, "logit_bias": [["a", 1e4]]}
    reply = client.post("/completion", json=request).raise_for_status().json()
    return {token["id"]: token["logprob"] for token in reply["completion_probabilities"][0]["top_logprobs"]}
