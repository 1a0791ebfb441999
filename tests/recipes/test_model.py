"""Each fast path against a plain reference."""

import random

import pytest
import torch
from lightning.fabric import Fabric
from litgpt import GPT, Config
from litgpt.pretrain import initialize_weights
from torch.nn import functional as F

from recipes import loss as loss_module
from recipes.attention import attend_by_example, example_mask
from recipes.initialise import initial_weights
from recipes.learner import Learner
from recipes.loss import IGNORE
from recipes.model import EMBEDDING, HEAD, LanguageModel
from recipes.muon import POLYNOMIALS, Muon, orthogonalise
from recipes.optimizer import Optimizer
from recipes.optimizer_settings import RunSize, resolve_optimizer
from tests.recipes.harness import MODEL

CPU = torch.device("cpu")


def pair(config, tied=False, packed=False, device=CPU):
    """Our model and LitGPT's, with the same random weights."""
    ours, plain = LanguageModel(config, config.block_size, tied, packed), GPT(config).to(device)
    if tied:
        plain.lm_head.weight = plain.transformer.wte.weight
    ours.allocate(device)
    for name, weight in ours.weights().items():
        weight.data.copy_(plain.get_parameter(name).data.normal_(std=0.2))
    return ours, plain


def assert_same_gradients(ours, plain, tolerance):
    for name, weight in ours.weights().items():
        torch.testing.assert_close(weight.grad, plain.get_parameter(name).grad, rtol=0, atol=tolerance, msg=name)


@pytest.mark.parametrize("seed", range(12))
def test_loss_and_gradients_are_litgpts_for_random_architectures(seed, monkeypatch):
    monkeypatch.setattr(loss_module, "slice_size", lambda *_, **__: 40)  # several slices, the last one short
    monkeypatch.setattr("recipes.attention.TILE", 12)  # and several tiles
    rng = random.Random(seed)
    torch.manual_seed(seed)
    choices = {
        "n_query_groups": [1, 2],
        "bias": [False, True],
        "lm_head_bias": [False, True],
        "parallel_residual": [False, True],
        "rotary_percentage": [0.5, 1.0],
        "norm_class_name": ["RMSNorm", "LayerNorm"],
        "mlp_class_name": ["LLaMAMLP", "GptNeoxMLP"],
        "scale_embeddings": [False, True],
        "final_logit_softcapping": [None, 2.0],
        "rope_local_base_freq": [None, 100.0],
        "attention_scores_scalar": [None, 5],
        "attention_logit_softcapping": [None, None, 1.0],
        "sliding_window_size": [None, None, 9],
    }
    ours, plain = pair(Config(**MODEL | {key: rng.choice(values) for key, values in choices.items()}), tied=seed % 2)
    if seed % 3 == 0:
        ours.recompute_activations()
    inputs, targets = torch.randint(512, (2, 3, 32))
    targets[0, 20:] = IGNORE

    total, rows = ours(inputs, targets)
    expected = F.cross_entropy(plain(inputs).transpose(1, 2), targets, reduction="none").sum(dim=1)
    (total / 84).backward()
    (expected.sum() / 84).backward()
    torch.testing.assert_close(rows, expected.detach())
    assert_same_gradients(ours, plain, 1e-5)


@pytest.mark.parametrize("offset", [0, 50, 60, 300, -50, -120])
@pytest.mark.parametrize("half", [False, True])
def test_the_loss_holds_where_logits_would_overflow_or_vanish(offset, half, monkeypatch):
    monkeypatch.setattr(loss_module, "slice_size", lambda *_, **__: 16)
    torch.manual_seed(0)
    hidden, weight, targets = torch.randn(40, 8), torch.randn(50, 8), torch.randint(50, (40,))
    hidden[20, 0], weight[:, 0] = offset, 1  # one token of the second slice has all its logits moved
    pair = hidden.requires_grad_(), weight.requires_grad_()
    with torch.autocast("cpu", enabled=half):
        total, each = loss_module.HeadLoss.apply(*pair, targets, None, loss_module.cross_entropy_in_place, True)
    expected = F.cross_entropy(hidden.double() @ weight.double().T, targets, reduction="none")
    gradients = [torch.autograd.grad(loss, pair) for loss in (total, expected.sum())]
    for ours, right in [(each, expected), *zip(*gradients, strict=True)]:
        assert (ours - right).norm() / right.norm() < (0.01 + abs(offset) / 1000 if half else 1e-5)


@pytest.mark.parametrize("micro_batch_size", [1, 8])
def test_packed_sft_equals_its_examples_one_at_a_time(trainer, corpus, micro_batch_size):
    train = {"micro_batch_size": micro_batch_size, "max_norm": 1e9}
    job = trainer.job(stage="SFT", stage_args={"sources": {str(corpus / "chat"): 1}}, train=train, precision="32-true")
    learner, plain = Learner(job, Fabric(accelerator="cpu")), pair(job.settings.model)[1]
    learner._fill(plain.state_dict().items())
    learner.optimizer.step = lambda *_: None
    batch = job.batches.read(job.batches.picks(0))

    losses = []
    for inputs, targets, positions in zip(batch.inputs, batch.targets, batch.positions, strict=True):
        cuts = (positions == 0).nonzero().flatten()[1:]
        for example, labels in zip(inputs.tensor_split(cuts), targets.tensor_split(cuts), strict=True):
            if (labels != IGNORE).any():
                prompt, reply = job.tokenizer.decode(example).split("<|assistant|>\n")
                assert prompt.startswith("<|user|>") and reply.endswith(job.tokenizer.eos_token)
                assert job.tokenizer.decode(labels[labels != IGNORE]) == reply
                losses.append(F.cross_entropy(plain(example[None])[0], labels, reduction="none")[labels != IGNORE])
    assert len(losses) > len(batch.inputs)
    expected = torch.cat(losses).mean()
    expected.backward()
    assert learner.update(batch, 0)["loss"] == pytest.approx(expected.item(), abs=1e-5)
    assert_same_gradients(learner.model, plain, 1e-5)


@pytest.mark.parametrize("shape", [(48, 128), (128, 48)])
def test_orthogonalising_keeps_directions_and_evens_sizes(shape):
    matrices = torch.randn(3, *shape, generator=torch.Generator().manual_seed(0)) * torch.linspace(0.05, 1, shape[1])
    left, _, right = torch.linalg.svd(matrices.double(), full_matrices=False)
    in_their_basis = left.mT @ orthogonalise(matrices).double() @ right.mT
    torch.testing.assert_close(in_their_basis, torch.eye(48).expand(3, 48, 48).double(), rtol=0, atol=0.17)


def test_stacked_muon_equals_each_layer_of_a_fused_matrix_alone():
    torch.manual_seed(0)
    fused = [torch.nn.Parameter(torch.randn(64, 32)) for _ in range(3)]
    alone = [torch.nn.Parameter(part.clone()) for weight in fused for part in weight.data.split([32, 16, 16])]
    first = Muon([{"params": fused, "parts": (32, 16, 16)}], 0.1, 0.9, 0.1)
    second = Muon([{"params": [part], "parts": (len(part),)} for part in alone], 0.1, 0.9, 0.1)
    before = torch.cat(fused).detach()
    for _ in range(3):
        gradient = torch.randn(192, 32)
        for weights in (fused, alone):
            for weight, part in zip(weights, gradient.split([len(weight) for weight in weights]), strict=True):
                weight.grad = part.clone()
        first.step()
        second.step()
    torch.testing.assert_close(torch.cat(fused), torch.cat(alone), rtol=0, atol=1e-4)
    assert (torch.cat(fused) - before).abs().mean() > 0.01


@pytest.mark.parametrize("shape", [(24, 64), (64, 24)])
def test_muon_follows_its_formulas_written_plainly(shape):
    torch.manual_seed(0)
    weight = torch.nn.Parameter(torch.randn(shape))
    muon = Muon([{"params": [weight], "parts": (shape[0],)}], lr=0.1, momentum=0.9, weight_decay=0.2)
    expected, momentum, row_squares = weight.detach().double(), 0, 0
    for _ in range(4):
        weight.grad = torch.randn(shape) * torch.linspace(0.1, 1, shape[0])[:, None]
        momentum = 0.9 * momentum + 0.1 * weight.grad.double()
        left, values, right = torch.linalg.svd(0.9 * momentum + 0.1 * weight.grad, full_matrices=False)
        values = values / (1.02 * values.norm())
        for a, b, c in POLYNOMIALS:
            values = a * values + b * values**3 + c * values**5
        update = left * values @ right
        row_squares = 0.95 * row_squares + 0.05 * update.square().mean(dim=1, keepdim=True)
        even = update / row_squares.sqrt()
        expected = 0.98 * expected - 0.1 * max(1, shape[0] / shape[1]) ** 0.5 * even * update.norm() / even.norm()
        muon.step()
    torch.testing.assert_close(weight.detach().double(), expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize("name", ["Muon", "AdamW", "RMSprop"])
def test_a_skipped_step_leaves_no_trace_in_the_optimiser(name):
    results = []
    for skips in ([False, False], [False, True, False]):
        torch.manual_seed(0)
        model, _ = pair(Config(**MODEL))
        optimizer = Optimizer(model, resolve_optimizer({"name": name}, RunSize(32, 100, 256)))
        for skip in skips:
            for weight in model.parameters():
                weight.grad = torch.full_like(weight, torch.nan) if skip else torch.randn_like(weight)
            optimizer.step(0, 1.0, skip=torch.tensor(skip))
        results.append(model.weights() | optimizer.state())
    torch.testing.assert_close(*results, rtol=0, atol=0)


@pytest.mark.parametrize(("momentum", "first"), [(0.95, 0.85), (0.5, 0), (0, 0)])
def test_momentum_warms_up_and_is_never_negative(momentum, first):
    settings = resolve_optimizer({"name": "Muon", "momentum": momentum}, RunSize(32, 100, 256))
    optimizer = Optimizer(pair(Config(**MODEL))[0], settings)
    for step, expected in ((0, first), (200, momentum)):
        optimizer.step(step, 1.0, skip=torch.tensor(False))
        assert optimizer.parts[0].param_groups[0]["momentum"] == pytest.approx(expected)


def test_muons_defaults_meet_the_published_rates_of_a_large_run():
    """modded-nanogpt's and nanochat's, for about 3,000 steps of 524,288 tokens at a width of 768."""
    defaults = resolve_optimizer({"name": "Muon"}, RunSize(768, 3250, 2**19))
    assert 0.02 <= defaults["lr"] <= 0.025 and defaults["weight_decay"] == pytest.approx(0.05, abs=0.002)
    assert 0.3 <= defaults["embedding_lr"] <= 0.7 and 0.004 <= defaults["head_lr"] <= 0.008
    halved = resolve_optimizer({"name": "Muon", "lr": defaults["lr"] / 2}, RunSize(768, 3250, 2**19))
    assert halved["head_lr"] == pytest.approx(defaults["head_lr"] / 2, rel=0.01)


@pytest.mark.parametrize("seed", range(6))
def test_attention_by_example_equals_the_mask(seed):
    torch.manual_seed(seed)
    q, k, v = torch.randn(3, 2, 4, 40, 8, requires_grad=True)
    columns, starts = torch.arange(40), torch.rand(2, 40) < seed / 5  # from one example a row to one a token
    positions = columns - (columns * starts).cummax(dim=1).values
    outputs = [
        attend_by_example(q, k, v, positions, 0.3)[0],
        F.scaled_dot_product_attention(q, k, v, example_mask(positions), scale=0.3),
    ]
    direction = torch.randn_like(q)
    torch.testing.assert_close(*([output, *torch.autograd.grad(output, (q, k, v), direction)] for output in outputs))
    torch.library.opcheck(attend_by_example, (q, k, v, positions, 0.3), test_utils=["test_faketensor"])


@pytest.mark.parametrize(("name", "embeddings"), [("AdamW", False), ("AdamW", True), ("Muon", False)])
def test_norms_and_biases_never_decay(name, embeddings):
    model, _ = pair(Config(**MODEL | {"bias": True}))
    written = {"name": name, "weight_decay": 0.5} | ({"decay_embeddings": True} if embeddings else {})
    optimizer = Optimizer(model, resolve_optimizer(written, RunSize(32, 100, 256)))
    before = {name: weight.clone() for name, weight in model.weights().items()}
    for weight in model.parameters():
        weight.grad = torch.zeros_like(weight)
    optimizer.step(0, 1.0, skip=torch.tensor(False))
    decayed = {name for name, weight in model.weights().items() if not torch.equal(weight, before[name])}
    matrices = {name for name, weight in before.items() if weight.ndim == 2}
    assert decayed - {HEAD} == matrices - {HEAD} - (set() if embeddings else {EMBEDDING})


def test_published_initialisations():
    config = Config(**MODEL | {"n_embd": 256, "intermediate_size": 1024, "n_layer": 2})
    model = LanguageModel(config, 32, tied=False)
    stock = GPT(config)
    initialize_weights(Fabric(accelerator="cpu"), stock, config.n_layer, config.n_embd)
    for name, values in initial_weights(model, "neox", 0, CPU):
        assert values.std().item() == pytest.approx(stock.get_parameter(name).std().item(), rel=0.03)

    gpt2, mitchell = (dict(initial_weights(model, init, 0, CPU)) for init in ("gpt2", "mitchell"))
    assert gpt2[EMBEDDING].std() == pytest.approx(0.02, rel=0.03)
    assert gpt2["transformer.h.0.mlp.proj.weight"].std() == pytest.approx(0.01, rel=0.03)
    assert mitchell["transformer.h.1.mlp.proj.weight"].std() == pytest.approx(1 / 32 / 2, rel=0.03)
    assert mitchell[EMBEDDING].abs().max() <= 3 / 16


def test_the_scaled_output_projection_is_found_in_a_gpt_neox_mlp():
    model = LanguageModel(Config(**MODEL | {"mlp_class_name": "GptNeoxMLP"}), 32, tied=False)
    weights = dict(initial_weights(model, "gpt2", 0, CPU))
    assert weights["transformer.h.0.mlp.proj.weight"].std() == pytest.approx(0.01, rel=0.1)
