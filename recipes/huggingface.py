"""LitGPT's models as standard transformers classes, and back. The same tables serve both directions.

The class follows from the modules that a config builds, never from what the model is called.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from litgpt import GPT, Config
from safetensors import SafetensorError
from safetensors.torch import load_file

from litkiln.errors import UserError

# LitGPT's setting: transformers' setting
SIZES = {
    "n_layer": "num_hidden_layers",
    "n_embd": "hidden_size",
    "n_head": "num_attention_heads",
    "intermediate_size": "intermediate_size",
    "block_size": "max_position_embeddings",
}
HEADS = {"n_query_groups": "num_key_value_heads", "head_size": "head_dim"}
RMS_SETTINGS = SIZES | HEADS | {"norm_eps": "rms_norm_eps"}
LLAMA3_ROPE = {
    "factor": "factor",
    "low_freq_factor": "low_freq_factor",
    "high_freq_factor": "high_freq_factor",
    "original_max_seq_len": "original_max_position_embeddings",
}
ACTIVATIONS = {"none": "gelu", "tanh": "gelu_pytorch_tanh"}

# LitGPT's module: transformers' modules. {} is the layer.
LLAMA_MODULES = {
    "transformer.wte": ["model.embed_tokens"],
    "transformer.h.{}.norm_1": ["model.layers.{}.input_layernorm"],
    "transformer.h.{}.attn.qkv": [f"model.layers.{{}}.self_attn.{part}_proj" for part in "qkv"],
    "transformer.h.{}.attn.norm_q": ["model.layers.{}.self_attn.q_norm"],
    "transformer.h.{}.attn.norm_k": ["model.layers.{}.self_attn.k_norm"],
    "transformer.h.{}.attn.proj": ["model.layers.{}.self_attn.o_proj"],
    "transformer.h.{}.norm_2": ["model.layers.{}.post_attention_layernorm"],
    "transformer.h.{}.mlp.fc_1": ["model.layers.{}.mlp.gate_proj"],
    "transformer.h.{}.mlp.fc_2": ["model.layers.{}.mlp.up_proj"],
    "transformer.h.{}.mlp.proj": ["model.layers.{}.mlp.down_proj"],
    "transformer.ln_f": ["model.norm"],
    "lm_head": ["lm_head"],
}
NEOX_MODULES = {
    "transformer.wte": ["gpt_neox.embed_in"],
    "transformer.h.{}.norm_1": ["gpt_neox.layers.{}.input_layernorm"],
    "transformer.h.{}.attn.qkv": ["gpt_neox.layers.{}.attention.query_key_value"],
    "transformer.h.{}.attn.proj": ["gpt_neox.layers.{}.attention.dense"],
    "transformer.h.{}.norm_2": ["gpt_neox.layers.{}.post_attention_layernorm"],
    "transformer.h.{}.mlp.fc": ["gpt_neox.layers.{}.mlp.dense_h_to_4h"],
    "transformer.h.{}.mlp.proj": ["gpt_neox.layers.{}.mlp.dense_4h_to_h"],
    "transformer.ln_f": ["gpt_neox.final_layer_norm"],
    "lm_head": ["embed_out"],
}
VOCABULARY_TENSORS = ("transformer.wte.weight", "lm_head.weight")

# Settings that none of the classes has. They must keep LitGPT's defaults.
ABSENT = [
    *("norm_1", "norm_2", "post_attention_norm", "post_mlp_norm", "shared_attention_norm"),
    *("latent_attention", "sliding_window_size", "attention_scores_scalar", "attention_logit_softcapping"),
    *("rope_interleave", "rope_condense_ratio", "rope_local_base_freq", "rope_indices"),
    *("scale_embeddings", "lm_head_bias", "final_logit_softcapping", "first_k_dense_replace"),
]
GATED_BLOCK = {"mlp_class_name": "LLaMAMLP", "parallel_residual": False, "rotary_percentage": 1.0, "norm_qk": False}
RMS_BLOCK = GATED_BLOCK | {"norm_class_name": "RMSNorm"}
UNBIASED = {"bias": False, "attn_bias": False}


@dataclass(frozen=True)
class Counterpart:
    """A transformers class, in LitGPT's terms."""

    name: str
    model_type: str
    fixed: dict[str, Any]  # the values of LitGPT's settings that the class has built in
    settings: dict[str, str]  # the settings that it leaves open
    modules: dict[str, list[str]]

    @property
    def class_name(self) -> str:
        return f"{self.name}ForCausalLM"


LLAMA = Counterpart("Llama", "llama", RMS_BLOCK, RMS_SETTINGS | {"bias": "attention_bias"}, LLAMA_MODULES)
QWEN2 = Counterpart("Qwen2", "qwen2", RMS_BLOCK | {"bias": False, "attn_bias": True}, RMS_SETTINGS, LLAMA_MODULES)
QWEN3 = Counterpart(
    "Qwen3", "qwen3", RMS_BLOCK | UNBIASED | {"norm_qk": True, "norm_qk_type": "default"}, RMS_SETTINGS, LLAMA_MODULES
)
OLMO = Counterpart(
    "Olmo",
    "olmo",
    GATED_BLOCK | UNBIASED | {"norm_class_name": "LayerNorm", "norm_eps": 1e-5},
    SIZES | HEADS,
    LLAMA_MODULES,
)
NEOX = Counterpart(
    "GPTNeoX",
    "gpt_neox",
    {"mlp_class_name": "GptNeoxMLP", "norm_class_name": "LayerNorm", "norm_qk": False, "bias": True},
    SIZES | {"norm_eps": "layer_norm_eps", "parallel_residual": "use_parallel_residual"},
    NEOX_MODULES,
)
BY_MODEL_TYPE = {family.model_type: family for family in (LLAMA, QWEN2, QWEN3, OLMO, NEOX)}


def counterpart(config: Config) -> Counterpart:
    """The class that computes exactly what `config` does. Without one, the error names the settings in the way."""
    has_gains = getattr(config.norm_class(1), "weight", None) is not None
    if config.mlp_class_name == "GptNeoxMLP":
        family = NEOX
    elif not has_gains:
        family = OLMO
    elif config.norm_qk:
        family = QWEN3
    else:
        family = QWEN2 if config.attn_bias and not config.bias else LLAMA

    needed = {setting: getattr(Config, setting) for setting in ABSENT} | family.fixed
    if family is NEOX:
        needed |= {"n_query_groups": config.n_head, "head_size": config.n_embd // config.n_head}
    if family is not LLAMA or set(config.rope_adjustments or ()) != set(LLAMA3_ROPE):
        needed["rope_adjustments"] = None
    obstacles = [
        f"{setting} is {getattr(config, setting)} and would have to be {value}"
        for setting, value in needed.items()
        if getattr(config, setting) != value
    ]
    if family is NEOX and not has_gains:
        obstacles.append("name holds 'OLMo', for which LitGPT builds LayerNorm without gains")
    if family in (LLAMA, NEOX) and config.n_embd % config.n_head:
        obstacles.append("n_embd would have to be a multiple of n_head")
    if config.rope_n_elem % 2 or not config.rope_n_elem:
        obstacles.append(f"rotary_percentage × head_size is {config.rope_n_elem} and would have to be 2, 4, 6 ...")
    if obstacles:
        raise UserError(
            f"This architecture cannot be exported: transformers has no exact class for it. "
            f"For the nearest, {family.class_name}, {'; '.join(obstacles)}."
        )
    return family


def huggingface_settings(config: Config) -> dict[str, Any]:
    """The architecture's part of config.json, under the keys that transformers 4 and 5 both read."""
    family = counterpart(config)
    settings = {theirs: getattr(config, ours) for ours, theirs in family.settings.items()}
    settings |= {"hidden_act": "silu", "rope_theta": float(config.rope_base)}
    if family is LLAMA:
        settings["mlp_bias"] = config.bias
    if family is NEOX:
        settings["hidden_act"] = ACTIVATIONS[config.gelu_approximate]
        settings |= {"rotary_pct": config.rotary_percentage, "rotary_emb_base": settings.pop("rope_theta")}
    if config.rope_adjustments:
        scaling = {theirs: config.rope_adjustments[ours] for ours, theirs in LLAMA3_ROPE.items()}
        settings["rope_scaling"] = {"rope_type": "llama3", **scaling}
    return {"architectures": [family.class_name], "model_type": family.model_type, **settings}


def huggingface_weights(
    config: Config, weights: dict[str, torch.Tensor], vocab_size: int
) -> Iterator[tuple[str, torch.Tensor]]:
    """LitGPT's tensors under transformers' names, without the padding rows past `vocab_size`."""
    names = tensor_names(config)
    # LitGPT's RMSNorm multiplies by 1 + gain in a model whose name holds "Gemma".
    gains_start_at_zero = getattr(config.norm_class(1), "add_unit_offset", False)
    for name, tensor in weights.items():
        if name in VOCABULARY_TENSORS:
            tensor = tensor[:vocab_size]
        elif gains_start_at_zero and (".norm_" in name or ".ln_f." in name):
            tensor = tensor + 1
        if ".qkv." not in name:
            yield names[name][0], tensor
        elif len(names[name]) == 1:
            yield names[name][0], swap_row_groups(tensor, 3, config.n_head)
        else:
            heads = (config.n_head, config.n_query_groups, config.n_query_groups)
            yield from zip(names[name], tensor.split([count * config.head_size for count in heads]), strict=True)


def read_huggingface(folder: Path) -> tuple[Config, dict[str, torch.Tensor]]:
    """A Hugging Face folder as LitGPT's config and weights."""
    config, tied = read_huggingface_config(folder)
    stored = read_safetensors(folder)
    names = tensor_names(config)
    weights = {}
    for name, parts in names.items():
        if all(part in stored for part in parts):
            weights[name] = torch.cat([stored[part] for part in parts]) if len(parts) > 1 else stored[parts[0]]
            if ".qkv." in name and len(parts) == 1:
                weights[name] = swap_row_groups(weights[name], config.n_head, 3)
    embeddings, head = VOCABULARY_TENSORS
    if tied and embeddings in weights:
        # Some published models say that they are tied and store a head of their own. The weights know best.
        weights.setdefault(head, weights[embeddings])
    with torch.device("meta"):
        shapes = {name: tensor.shape for name, tensor in GPT(config).state_dict().items()}
    # Besides weights and biases, old files hold attention masks (`attention.bias`) and rotary tables.
    used = {part for name in shapes for part in names[name]}
    misfits = [key for key in stored if key not in used and re.search(r"(?<!attention)\.(weight|bias)$", key)]
    misfits += [names[name][0] for name, shape in shapes.items() if name not in weights or weights[name].shape != shape]
    if misfits:
        raise UserError(f"The weights in {folder} do not fit its config.json: see {misfits[0]}.")
    return config, weights


def read_huggingface_config(folder: Path) -> tuple[Config, bool]:
    from transformers import AutoConfig, PretrainedConfig  # slow to import, and most runs never need it

    if not (folder / "config.json").is_file():
        raise UserError(f"{folder} holds no config.json. Name the folder of a Hugging Face model.")
    model_type = PretrainedConfig.get_config_dict(folder)[0].get("model_type", "nameless")
    if not (family := BY_MODEL_TYPE.get(model_type)):
        raise UserError(f"{folder} is a {model_type} model. These can be read: {', '.join(BY_MODEL_TYPE)}.")
    theirs = AutoConfig.from_pretrained(folder).to_dict()  # with the class's defaults filled in
    rope = theirs["rope_parameters"]
    ours = family.fixed | {name: theirs[key] for name, key in family.settings.items() if key in theirs}
    ours |= {"vocab_size": theirs["vocab_size"], "padded_vocab_size": theirs["vocab_size"]}
    ours["rope_base"] = int(rope["rope_theta"])
    if family is NEOX:
        ours["rotary_percentage"] = rope["partial_rotary_factor"]
        ours["gelu_approximate"] = "none" if theirs["hidden_act"] == "gelu" else "tanh"
    if family is LLAMA and rope["rope_type"] == "llama3":
        ours["rope_adjustments"] = {name: rope[key] for name, key in LLAMA3_ROPE.items()}
    # "OLMo" in the name is how LitGPT is asked for LayerNorm without gains.
    config = Config(name="OLMo" if family is OLMO else family.name, **ours)

    exact = {
        "hidden_act": theirs["hidden_act"] == huggingface_settings(config)["hidden_act"],
        "rope_theta": rope["rope_theta"] == config.rope_base,
        "rope_scaling": rope["rope_type"] == "default" or config.rope_adjustments,
        "clip_qkv": not theirs.get("clip_qkv"),
        "use_sliding_window": not theirs.get("use_sliding_window"),
        "quantization_config": not theirs.get("quantization_config"),
    }
    if inexact := [key for key, holds in exact.items() if not holds]:
        raise UserError(f"LitGPT has no exact counterpart for {' and '.join(inexact)} in {folder / 'config.json'}.")
    return config, bool(theirs["tie_word_embeddings"])


def read_safetensors(folder: Path) -> dict[str, torch.Tensor]:
    single, index = folder / "model.safetensors", folder / "model.safetensors.index.json"
    if not single.is_file() and not index.is_file():
        raise UserError(f"{folder} holds no {single.name}. Save the model with transformers' save_pretrained.")
    try:
        files = [single.name] if single.is_file() else set(json.loads(index.read_bytes())["weight_map"].values())
        return {name: tensor for file in files for name, tensor in load_file(folder / file).items()}
    except (SafetensorError, ValueError) as error:
        raise UserError(f"The weights in {folder} are damaged ({error}). Download them again.") from None


def tensor_names(config: Config) -> dict[str, list[str]]:
    """Every tensor that a LitGPT model of this family may have, and the transformers tensors that it is made of."""
    return {
        f"{ours.format(layer)}.{kind}": [f"{module.format(layer)}.{kind}" for module in theirs]
        for ours, theirs in counterpart(config).modules.items()
        for layer in range(config.n_layer)
        for kind in ("weight", "bias")
    }


def swap_row_groups(tensor: torch.Tensor, outer: int, inner: int) -> torch.Tensor:
    """LitGPT stacks all queries, then all keys, then all values. GPT-NeoX keeps each head's three together."""
    return tensor.unflatten(0, (outer, inner, -1)).transpose(0, 1).flatten(0, 2)
