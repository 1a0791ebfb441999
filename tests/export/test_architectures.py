import json
import random
from pathlib import Path

import pytest
import torch
import transformers
from huggingface_hub import snapshot_download
from litgpt import GPT, Config
from transformers import AutoModelForCausalLM, AutoTokenizer

from export.command import export
from litkiln.errors import UserError
from recipes.huggingface import counterpart, read_huggingface

IDS = torch.randint(400, (2, 100), generator=torch.Generator().manual_seed(0))
LLAMA3_ROPE = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_seq_len": 64}
# Every setting of LitGPT's that changes what a dense model computes, with values other than the base shapes'.
CHANGES = {
    "name": ["my-Gemma", "my-OLMo", "phil-100m", "Qwen3-like"],
    "norm_class_name": ["LayerNorm", "RMSNorm"],
    "norm_eps": [1e-2],
    "norm_qk": [True],
    "norm_qk_type": ["olmo2"],
    "norm_1": [False],
    "norm_2": [False],
    "post_attention_norm": [True],
    "post_mlp_norm": [True],
    "parallel_residual": [True, False],
    "head_size": [6, 7, 16],
    "n_query_groups": [1, 2, 4],
    "bias": [True, False],
    "attn_bias": [True],
    "attention_scores_scalar": [3],
    "attention_logit_softcapping": [1.0],
    "sliding_window_size": [16],
    "rope_base": [50],
    "rotary_percentage": [0.25, 0.4, 1.0],
    "rope_condense_ratio": [2],
    "rope_adjustments": [{"factor": 2.0}, LLAMA3_ROPE],
    "rope_interleave": [True],
    "rope_local_base_freq": [100.0],
    "mlp_class_name": ["GptNeoxMLP", "LLaMAMLP", "GemmaMLP"],
    "gelu_approximate": ["tanh"],
    "scale_embeddings": [True],
    "lm_head_bias": [True],
    "final_logit_softcapping": [2.0],
    "padded_vocab_size": [400],
}


def assert_same_logits(folder, model):
    loaded, loading = AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True)
    assert not any(loading.values())
    torch.testing.assert_close(loaded(IDS).logits, model(IDS)[..., :400], atol=1e-4, rtol=0)
    return loaded


def as_litgpt(folder):
    config, weights = read_huggingface(folder)[:2]
    with torch.device("meta"):
        model = GPT(config)
    model.load_state_dict(weights, assign=True)
    model.cos, model.sin = model.rope_cache()
    return model.float(), torch.equal(model.lm_head.weight, model.transformer.wte.weight)


def test_each_family_is_its_standard_class_and_reads_back(family, make_checkpoint, tmp_path):
    checkpoint, model = make_checkpoint(family)
    export(checkpoint, tmp_path / "hf")
    assert type(assert_same_logits(tmp_path / "hf", model)) is getattr(transformers, f"{family}ForCausalLM")
    assert "auto_map" not in json.loads((tmp_path / "hf/config.json").read_text())
    torch.testing.assert_close(as_litgpt(tmp_path / "hf")[0](IDS), model(IDS)[..., :400])


def test_random_architectures_match_or_are_refused(family, make_checkpoint, tmp_path, monkeypatch):
    # The export's own check is off, so it cannot pass a wrong mapping off as a refusal.
    monkeypatch.setattr("export.parity.check_parity", lambda *_: [])
    rng, outcomes = random.Random(family), []
    singles = [{setting: value} for setting, values in CHANGES.items() for value in values]
    mixes = [{setting: rng.choice(CHANGES[setting]) for setting in rng.sample(list(CHANGES), 3)} for _ in range(20)]
    for number, changes in enumerate(singles + mixes):
        sizes = {"n_layer": rng.randint(1, 3), "n_embd": rng.choice([32, 64]), "intermediate_size": rng.randint(9, 70)}
        checkpoint, model = make_checkpoint(family, tied=rng.random() < 0.3, **sizes, **changes)
        try:
            export(checkpoint, tmp_path / str(number))
        except UserError as refusal:
            assert "no exact class" in str(refusal) and not (tmp_path / str(number)).exists()
            outcomes.append("refused")
        else:
            assert_same_logits(tmp_path / str(number), model)
            outcomes.append("matched")
    assert min(outcomes.count("matched"), outcomes.count("refused")) >= 12


@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [
        ("qwen25-0.5b", {"family": "Qwen2"}, "Qwen2"),
        ("own-tokenizer", {"attn_bias": True}, "Llama"),  # transformers 5.17 would split text wrongly for a Qwen2
        ("tiny", {"norm_qk": True}, "Qwen3"),
        ("Qwen3-mine", {}, "Llama"),
        ("phil-100m", {}, "Llama"),
        ("my-Gemma", {}, "Llama"),
        ("biased", {"bias": True}, "Llama"),
        ("long", {"rope_adjustments": LLAMA3_ROPE}, "Llama"),
    ],
)
def test_the_name_does_not_choose_the_class(name, settings, expected, make_checkpoint, tmp_path):
    checkpoint, model = make_checkpoint(name=name, **settings)
    export(checkpoint, tmp_path / "hf")
    assert type(assert_same_logits(tmp_path / "hf", model)).__name__ == f"{expected}ForCausalLM"


@pytest.mark.parametrize(
    "settings",
    [
        {"lm_head_bias": True},
        {"parallel_residual": True},
        {"shared_attention_norm": True},
        {"rotary_percentage": 0.25},
        {"rope_interleave": True},
        {"norm_class_name": "LayerNorm", "name": "olmo-x"},  # LitGPT gives this one gains and biases
        {"mlp_class_name": "LLaMAMoE"},
    ],
)
def test_a_refusal_names_the_setting(settings, make_config):
    setting, value = next(iter(settings.items()))
    with pytest.raises(UserError, match=f"{setting} is {value}"):
        counterpart(make_config(**settings))


def test_litgpts_presets():
    presets = {"OLMo-1B-hf": "Olmo", "Qwen2.5-0.5B": "Qwen2", "Qwen3-0.6B": "Qwen3", "pythia-14m": "GPTNeoX"}
    presets |= {"Llama-3.2-1B": "Llama"}
    assert {name: counterpart(Config.from_name(name)).name for name in presets} == presets
    with pytest.raises(UserError, match="norm_qk_type is olmo2"):
        counterpart(Config.from_name("OLMo-2-1124-7B"))


def save_transformers_model(folder, family, **settings):
    sizes = {"vocab_size": 400, "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2}
    sizes |= {"num_attention_heads": 4, "initializer_range": 0.2, "max_position_embeddings": 128, "eos_token_id": 0}
    heads = {} if family == "GPTNeoX" else {"num_key_value_heads": 2}
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(getattr(transformers, f"{family}Config")(**sizes | heads | settings))
    model.save_pretrained(folder, max_shard_size="60KB")
    return model.eval()


@pytest.mark.parametrize("tied", [False, True])
def test_reads_what_transformers_saved(family, tied, tmp_path):
    theirs = save_transformers_model(tmp_path, family, tie_word_embeddings=tied)
    ours, found_tied = as_litgpt(tmp_path)
    assert found_tied == tied
    torch.testing.assert_close(ours(IDS), theirs(IDS).logits, atol=1e-4, rtol=0)


def test_a_false_tie_does_not_lose_the_head(tmp_path, edit_json):
    theirs = save_transformers_model(tmp_path, "Qwen2")
    edit_json(tmp_path / "config.json", tie_word_embeddings=True)
    ours, tied = as_litgpt(tmp_path)
    assert not tied and torch.equal(ours.lm_head.weight, theirs.lm_head.weight)


@pytest.mark.parametrize(
    ("family", "change", "message"),
    [
        ("Olmo", {"clip_qkv": 8.0}, "clip_qkv"),
        ("Llama", {"hidden_act": "relu"}, "hidden_act"),
        ("Llama", {"rope_parameters": {"rope_type": "linear", "factor": 2.0, "rope_theta": 1e4}}, "rope_scaling"),
        ("Qwen2", {"use_sliding_window": True}, "use_sliding_window"),
        ("Llama", {"model_type": "gpt2"}, "is a gpt2 model"),
        ("Llama", {"intermediate_size": 64}, "do not fit its config.json"),
        ("Llama", {"num_hidden_layers": 1}, "do not fit its config.json"),
    ],
)
def test_refuses_to_read_what_litgpt_cannot_compute(family, change, message, tmp_path, edit_json):
    save_transformers_model(tmp_path, family)
    edit_json(tmp_path / "config.json", **change)
    with pytest.raises(UserError, match=message):
        read_huggingface(tmp_path)


@torch.no_grad()
def test_smollm2_has_the_same_logits_in_litgpt():
    try:
        folder = Path(snapshot_download("HuggingFaceTB/SmolLM2-135M", allow_patterns=["*.json", "*.safetensors"]))
    except OSError:
        pytest.skip("SmolLM2-135M cannot be downloaded here")
    ids = AutoTokenizer.from_pretrained(folder)("The capital of France is", return_tensors="pt").input_ids
    ours, tied = as_litgpt(folder)
    theirs = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    assert tied
    torch.testing.assert_close(ours(ids), theirs(ids).logits, atol=1e-3, rtol=0)
