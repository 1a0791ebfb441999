"""Shared prefixes and batched generation against transformers, one sequence at a time."""

import json
import math
import random
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, GPT2Config, GPT2LMHeadModel

from evals import generation, likelihood
from evals.generation import Generator
from evals.likelihood import encode_pair
from evals.model import load
from evals.subjects import find_subjects
from litkiln.cli import main as litkiln
from litkiln.errors import UserError
from prepare.shards import Shards
from tests.recipes.harness import column


@pytest.fixture(scope="module", params=["checkpoint", "export", "gpt2"])
def models(request, run, tmp_path_factory):
    """Ours, and transformers' for the same weights."""
    folder = run.with_name("hf")
    if request.param == "gpt2":  # learned positions, and a class that LitGPT lacks
        torch.manual_seed(0)
        config = GPT2Config(vocab_size=512, n_positions=128, n_embd=32, n_layer=2, n_head=2, initializer_range=0.3)
        GPT2LMHeadModel(config).save_pretrained(folder := tmp_path_factory.mktemp("gpt2"))
        for file in (run / "final").glob("tokenizer*"):
            shutil.copy(file, folder)
    (subject,) = find_subjects(str(run / "final" if request.param == "checkpoint" else folder))
    return load(subject), AutoModelForCausalLM.from_pretrained(folder)


@pytest.mark.parametrize("row", [1, 50, 1000])
def test_log_probabilities_of_random_trees(models, row, monkeypatch):
    monkeypatch.setitem(likelihood.TOKENS_PER_ROW, "cpu", row)
    rng = random.Random(row)
    stems = [[rng.randrange(512) for _ in range(length)] for length in (1, 5, 40, 200)]
    requests = [(rng.choice(stems), [rng.randrange(3) for _ in range(rng.randint(1, 4))]) for _ in range(40)]
    for (context, continuation), (values, _) in zip(
        requests, likelihood.score_requests(models[0], requests, ""), strict=True
    ):
        tokens = torch.tensor((context + continuation)[-129:])
        expected = models[1](tokens[None, :-1]).logits[0].log_softmax(1).gather(1, tokens[1:, None])
        torch.testing.assert_close(values, expected.flatten()[-len(continuation) :], rtol=0, atol=1e-4)


def test_a_choice_longer_than_the_context_is_scored_in_pieces(models):
    tokens = torch.randint(512, (201,), generator=torch.Generator().manual_seed(0))
    ((values, _),) = likelihood.score_requests(models[0], [(tokens[:1].tolist(), tokens[1:].tolist())], "")
    expected = models[1](tokens[None, -129:-1]).logits[0].log_softmax(1).gather(1, tokens[-128:, None])
    assert len(values) == 200
    torch.testing.assert_close(values[-8:], expected.flatten()[-8:], rtol=0, atol=1e-4)


def test_generation_is_transformers_whatever_the_batch(models, monkeypatch):
    ours, theirs = models
    prompts = ours.tokenizer.encode(["def", "The value of the", "    if self.name is not None:\n", "x " * 5])
    stop_ids = set(range(0, 512, 17))  # so that rows finish at different steps
    generator = Generator(ours, samples=2, max_new_tokens=20, stop_ids=stop_ids, is_complete=lambda _: False, seed=0)
    together = generator.complete(prompts, "")
    monkeypatch.setattr("evals.cache.SLACK", 2)
    for rows in (1, 5):
        monkeypatch.setitem(generation.ROWS_PER_BATCH, "cpu", rows)
        assert generator.complete(prompts, "") == together
    assert len({len(text) for texts in together for text in texts}) > 3
    for prompt, (greedy, *_) in zip(prompts, together, strict=True):
        tokens = list(prompt)
        while (
            len(tokens) < len(prompt) + 20
            and (token := int(theirs(torch.tensor([tokens])).logits[0, -1].argmax())) not in stop_ids
        ):
            tokens.append(token)
        assert ours.tokenizer.decode(prompt) + greedy == ours.tokenizer.decode(tokens)


def test_a_token_that_spans_question_and_choice_is_scored(models):
    assert len(models[0].tokenizer.encode([" the"])[0]) == 1
    context, continuation = encode_pair(models[0], "of th", "e")
    assert (models[0].tokenizer.decode(context), models[0].tokenizer.decode(continuation)) == ("of", " the")


def scores(tmp_path, *argv):
    litkiln(["eval", *map(str, argv), "--out", str(tmp_path / "out.json")])
    return json.loads((tmp_path / "out.json").read_text())


def test_held_out_loss_and_bits_per_byte(run, corpus, tmp_path):
    results = scores(tmp_path, run.with_name("hf"), "--tasks", "heldout")["results"]
    assert results["heldout/prose"]["loss"] == pytest.approx(column(run, "val_loss/prose")[-1], abs=0.15)

    model, tokenizer = (kind.from_pretrained(run.with_name("hf")) for kind in (AutoModelForCausalLM, AutoTokenizer))
    stream, eos = Shards(corpus / "code").val, tokenizer.eos_token_id
    tokens = stream.windows([0], len(stream))[0].tolist()
    text = torch.tensor([[eos, *tokens[: tokens.index(eos)]]])
    windows = [text[:, begin : begin + 129] for begin in range(0, text.size(1) - 1, 128)]
    bits = sum(model(w, labels=w).loss.item() * (w.size(1) - 1) for w in windows) / math.log(2)
    first = scores(tmp_path, run / "final", "--tasks", "heldout", "--source", corpus / "code", "--limit", 1)
    assert first["results"]["heldout"]["bits_per_byte"] == pytest.approx(
        bits / len(tokenizer.decode(text[0, 1:]).encode())
    )


def test_any_text_file_scores_as_in_transformers(run, tmp_path):
    texts = ["The value of the café is not None.", "def name(self):\n    return 1\n"]
    (tmp_path / "rows.csv").write_text("id;Body\n" + "".join(f'1;"{text}"\n' for text in texts), encoding="utf-8")
    (tmp_path / "one.txt").write_text(texts[0], encoding="utf-8")
    sources = ("--source", tmp_path / "rows.csv", "--source", tmp_path / "one.txt", "--column", "body")
    results = scores(tmp_path, run / "final", "--tasks", "heldout", *sources)["results"]
    model, tokenizer = (kind.from_pretrained(run.with_name("hf")) for kind in (AutoModelForCausalLM, AutoTokenizer))
    ids = torch.tensor([[tokenizer.eos_token_id, *tokenizer.encode(texts[0]), tokenizer.eos_token_id]])
    assert results["heldout/one.txt"]["perplexity"] == pytest.approx(model(ids, labels=ids).loss.exp().item(), rel=1e-4)
    assert results["heldout/rows.csv"]["bytes"] == len("".join(texts).encode())


def test_bits_per_byte_of_a_reference_solution(run, tmp_path):
    found = scores(tmp_path, run / "final", "--tasks", "smoke_bpb,smoke_instruct_bpb", "--limit", 1)["results"]
    model, tokenizer = (kind.from_pretrained(run.with_name("hf")) for kind in (AutoModelForCausalLM, AutoTokenizer))
    stub = 'def add_two(a, b):\n    """Return the sum of a and b.\n    >>> add_two(2, 3)\n    5\n    """'
    solution = "\n    return a + b\n"
    ids, given = torch.tensor([tokenizer.encode(stub + solution)]), len(tokenizer.encode(stub))
    labels = ids.masked_fill(torch.arange(ids.size(1)) < given, -100)
    bits = model(ids, labels=labels).loss.item() * (ids.size(1) - given) / math.log(2)
    assert found["smoke_bpb"]["bits_per_byte"] == pytest.approx(bits / len(solution), rel=1e-4)
    assert found["smoke_instruct_bpb"]["bits_per_byte"] != found["smoke_bpb"]["bits_per_byte"]


def test_samples_follow_the_models_distribution(models):
    logits = torch.tensor([0.5, 0.3, 0.15, 0.05]).log().expand(2000, -1)
    generator = Generator(models[0], 1, 1, set(), bool, 0, temperature=1, top_p=0.9)
    rows = [generation.Row(0, 1, [0], np.random.default_rng(n)) for n in range(2000)]
    generator._extend(rows, logits)
    shares = np.bincount([row.written[0] for row in rows]) / 2000
    assert shares == pytest.approx(np.array([0.5, 0.3, 0.15]) / 0.95, abs=0.03)


def test_a_run_is_scored_snapshot_by_snapshot_once_and_reported(run, tmp_path, monkeypatch):
    run = shutil.copytree(run, tmp_path / "run", symlinks=True, ignore=shutil.ignore_patterns("scores"))
    argv = (run, "--tasks", "heldout,smoke,smoke_instruct", "--limit", 2)
    final = scores(tmp_path, *argv)
    (earlier,) = final["snapshots"]
    assert earlier["model"]["weights_sha256"] != final["model"]["weights_sha256"]
    assert earlier["results"]["heldout"]["loss"] > final["results"]["heldout"]["loss"]
    assert {"pass@1", "pass@10", "syntax", "syntax_stderr"} < set(final["results"]["smoke"])
    assert len(final["samples"]["smoke_instruct"]) == 2 * 11

    with monkeypatch.context() as patch:
        patch.setattr("evals.model.load", None)  # nothing is left to work out
        assert scores(tmp_path, *argv) == final
    litkiln(["report", str(run)])
    assert "add_two" in (run / "report.html").read_text()

    shutil.copy(run / "step-00000012/lit_model.pth", run / "final")  # other weights under the same name
    assert scores(tmp_path, *argv)["results"]["heldout"] == earlier["results"]["heldout"]


def test_an_export_shares_its_checkpoints_scores_until_it_is_edited(run, tmp_path):
    copy = shutil.copytree(run.parent, tmp_path / "copy", symlinks=True)
    assert find_subjects(str(copy / "hf"))[0].scores_file == copy / "run/scores/final.json"
    (copy / "hf/chat_template.jinja").write_text("{{ messages }}")
    assert find_subjects(str(copy / "hf"))[0].scores_file is None


def test_a_diverged_model_gets_no_score(run):
    model = load(*find_subjects(str(run / "final")))
    model.network.lm_head.weight.data[3] = math.nan
    with pytest.raises(UserError, match="diverged"):
        likelihood.score_requests(model, [([1], [2])], "")


def test_mistakes_and_stored_scores_need_no_torch(run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run", symlinks=True)
    stored = ["eval", str(copy / "final"), "--tasks", "smoke_bpb", "--limit", "1", "--replace"]
    litkiln(stored)
    mistakes = [
        ["export", "none", "hf"],
        ["eval", "none", "--tasks", "smoke"],
        [*stored, "--tasks", "piqa", "--data=."],
    ]
    script = f"""
import sys, pytest
from litkiln.cli import main
main({stored})
for argv in {mistakes}:
    with pytest.raises(SystemExit, match="does not exist|has no piqa"):
        main(argv)
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        ("/no/such/model --tasks smoke", "does not exist"),
        ("RUN --tasks piqa_bpb", "only code and math tasks"),
        ("RUN --tasks smoke --source RUN", "the text for `heldout`"),
        ("RUN --tasks heldout --source RUN/none.txt", "no such file"),
        ("RUN --tasks piqa_instruct", "only code tasks"),
        ("RUN --tasks piqa --data RUN", "has no piqa_validation"),
    ],
)
def test_mistakes_are_named(run, argv, message):
    with pytest.raises(SystemExit, match=message):
        litkiln(["eval", *argv.replace("RUN", str(run)).split()])
