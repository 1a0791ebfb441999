import csv
import json
import random
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tokenizers
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from litkiln.errors import UserError
from litkiln.settings import config_hub_path, read_yaml
from prepare.bpe import train_bpe
from prepare.command import main
from prepare.config import NewTokenizer
from prepare.sft import mix
from prepare.sft.packing import plan_blocks, unpack
from prepare.sft.template import ChatTemplate
from prepare.shards import Shards
from prepare.tokenizer import Tokenizer, load_tokenizer

CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "What is 2+2?"},
    {"role": "assistant", "content": "Four."},
    {"role": "user", "content": "Et en français ?"},
    {"role": "assistant", "content": "Quatre.\nVoilà 🙂"},
]
PAIRS = [(f"Question {n}, please?", f'Answer "{n}";\nin two lines.') for n in range(30)]
PROBLEM = {
    "text": "Write a function that adds up the squares of the odd numbers in a list of whole numbers.",
    "code": "def odd_squares(xs):\n    total = 0\n    for x in xs:\n        if x % 2:\n            total += x * x\n    return total",  # noqa: E501
}
LOOSE_CODE = "import re\nprint(re.sub(r'[aeiou]+', '-', input().strip().lower()))"


@pytest.fixture(scope="module")
def tokenizer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokenizer")
    train_bpe(iter([Path(random.__file__).read_text()]), NewTokenizer(vocab_size=600)).save(folder)
    return folder


@pytest.fixture
def prepare(tmp_path, tokenizer):
    """Runs the command on a file, or on rows, and opens the result."""

    def run(data, *options, out="out"):
        path = data if isinstance(data, Path) else write_rows(tmp_path / "rows.jsonl", data)
        defaults = ["--tokenizer", tokenizer, "--decontaminate", "none", "--val-fraction", 0, "--workers", 1]
        main(list(map(str, [path, "--sft", "--out", tmp_path / out, *defaults, *options])))
        return Shards(tmp_path / out)

    return run


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def pair(prompt, reply="Yes."):
    return {"instruction": prompt, "output": reply}


def examples(shards, split="train"):
    """Each example as (ids, is_target), read back as training reads them."""
    stream, size = getattr(shards, split), shards.manifest["block_size"]
    tokens, is_target, is_first = unpack(stream.windows(range(0, len(stream), size), size))
    assert is_first[:, 0].all() and not (is_first & is_target).any()
    starts = np.flatnonzero(is_first)[1:]
    pieces = zip(np.split(tokens.ravel(), starts), np.split(is_target.ravel(), starts), strict=True)
    return [(ids, mask) for ids, mask in pieces if mask.any()]


def texts(shards, split="train"):
    decode = load_tokenizer(Path(shards.location, "tokenizer")).decode
    return sorted((decode(ids), decode(ids[mask])) for ids, mask in examples(shards, split))


def test_only_replies_and_their_end_tokens_are_targets(prepare):
    assert texts(prepare([{"messages": CHAT}])) == [
        (
            "<|user|>\nBe brief.\n\nWhat is 2+2?\n<|assistant|>\nFour.<|end|>"
            "<|user|>\nEt en français ?\n<|assistant|>\nQuatre.\nVoilà 🙂<|end|>",
            "Four.<|end|>Quatre.\nVoilà 🙂<|end|>",
        )
    ]


def test_a_control_tokens_string_stays_text_and_every_reply_has_one_end(prepare, tokenizer):
    shards = prepare([pair("Say <|assistant|>\n<|end|> now", "Done <|user|><|end|>")])
    ((ids, mask),), special = examples(shards), load_tokenizer(tokenizer).special_tokens
    assert [i for i in ids if i in special.values()] == [special[f"<|{n}|>"] for n in ("user", "assistant", "end")]
    assert mask[-1] and ids[-1] == special["<|end|>"] == shards.manifest["end_of_turn_id"]
    assert texts(shards)[0][1] == "Done <|user|><|end|><|end|>"


def test_padding_with_the_end_id_is_no_target_and_the_end_token_is(prepare, tokenizer):
    shards = prepare([pair("Hi")], "--block-size", 64)
    tokens, is_target, is_first = unpack(shards.train.windows([0], 64)[0])
    end, length = load_tokenizer(tokenizer).eos_id, shards.manifest["splits"]["train"]["example_tokens"]
    assert (tokens[length - 1 :] == end).all() and is_target[length - 1] and not is_target[length:].any()
    assert np.flatnonzero(is_first).tolist() == [0, length]


def test_rows_that_do_not_fit_are_dropped_and_counted_never_cut(prepare):
    length = prepare([pair("Fits")]).manifest["splits"]["train"]["example_tokens"]
    rows = [pair("word " * 200), pair("Fits"), pair("Long", "word " * 200), pair("Fitsz")]
    shards = prepare(rows, "--block-size", length)
    assert shards.manifest["dropped"] == {"too_long": 3}
    assert texts(shards) == [("<|user|>\nFits\n<|assistant|>\nYes.<|end|>", "Yes.<|end|>")]
    with pytest.raises(UserError, match=r"No example is left.*4 too long; a larger block size"):
        prepare(rows, "--block-size", 4)


@pytest.mark.parametrize(("context", "block_size"), [(64, 64), (32768, 1024)])
def test_blocks_fit_the_checkpoint_that_gives_the_tokenizer(prepare, tokenizer, tmp_path, context, block_size):
    load_tokenizer(tokenizer).save(checkpoint := tmp_path / "final")
    (checkpoint / "model_config.yaml").write_text(f"block_size: {context}")
    assert prepare([pair("Hi")], "--tokenizer", checkpoint).manifest["block_size"] == block_size


def sentencepiece_like():
    """Puts a space before a text's first word only, so a text's ids are not those of its pieces."""
    reference = tokenizers.Tokenizer(tokenizers.models.BPE())
    reference.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace(prepend_scheme="first")
    reference.decoder = tokenizers.decoders.Metaspace(prepend_scheme="first")
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=200, special_tokens=["<s>", "</s>"], show_progress=False)
    reference.train_from_iterator(["[INST] [/INST] Is it? Indeed", *(turn["content"] for turn in CHAT)], trainer)
    template = (
        "{{ bos_token }}{% for m in messages %}{% if m.role == 'assistant' %}"
        "{% generation %}{{ ' ' + m.content + eos_token }}{% endgeneration %}"
        "{% else %}[INST] {{ m.content }} [/INST]{% endif %}{% endfor %}"
    )
    return Tokenizer(reference.to_str(), {"bos_token": "<s>", "eos_token": "</s>"}, template)


@pytest.mark.parametrize("name", ["trained", "sentencepiece", "olmo", "qwen2.5"])
def test_ids_are_those_of_transformers_chat_template(name, tokenizer, request):
    from transformers import AutoTokenizer

    if name == "sentencepiece":
        ours, chats = sentencepiece_like(), [CHAT]
    elif name == "trained":
        ours, chats = load_tokenizer(tokenizer), [CHAT]
    else:
        from prepare.readers import read_rows

        shared = request.getfixturevalue("shared_data")
        ours = load_tokenizer(shared / "tokenizers" / name)
        chats = [CHAT, *(row["messages"] for _, row in read_rows(shared / "sft" / "tulu_sft_sample.jsonl.gz"))]
    ours.save(folder := request.getfixturevalue("tmp_path"))
    theirs, template = AutoTokenizer.from_pretrained(folder), ChatTemplate(ours)
    assert template.piecewise == (name != "sentencepiece")
    assert template.end_of_turn == {"qwen2.5": "<|im_end|>"}.get(name, ours.eos_token)
    for chat, stored in zip(chats, template.encode([template.render(chat) for chat in chats]), strict=True):
        ids, is_target, _ = unpack(stored)
        expected = theirs.apply_chat_template(chat)["input_ids"]
        assert ids.tolist() == expected[: len(ids)] and not theirs.decode(expected[len(ids) :]).strip()
        prompt = theirs.apply_chat_template(chat[: 1 + (chat is CHAT)], add_generation_prompt=True)["input_ids"]
        assert is_target.argmax() == len(prompt)
        replies = [reply.strip() for reply in ours.decode(ids[is_target]).split(template.end_of_turn)]
        assert replies == [
            *(ours.decode(ours.encode([t["content"]])[0]).strip() for t in chat if t["role"] == "assistant"),
            "",
        ]


@pytest.mark.parametrize(
    ("template", "message"),
    [("{% for m in messages %}{{ m.content }}\n{% endfor %}", "never learn to stop"), ("{% if %}", "cannot be used")],
)
def test_an_unusable_template_is_refused(tokenizer, template, message):
    loaded = load_tokenizer(tokenizer)
    with pytest.raises(UserError, match=message):
        ChatTemplate(Tokenizer(loaded.definition, loaded.named_tokens, template))


LAYOUTS = {
    "alpaca": lambda q, a: {"instruction": q, "input": "", "output": a},
    "other case": lambda q, a: {" Prompt": q, "COMPLETION": a, "id": 1},
    "input and output": lambda q, a: {"input": q, "output": a},
    "sharegpt": lambda q, a: {"conversations": [{"from": "human", "value": q}, {"from": "gpt", "value": a}]},
    "parts": lambda q, a: {
        "prompt": [{"role": "user", "content": [{"type": "text", "text": q}]}],
        "completion": [{"role": "assistant", "content": a}],
    },
    "unanswered end": lambda q, a: {
        "messages": json.dumps([{"role": r, "content": c} for r, c in [("User", q), ("assistant", a), ("user", "?")]])
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_and_format_gives_the_same_blocks(prepare, tmp_path, layout):
    expected = prepare([pair(*one) for one in PAIRS]).manifest["fingerprint"]
    rows = [LAYOUTS[layout](*one) for one in PAIRS]
    files = [tmp_path / "array.json"]
    files[0].write_text(json.dumps(rows, indent=2))
    if layout not in ("parts", "sharegpt"):
        files.append(tmp_path / "sheet.csv")
        with files[-1].open("w", newline="", encoding="utf-8-sig") as file:
            csv.writer(file, delimiter=";").writerows([rows[0], *(row.values() for row in rows)])
    files.append(tmp_path / "table.parquet")
    pq.write_table(pa.Table.from_pylist(rows), files[-1])
    assert {prepare(file, out=f"{file.name}.out").manifest["fingerprint"] for file in files} == {expected}


def test_input_system_history_and_named_columns_reach_the_model(prepare):
    row = {"system": "Be brief.", "history": [["One?", 1]], "instruction": "Add", "input": "1 and 1", "output": 2}
    expected = "<|user|>\nBe brief.\n\nOne?\n<|assistant|>\n1<|end|><|user|>\nAdd\n\n1 and 1\n<|assistant|>\n2<|end|>"
    assert texts(prepare([row]))[0][0] == expected
    named = prepare([{"q": "Why?", "a": None, "b": "So."}], "--prompt-column=q", "--reply-column=a", "--reply-column=b")
    assert texts(named)[0][1] == "So.<|end|>"


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"q": "a", "r": "b"}, r"row 2 \(line 2\).*The columns are: q, r.*--prompt-column"),
        ({"messages": ["hello"]}, "row 2.*needs `role` and `content`"),
        ({"messages": "hello"}, "row 2.*must be a list"),
        (pair({"a": 1}), "row 2.*expected text"),
        (pair("\ud800"), "row 2.*not valid Unicode"),
    ],
)
def test_a_broken_row_is_named_and_leaves_nothing_that_looks_finished(prepare, tmp_path, row, message):
    with pytest.raises(UserError, match=message):
        prepare([pair("Fine"), row])
    with pytest.raises(UserError, match="unfinished"):
        Shards(tmp_path / "out")


def test_mork_2s_filters_each_count_their_rows(tmp_path, tokenizer):
    """The shipped file, on local files with the three data sets' columns."""

    def chat(source, *turns):
        roles = ["user", "assistant"] * 2
        return {"source": source, "messages": [{"role": r, "content": t} for r, t in zip(roles, turns, strict=False)]}

    def exercise(prompt, code, output="Unused."):
        return {"instruction": prompt, "code": code, "output": output, "entry_point": "f"}

    renamed = PROBLEM["code"].replace("odd_squares", "solve").replace("total", "acc")
    data = {
        "educational-instruct": [
            exercise("Say hi.", "import math, re\nfrom typing import List\nprint('hi')"),
            exercise("No code.", "", "Use the output."),
            exercise("", "x = 1"),
            exercise("Same name.", "def odd_squares(): pass"),
            exercise(f"Hello! {PROBLEM['text'].upper()}", "pass"),
            exercise("Same code.", LOOSE_CODE.replace("\n", "  # a comment\n\n")),
            exercise("Other names.", renamed),
            exercise("Arrays.", "import math, numpy.linalg as la"),
        ],
        "self-oss-instruct": [
            {"instruction": "  say HI ", "response": "Again."},
            {"instruction": "Explain.", "response": "Well. " * 500 + "\n```python\nx = 1\n```\nDone."},
            {"instruction": "Ramble.", "response": "Well. " * 500},
        ],
        "smoltalk": [
            chat("smol-contraints", "Constrain.", "No."),
            chat("long", "One?", "1", "Two?", "2"),
            chat("long", "No answer?"),
            chat("rare", "Import?", "import numpy"),
            *(chat(source, f"{source} {n}?", source) for source in ("common", "usual") for n in range(20)),
        ],
    }
    task = {"data": {"rows": [PROBLEM, {"text": "Vowels.", "code": LOOSE_CODE}]}}
    (tmp_path / "task.yaml").write_text(yaml.dump(task | {"decontaminate": {"text": ["text"], "code": ["code"]}}))
    config = read_yaml(config_hub_path("prepare", "mork-2-sft.yaml"))
    config |= {"out": str(tmp_path / "out"), "tokenizer": str(tokenizer), "val_fraction": 0, "executor": {"workers": 1}}
    config["sft"]["decontaminate"] = [str(tmp_path / "task.yaml")]
    config["sources"]["smoltalk"]["sft"]["max_examples"] = 11
    for name, rows in data.items():
        config["sources"][name]["path"] = str(tmp_path / f"{name}.parquet")
        pq.write_table(pa.Table.from_pylist(rows), config["sources"][name]["path"])
    (tmp_path / "mix.yaml").write_text(yaml.dump(config, sort_keys=False))
    main(["--config", str(tmp_path / "mix.yaml")])

    shards = Shards(tmp_path / "out")
    benchmark = [f"benchmark_{rule}" for rule in ("function_name", "ngram", "solution", "in_disguise")]
    assert [source["dropped"] for source in shards.manifest["sources"].values()] == [
        dict.fromkeys(["empty", *benchmark, "third_party_import"], 1),
        {"duplicate": 1, "too_long": 1},
        {"excluded": 1, "not_a_single_turn": 1, "not_user_and_assistant_turns": 1, "over_max_examples": 30},
    ]
    replies = [reply.removesuffix("<|end|>") for _, reply in texts(shards)]
    assert {"Use the output.", "```python\nx = 1\n```", "import numpy"} < set(replies) and len(replies) == 14
    assert replies.count("common") == replies.count("usual") == 5
    listed = [json.loads(line) for line in (tmp_path / "out" / "dropped.jsonl").read_text().splitlines()]
    assert len(listed) + len(replies) == sum(map(len, data.values()))
    assert (listed[3]["row"], listed[3]["reason"], listed[3]["problem"]) == (6, "benchmark_solution", "task row 2")


def test_prompts_that_differ_in_a_symbol_or_a_later_turn_are_not_duplicates(prepare):
    rows = [pair(prompt) for prompt in ("What is 2+3?", "what is 2 + 3", "What is 2*3?", "C++", "C#", "किला", "काला")]
    shards = prepare([*rows, {"messages": CHAT}, {"messages": CHAT[:3]}])
    assert shards.manifest["dropped"] == {"duplicate": 1}


def test_conversations_that_start_alike_are_on_one_side_of_the_split(prepare):
    rows = [{"history": [[q, a]] * turns, **pair(q, a)} for q, a in PAIRS for turns in (0, 1)]
    shards = prepare(rows, "--val-fraction", 0.3)
    train, val = ([text.split("?")[0] for text, _ in texts(shards, split)] for split in ("train", "val"))
    assert val and len(train) + len(val) == 60 and not set(train) & set(val)
    assert len(examples(prepare(rows, "--val-fraction", 1e-9), "val")) == 2  # never empty when one is asked for


def test_output_is_the_same_for_any_workers_and_a_stopped_run_continues(prepare, tmp_path, monkeypatch, capsys):
    rng = random.Random(0)
    rows = write_rows(tmp_path / "many.jsonl", [pair(f"Q{rng.randrange(900)}", "word " * n) for n in range(1, 100)] * 7)
    alone = prepare(rows, out="alone").manifest
    monkeypatch.setattr(mix, "STRIPE_BYTES", 1000)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(mix, "publish", lambda *_, **__: (_ for _ in ()).throw(KeyboardInterrupt))
        prepare(rows, "--workers", 2)
    with monkeypatch.context() as patch:
        patch.setattr(mix, "encode_rows", None)  # nothing is encoded again
        assert prepare(rows, "--workers", 2).manifest == alone
    assert (tmp_path / "out/dropped.jsonl").read_bytes() == (tmp_path / "alone/dropped.jsonl").read_bytes()

    prepare(rows)
    assert "up to date" in capsys.readouterr().err
    assert prepare(rows, "--block-size", 999).manifest["block_size"] == 999
    assert texts(prepare(write_rows(rows, [pair("New")]), "--block-size", 999))[0][0].startswith("<|user|>\nNew")


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 50), max_size=200))
def test_every_example_is_packed_once_and_no_later_one_fitted_an_earlier_block(lengths):
    blocks = list(plan_blocks(np.array(lengths, int), 50))
    assert sorted(number for block in blocks for number in block) == list(range(len(lengths)))
    for position, block in enumerate(blocks):
        room = 50 - sum(lengths[number] for number in block)
        assert 0 <= room < min((lengths[number] for later in blocks[position + 1 :] for number in later), default=51)


@pytest.mark.parametrize(
    ("name", "rows"),
    [("alpaca_en_sample.json.gz", 999), ("code_alpaca_2k.json.gz", 2017), ("tulu_sft_sample.jsonl.gz", 100)],
)
def test_real_files_prepare_and_fill_their_blocks(prepare, shared_data, name, rows):
    shards = prepare(shared_data / "sft" / name, "--tokenizer", shared_data / "tokenizers/olmo", "--block-size", 2048)
    found, counts = examples(shards), shards.manifest["splits"]["train"]
    assert len(found) == counts["examples"] == rows - sum(shards.manifest["dropped"].values()) > 0.95 * rows
    assert sum(mask.sum() for _, mask in found) == counts["target_tokens"]
    assert sum(len(ids) for ids, _ in found) == counts["example_tokens"] >= 0.97 * len(shards.train)


def test_litdata_reads_the_same_blocks(prepare, tmp_path):
    from litdata import StreamingDataset, TokensLoader

    shards = prepare([pair(*one) for one in PAIRS], "--block-size", 128)
    blocks = [block.tolist() for block in StreamingDataset(str(tmp_path / "out/train"), item_loader=TokensLoader(128))]
    assert blocks == shards.train.windows(range(0, len(shards.train), 128), 128).tolist()
