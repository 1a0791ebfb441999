"""A model, a run length and a batch from one number: the depth."""

import math
from dataclasses import replace

from litgpt import Config

from litkiln.errors import UserError
from recipes.recipe import Recipe

BLOCK = {  # the one that Muon's defaults were tuned on; it exports as Qwen3
    "norm_class_name": "RMSNorm",
    "norm_qk": True,
    "mlp_class_name": "LLaMAMLP",
    "bias": False,
    "parallel_residual": False,
    "rotary_percentage": 1.0,
}
HEAD_SIZE = 64
TOKENS_PER_PARAMETER = 12  # of the blocks and the head; what nanochat found best for a compute budget under Muon


def sized_by_depth(recipe: Recipe, depth: int, vocab_size: int) -> Recipe:
    """The recipe with its sizes filled in. A `train.max_tokens` or `train.global_batch_size` that it has stays."""
    if depth < 1:
        raise UserError(f"data.init_args.depth must be at least 1, not {depth}.")
    written = recipe.model_config
    kept = {key: getattr(written, key, None) for key in ("name", "vocab_size", "block_size")}
    if not written or written != Config(**kept):
        raise UserError("With data.init_args.depth, model_config sets block_size, maybe vocab_size, and nothing else.")
    width = HEAD_SIZE * depth
    hidden = 128 * math.ceil(8 / 3 * width / 128)
    shape = {"n_layer": depth, "n_head": depth, "n_embd": width, "intermediate_size": hidden}
    model = Config(f"depth-{depth}", block_size=written.block_size, vocab_size=vocab_size, **BLOCK | shape)

    parameters = width * (depth * (4 * width + 3 * hidden) + model.padded_vocab_size)
    tokens = recipe.given("train.max_tokens", TOKENS_PER_PARAMETER * parameters)
    # The best batch grows with the run (Li et al. 2025, "Predictable Scale"). A power of two divides among devices.
    sequences = 0.58 * tokens**0.571 / recipe.given("train.max_seq_length", model.block_size)
    batch = recipe.given("train.global_batch_size", 2 ** max(3, round(math.log2(sequences))))
    sizes = {"train.max_tokens": tokens, "train.global_batch_size": batch}
    return replace(recipe, model_config=model, written=recipe.written | sizes)
