"""Stock LitGPT's chat and generate must ask a checkpoint as its training did."""

import json
import pickle
import random
import shutil

import litgpt
import pytest
from litgpt.chat.base import main as chat
from litgpt.generate.base import main as generate
from litgpt.prompts import load_prompt_style
from litgpt.utils import copy_config_files

from litkiln.cli import main as litkiln
from litkiln.errors import UserError
from prepare.sft.packing import unpack
from prepare.sft.template import ChatTemplate
from prepare.tokenizer import Tokenizer, load_tokenizer
from recipes.checkpoint import find_checkpoint
from recipes.prompts import save_tokenizer
from tests.prepare.test_sft import sentencepiece_like

# Begins with the BOS, which LitGPT likes to remove, and ends a turn with a token that is not the EOS.
FOREIGN = (
    "{{ bos_token }}{% for m in messages %}{{ m.role[0] + ':' + m.content | trim }}<|pad|>{% endfor %}"
    "{% if add_generation_prompt %}a:{% endif %}"
)
PIECES = ["What", " is", " 2+2", "?", "\n", "  ", "français", "🙂", "{{ x }}", "\t", "Four."]


def foreign(corpus):
    own = load_tokenizer(corpus / "tokenizer")
    return Tokenizer(own.definition, own.named_tokens | {"bos_token": "<|user|>"}, FOREIGN)


@pytest.fixture(params=["own", "foreign", "sentencepiece", "qwen2.5", "olmo", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def tokenizer(request, corpus):
    match request.param:
        case "own":
            return load_tokenizer(corpus / "tokenizer")
        case "foreign":
            return foreign(corpus)
        case "sentencepiece":
            toy = sentencepiece_like()
            toy.reference.add_tokens([f"w{n}w" for n in range(165)])  # LitGPT decodes each token after id 165
            return Tokenizer(toy.reference.to_str(), toy.named_tokens, toy.chat_template)
        case "qwen2.5" | "olmo":
            return load_tokenizer(request.getfixturevalue("shared_data") / "tokenizers" / request.param)
    return load_tokenizer(request.param)


def test_litgpt_gets_trainings_ids_and_end_token(tokenizer, tmp_path):
    save_tokenizer(tokenizer, tmp_path, chats=True)
    theirs, style, template = litgpt.Tokenizer(tmp_path), load_prompt_style(tmp_path), ChatTemplate(tokenizer)
    rng = random.Random(0)
    for system in [None, "Be brief."] * 15:
        prompt = "What" + "".join(rng.choices(PIECES, k=rng.randint(0, 6)))
        turns = {"system": system, "user": prompt, "assistant": "Four."}
        rendered = template.render([{"role": role, "content": text} for role, text in turns.items() if text])
        ids, is_reply, _ = unpack(template.encode([rendered])[0])
        assert theirs.encode(style.apply(prompt, sys_prompt=system)).tolist() == ids[~is_reply].tolist()
    assert pickle.loads(pickle.dumps(style)).apply("Hi") == style.apply("Hi")  # as for LoRA's loader on a Mac
    assert theirs.eos_id == ids[-1]
    assert {*map(tuple, style.stop_tokens(theirs))} == {(ids[-1],), (tokenizer.eos_id,)}
    assert "".join(theirs.decode_stream(theirs.encode("What is it?", bos=False))).strip() == "What is it?"

    again = load_tokenizer(tmp_path)
    assert (again.fingerprint, again.named_tokens) == (tokenizer.fingerprint, tokenizer.named_tokens)
    (lora := tmp_path / "lora").mkdir()
    copy_config_files(tmp_path, lora)
    assert load_tokenizer(lora).eos_id == theirs.eos_id  # what LoRA ends each reply with


def ask(checkpoint, prompts, monkeypatch, capsys):
    lines = iter([*prompts, ""])
    monkeypatch.setattr("builtins.input", lambda _: next(lines))
    chat(checkpoint, top_k=1, max_new_tokens=12, precision="32-true")
    return [part.partition("\n")[0] for part in capsys.readouterr().out.split(">> Reply: ")[1:]]


def test_a_tuned_model_answers_and_stops(trainer, corpus, unbroken, tmp_path, monkeypatch, capsys):
    answers = {"one": "the first", "two": "a second value"}
    rows = [{"instruction": prompt, "output": reply} for prompt, reply in (answers | {"six": "no"}).items()]
    (tmp_path / "rows.json").write_text(json.dumps(rows))
    foreign(corpus).save(tmp_path / "tokenizer")
    options = f"--sft --tokenizer {tmp_path}/tokenizer --out {tmp_path}/chat --block-size 32 --decontaminate none"
    litkiln(["prepare", str(tmp_path / "rows.json"), *options.split(), "--workers", "1"])
    tuned = trainer(
        stage="SFT",
        stage_args={"sources": {str(tmp_path / "chat"): 1}},
        initial_checkpoint_dir=unbroken,
        tokenizer_dir=None,
        optimizer={"class_path": "AdamW", "init_args": {"lr": 0.02}},
        train={"epochs": 60, "global_batch_size": 1, "micro_batch_size": 1, "save_interval": 100},
        eval={"interval": 100},
    )
    assert ask(tuned / "final", answers, monkeypatch, capsys) == list(answers.values())
    generate(tuned / "final", "two", top_k=1, max_new_tokens=12, precision="32-true")
    assert capsys.readouterr().out.endswith("\nu:twoa:a second value\n")


def test_sft_refuses_a_tokenizer_with_another_template_than_its_data(trainer, corpus, unbroken, tmp_path):
    foreign(corpus).save(tmp_path / "tokenizer")
    data = {"stage": "SFT", "stage_args": {"sources": {str(corpus / "chat"): 1}}, "initial_checkpoint_dir": unbroken}
    with pytest.raises(UserError, match="another chat template"):
        trainer.job(**data, tokenizer_dir=tmp_path / "tokenizer")


def test_a_damaged_parent_is_refused(trainer, unbroken, tmp_path):
    parent = shutil.copytree(unbroken / "final", tmp_path / "parent")
    weights = bytearray((parent / "lit_model.pth").read_bytes())
    weights[len(weights) // 8] ^= 1
    (parent / "lit_model.pth").write_bytes(weights)
    with pytest.raises(UserError, match="wrong checksum"):
        trainer(initial_checkpoint_dir=parent)


def test_a_base_model_gets_no_template_for_its_name_and_no_bos(trainer, corpus, tmp_path):
    foreign(corpus).save(tmp_path / "tokenizer")
    run = trainer(steps=1, model_config={"name": "Qwen2.5-0.5B"}, tokenizer_dir=tmp_path / "tokenizer")
    model = litgpt.LLM.load(str(run / "final"), distribute=None)
    asked = litgpt.Tokenizer(run / "final").encode(model.prompt_style.apply("def f"))
    assert asked.tolist() == foreign(corpus).encode(["def f"])[0]


def test_unmerged_lora_weights_name_the_command_that_merges_them(tmp_path):
    (tmp_path / "final").mkdir()
    (tmp_path / "final/lit_model.pth.lora").touch()
    with pytest.raises(UserError, match=f"litgpt merge_lora {tmp_path}/final"):
        find_checkpoint(tmp_path)
