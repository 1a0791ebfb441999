import gzip
import json
import os
import shutil
import subprocess
import sys

import litgpt
import pytest
import torch
from litgpt.prompts import Alpaca, save_prompt_style
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer

from export.command import export, main
from litkiln.errors import UserError
from prepare.tokenizer import load_tokenizer

IDS = torch.arange(10, 90)[None]


def test_a_moved_export_loads_offline(make_checkpoint, tmp_path, tokenizer):
    checkpoint, model = make_checkpoint(folder="run/final")
    # Stock LitGPT copies the tokenizer folder's config.json, which is another model's.
    (checkpoint / "config.json").write_text(json.dumps({"hidden_size": 576, "tie_word_embeddings": True}))
    main([str(tmp_path / "run"), str(tmp_path / "hf")])
    shutil.rmtree(tmp_path / "run")
    moved = (tmp_path / "hf").rename(tmp_path / "moved")
    assert {file.name for file in moved.iterdir()} == {
        *("model.safetensors", "config.json", "generation_config.json", "README.md", "export.json"),
        *("tokenizer.json", "tokenizer_config.json"),
    }
    assert len({file.stat().st_mode for file in moved.iterdir()}) == 1
    loaded = AutoModelForCausalLM.from_pretrained(moved, local_files_only=True)
    assert (loaded.config.hidden_size, loaded.config.tie_word_embeddings) == (32, False)
    torch.testing.assert_close(loaded(IDS).logits, model(IDS)[..., :400])
    theirs = AutoTokenizer.from_pretrained(moved, local_files_only=True)
    assert theirs.encode("def f(x):") == tokenizer.encode(["def f(x):"])[0]
    chat = theirs.apply_chat_template([{"role": "user", "content": "Hi"}], add_generation_prompt=True, tokenize=False)
    assert chat == "<|user|>\nHi\n<|assistant|>\n"


def test_a_tied_model_is_written_untied(make_checkpoint, tmp_path):
    checkpoint, model = make_checkpoint(tied=True)
    export(checkpoint, tmp_path / "hf")
    weights = load_file(tmp_path / "hf/model.safetensors")
    assert torch.equal(weights["lm_head.weight"], model.transformer.wte.weight[:400])
    assert torch.equal(weights["model.embed_tokens.weight"], weights["lm_head.weight"])
    assert json.loads((tmp_path / "hf/config.json").read_text())["tie_word_embeddings"] is False


def test_padding_rows_cannot_be_sampled(make_checkpoint, tmp_path):
    checkpoint, model = make_checkpoint(vocab_size=450, edit=lambda model: model.lm_head.weight[400:].mul_(100))
    assert (model(IDS).argmax(-1) >= 400).all()
    export(checkpoint, tmp_path / "hf")
    assert AutoModelForCausalLM.from_pretrained(tmp_path / "hf")(IDS).logits.shape[-1] == 400


def test_a_tokenizer_larger_than_the_model_is_refused(make_checkpoint, tmp_path):
    checkpoint, _ = make_checkpoint(padded_vocab_size=300)
    with pytest.raises(UserError, match="400 tokens and the model only 300"):
        export(checkpoint, tmp_path / "hf")


def test_a_compiled_training_checkpoint_needs_no_conversion(make_checkpoint, tmp_path):
    checkpoint, model = make_checkpoint()
    optimizer = torch.optim.AdamW(model.requires_grad_().parameters(), lr=0)
    model(IDS).sum().backward()
    optimizer.step()
    state = {"model": torch.compile(model, backend="eager").state_dict(), "optimizer": optimizer.state_dict()}
    assert all(name.startswith("_orig_mod.") for name in state["model"])
    torch.save(state | {"iter_num": 1}, checkpoint / "lit_model.pth")
    (tmp_path / "hf").mkdir()  # stock calls an empty folder "not empty"
    export(checkpoint, tmp_path / "hf")
    assert (tmp_path / "hf/model.safetensors").stat().st_size < sum(weight.nbytes for weight in model.parameters())
    torch.testing.assert_close(AutoModelForCausalLM.from_pretrained(tmp_path / "hf")(IDS).logits, model(IDS)[..., :400])


def test_a_stock_model_keeps_the_bos_that_it_was_trained_with(make_checkpoint, tmp_path, edit_json):
    checkpoint, _ = make_checkpoint()
    edit_json(checkpoint / "tokenizer_config.json", bos_token="<|pad|>", add_bos_token=True)
    export(checkpoint, tmp_path / "hf")
    stock = litgpt.Tokenizer(checkpoint)
    assert stock.encode("Hello")[0] == stock.bos_id
    assert AutoTokenizer.from_pretrained(tmp_path / "hf").encode("Hello") == stock.encode("Hello").tolist()


def test_a_stock_finetuned_model_is_asked_in_the_style_that_it_learned(make_checkpoint, tmp_path):
    checkpoint, _ = make_checkpoint()
    save_prompt_style("alpaca", checkpoint)
    export(checkpoint, tmp_path / "hf")
    chat = [{"role": "user", "content": 'Say "{{ hi }}"'}, {"role": "assistant", "content": "hi"}]
    text = AutoTokenizer.from_pretrained(tmp_path / "hf").apply_chat_template(chat, tokenize=False)
    assert text == Alpaca().apply(chat[0]["content"]) + "hi<|end|>"


def test_a_damaged_checkpoint_is_refused(make_checkpoint, tmp_path):
    checkpoint, model = make_checkpoint()
    file = checkpoint / "lit_model.pth"
    file.write_bytes(file.read_bytes().replace(model.lm_head.weight[5].numpy().tobytes(), bytes(4 * 32)))
    with pytest.raises(UserError, match="is damaged"):
        export(checkpoint, tmp_path / "hf")


@pytest.mark.parametrize(("dtype", "name"), [("bfloat16", "my-Gemma"), ("float16", "tiny")])
def test_dtype_and_shards(make_checkpoint, tmp_path, dtype, name):
    checkpoint, model = make_checkpoint(tied=True, name=name)
    original = (checkpoint / "lit_model.pth").read_bytes()
    main([str(checkpoint), str(tmp_path / "hf"), "--dtype", dtype, "--shard-gb", "0.00003"])
    shards = [load_file(file) for file in (tmp_path / "hf").glob("model-*-of-*.safetensors")]
    assert len(shards) > 2 and all(sum(tensor.nbytes for tensor in shard.values()) <= 30_000 for shard in shards)
    loaded = AutoModelForCausalLM.from_pretrained(tmp_path / "hf")
    assert torch.equal(loaded.lm_head.weight, model.lm_head.weight[:400].to(getattr(torch, dtype)))
    assert (checkpoint / "lit_model.pth").read_bytes() == original


def test_qwens_template_and_stop_tokens(make_checkpoint, tmp_path, shared_data):
    checkpoint, _ = make_checkpoint("Qwen2", n_embd=8, n_head=2, vocab_size=151_643, padded_vocab_size=151_936)
    source = shared_data / "tokenizers/qwen2.5"
    (checkpoint / "tokenizer.json").write_bytes(gzip.decompress((source / "tokenizer.json.gz").read_bytes()))
    shutil.copyfile(source / "tokenizer_config.json", checkpoint / "tokenizer_config.json")
    export(checkpoint, tmp_path / "hf")
    assert json.loads((tmp_path / "hf/generation_config.json").read_text())["eos_token_id"] == [151_643, 151_645]
    config = json.loads((tmp_path / "hf/config.json").read_text())
    assert (config["model_type"], config["vocab_size"]) == ("qwen2", 151_665)
    theirs = AutoTokenizer.from_pretrained(tmp_path / "hf")
    assert "<|im_start|>" in theirs.chat_template
    assert not hasattr(theirs, "fix_mistral_regex")  # set, with a warning, where transformers suspects a fault


def test_only_an_untouched_export_is_replaced(make_checkpoint, tmp_path, monkeypatch):
    checkpoint, _ = make_checkpoint()
    out = tmp_path / "hf"
    export(checkpoint, out, shard_bytes=60_000)
    export(checkpoint, out)
    assert [file.name for file in out.glob("model*")] == ["model.safetensors"]

    def assert_refused(target, message):
        before = {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}
        with pytest.raises(UserError, match=message):
            export(checkpoint, target)
        assert {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()} == before

    assert_refused(checkpoint, "not written by an export")
    assert_refused(tmp_path, "not written by an export")
    assert_refused(checkpoint / "lit_model.pth", "is a file")
    (out / "notes.txt").write_text("mine")
    assert_refused(out, "notes.txt was not written by an export")
    (out / "README.md").write_text("my own card")
    assert_refused(out, "README.md has changed")
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    assert_refused(tmp_path / "empty", "working folder")


def test_help_does_not_import_torch():
    code = "import sys, export.command, evals.report; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


LOAD_IN_TRANSFORMERS_4 = """
import sys, torch, transformers
assert transformers.__version__.startswith("4.")
for folder in sys.argv[1:]:
    expected = torch.load(f"{folder}.pt")
    model, loading = transformers.AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    assert not any(loading.values()), loading
    inputs = tokenizer(expected["text"], return_tensors="pt")
    assert inputs.input_ids.tolist() == [expected["ids"]]
    assert tokenizer.apply_chat_template([{"role": "user", "content": expected["text"]}]) == expected["chat"]
    torch.testing.assert_close(model(**inputs).logits, expected["logits"], atol=1e-4, rtol=0)
    model.generate(**inputs, max_new_tokens=2)
"""


@pytest.mark.skipif("TRANSFORMERS_4" not in os.environ, reason="TRANSFORMERS_4 names no install: see docs/export.md")
def test_transformers_4_gives_the_same_ids_and_logits(make_checkpoint, tmp_path):
    rope = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_seq_len": 64}
    cases = {family: {"rope_base": 700} for family in ("Qwen2", "Qwen3", "Olmo", "GPTNeoX")}
    text = "It's 12345 , isn't it?\n\tdef  café(x):"
    for family, settings in (cases | {"Llama": {"rope_adjustments": rope, "bias": True}}).items():
        checkpoint, model = make_checkpoint(family, **settings)
        export(checkpoint, tmp_path / "hf" / family, shard_bytes=100_000)
        ids = load_tokenizer(checkpoint).encode([text])[0]
        in_5 = AutoTokenizer.from_pretrained(tmp_path / "hf" / family)
        chat = in_5.apply_chat_template([{"role": "user", "content": text}])["input_ids"]
        logits = model(torch.tensor([ids]))[..., :400]
        torch.save({"text": text, "ids": ids, "chat": chat, "logits": logits}, tmp_path / "hf" / f"{family}.pt")
    folders = [folder for folder in (tmp_path / "hf").iterdir() if folder.is_dir()]
    environment = os.environ | {"PYTHONPATH": os.environ["TRANSFORMERS_4"], "HF_HUB_OFFLINE": "1"}
    subprocess.run([sys.executable, "-c", LOAD_IN_TRANSFORMERS_4, *folders], env=environment, check=True)
