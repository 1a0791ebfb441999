import argparse
import json
from dataclasses import asdict
from pathlib import Path

import pytest
import tokenizers
import torch
import yaml
from litgpt import GPT, Config
from transformers import Qwen2Tokenizer

from prepare.bpe import train_bpe
from prepare.config import NewTokenizer
from prepare.tokenizer import Tokenizer

SMALL = {"n_layer": 2, "n_head": 4, "n_embd": 32, "intermediate_size": 48, "block_size": 128, "vocab_size": 400}
LLAMA = {
    "norm_class_name": "RMSNorm",
    "mlp_class_name": "LLaMAMLP",
    "bias": False,
    "parallel_residual": False,
    "rotary_percentage": 1.0,
}
SHAPES = {
    "Llama": LLAMA | {"n_query_groups": 2},
    "Qwen2": LLAMA | {"attn_bias": True, "n_query_groups": 2, "rope_base": 1_000_000},
    "Qwen3": LLAMA | {"norm_qk": True, "head_size": 16, "n_query_groups": 1},
    "Olmo": LLAMA | {"norm_class_name": "LayerNorm", "name": "my-OLMo"},
    "GPTNeoX": {"rotary_percentage": 0.5, "rope_base": 500},
}


@pytest.fixture(params=SHAPES)
def family(request):
    return request.param


@pytest.fixture(scope="session")
def tokenizer():
    return train_bpe(iter(Path(argparse.__file__).read_text().split("\n\n")), NewTokenizer(vocab_size=400))


@pytest.fixture(scope="session")
def qwen_like_tokenizer(tokenizer):
    bpe = tokenizers.Tokenizer.from_str(tokenizer.definition.replace("<|end|>", "<|endoftext|>"))
    theirs = Qwen2Tokenizer().backend_tokenizer
    bpe.normalizer, bpe.pre_tokenizer = theirs.normalizer, theirs.pre_tokenizer
    return Tokenizer(bpe.to_str(), {"eos_token": "<|endoftext|>"})


@pytest.fixture(scope="session")
def make_config():
    return lambda family="Llama", **settings: Config(**SMALL | SHAPES[family] | settings)


@pytest.fixture
def make_checkpoint(tmp_path, tokenizer, qwen_like_tokenizer, make_config):
    """Saves a random model as stock LitGPT would, and returns (folder, model). The folder has 112 padding rows."""

    def make(family="Llama", folder="final", tied=False, edit=None, **settings):
        torch.manual_seed(0)
        model = GPT(make_config(family, **settings)).eval().requires_grad_(False)
        for name, weight in model.named_parameters():
            # Gains, biases and attention scores large enough that a mix-up shows in the logits.
            is_gain = weight.ndim == 1 and name.endswith("weight")
            weight.normal_(mean=float(is_gain), std=0.3 if weight.ndim == 1 else weight.shape[1] ** -0.5)
        if tied:
            model.lm_head.weight = model.transformer.wte.weight
        if edit:
            edit(model)
        checkpoint = tmp_path / folder
        (qwen_like_tokenizer if family == "Qwen2" else tokenizer).save(checkpoint)
        torch.save(model.state_dict(), checkpoint / "lit_model.pth")
        (checkpoint / "model_config.yaml").write_text(yaml.safe_dump(asdict(model.config)))
        return checkpoint, model

    return make


@pytest.fixture(scope="session")
def edit_json():
    return lambda file, **changes: file.write_text(json.dumps(json.loads(file.read_text()) | changes))
