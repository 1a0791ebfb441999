import gzip
import json
import pickle
import shutil
from itertools import chain

import fastokens
import pytest
import tokenizers
from huggingface_hub import hf_hub_download
from hypothesis import given, settings
from hypothesis import strategies as st

from litkiln.errors import UserError
from prepare.tokenizer import CHAT_TEMPLATE, Tokenizer, load_tokenizer

HUB = {"gpt2": "openai-community/gpt2", "smollm2": "HuggingFaceTB/SmolLM2-135M"}
EOS_IDS = {"trained": 2, "gpt2": 50256, "smollm2": 0, "olmo": 50279, "qwen2.5": 151643}
AWKWARD = [
    " ",
    "  ",
    "\n",
    "\r\n",
    "\t",
    "'s",
    "'LL",
    "'ſ",
    "12345",
    "e\u0301",
    "\u0323",
    "\u212b",
    "\0",
    "\x85",
    "<|",
    "|",
]


@pytest.fixture(scope="module", params=EOS_IDS)
def case(request, workshop_tokenizer):
    """A tokenizer of ours, and its published definition in plain `tokenizers`."""
    name = request.param
    if name in HUB:
        try:
            reference = tokenizers.Tokenizer.from_file(hf_hub_download(HUB[name], "tokenizer.json"))
        except OSError:
            pytest.skip("the hub cannot be reached")
        tokenizer = load_tokenizer(HUB[name])
    elif name == "trained":
        reference = tokenizers.Tokenizer.from_file(str(workshop_tokenizer / "tokenizer.json"))
        tokenizer = load_tokenizer(workshop_tokenizer)
    else:
        folder = request.getfixturevalue("shared_data") / "tokenizers" / name
        reference = tokenizers.Tokenizer.from_buffer(gzip.decompress((folder / "tokenizer.json.gz").read_bytes()))
        tokenizer = load_tokenizer(folder)
    reference.encode_special_tokens = True
    assert tokenizer.eos_id == EOS_IDS[name]
    return tokenizer, reference


def assert_same_ids(tokenizer, reference, texts):
    expected = [encoding.ids for encoding in reference.encode_batch(texts, add_special_tokens=False)]
    ids, lengths = tokenizer.encode_flat(texts)
    assert tokenizer.encode(texts) == expected
    assert (ids.tolist(), lengths.tolist()) == (list(chain(*expected)), list(map(len, expected)))
    return ids


def test_the_fast_encoder_gives_the_reference_ids_and_no_special_token(case):
    tokenizer, reference = case
    assert tokenizer.fast_encoder is not None
    added = [token.content for token in reference.get_added_tokens_decoder().values()]
    piece = st.one_of(st.sampled_from(AWKWARD), st.sampled_from(added), st.text(max_size=6))

    @settings(max_examples=150, derandomize=True, deadline=None, database=None)
    @given(st.lists(st.lists(piece, max_size=12).map("".join), max_size=4))
    def check(texts):
        assert not set(assert_same_ids(tokenizer, reference, texts).tolist()) & set(tokenizer.special_tokens.values())

    check()


def test_the_fast_encoder_agrees_across_unicode(case):
    # Scripts and marks of recent Unicode versions, on which libraries' tables differ, and a stride through the rest.
    points = [*range(0x870, 0x900), *range(0x1AB0, 0x1B00), *range(0x11DB0, 0x11DF0), *range(0, 0x33000, 61)]
    assert_same_ids(*case, [f"a{chr(n)}'s{chr(n)}\u0323 {chr(n)}1" for n in points if not 0xD800 <= n < 0xE000])


def test_litgpt_and_transformers_load_a_saved_copy(case, tmp_path):
    import litgpt
    from transformers import AutoTokenizer

    tokenizer, text = case[0], "def f(x):\n        return 'é' , 1234  # ."
    tokenizer.save(tmp_path / "saved")
    assert litgpt.Tokenizer(tmp_path / "saved").encode(text, eos=True).tolist() == [
        *tokenizer.encode([text])[0],
        tokenizer.eos_id,
    ]
    if tokenizer.vocab_size < 100_000:  # slow, and no different
        theirs = AutoTokenizer.from_pretrained(tmp_path / "saved")
        assert theirs(text)["input_ids"] == tokenizer.encode([text])[0]
        assert (theirs.eos_token_id, len(theirs)) == (tokenizer.eos_id, tokenizer.vocab_size)
        theirs.save_pretrained(tmp_path / "again")
        again = load_tokenizer(tmp_path / "again")
        assert (again.fingerprint, again.chat_template) == (tokenizer.fingerprint, tokenizer.chat_template)


def test_our_chat_template_is_mork_2s(workshop_tokenizer):
    from transformers import AutoTokenizer

    turns = [("system", "S"), ("user", "U"), ("assistant", "A"), ("user", "V")]
    text = AutoTokenizer.from_pretrained(workshop_tokenizer).apply_chat_template(
        [{"role": role, "content": content} for role, content in turns], tokenize=False, add_generation_prompt=True
    )
    assert text == "<|user|>\nS\n\nU\n<|assistant|>\nA<|end|><|user|>\nV\n<|assistant|>\n"


def test_chat_tokens_come_first_and_masks_are_tokens(workshop_tokenizer):
    tokenizer = load_tokenizer(workshop_tokenizer)
    assert tokenizer.special_tokens == {"<|user|>": 0, "<|assistant|>": 1, "<|end|>": 2, "<|pad|>": 3}
    assert tokenizer.encode_flat(["|||EMAIL_ADDRESS|||"])[0].tolist() == [318]
    assert tokenizer.vocab_size == 320  # with the added tokens


@pytest.mark.parametrize("fault", ["refuses", "gives other ids"])
def test_a_tokenizer_that_the_fast_encoder_does_not_reproduce_uses_the_reference(
    workshop_tokenizer, monkeypatch, fault
):
    definition = json.loads((workshop_tokenizer / "tokenizer.json").read_text())
    if fault == "refuses":
        definition["model"] = {"type": "WordLevel", "vocab": definition["model"]["vocab"], "unk_token": "a"}
    else:
        other = fastokens.Tokenizer.from_json_str(json.dumps(definition))
        monkeypatch.setattr(fastokens, "Tokenizer", type("Wrong", (), {"from_json_str": lambda _: other}))
        definition["normalizer"] = {"type": "Lowercase"}
    tokenizer = Tokenizer(json.dumps(definition), {"eos_token": "<|end|>"})
    assert tokenizer.fast_encoder is None
    assert_same_ids(tokenizer, tokenizers.Tokenizer.from_str(json.dumps(definition)), ["The KILN fires", "", "clay"])


def test_saved_truncation_padding_and_bos_change_nothing_nor_does_the_folders_name(workshop_tokenizer, tmp_path):
    clean, folder = load_tokenizer(workshop_tokenizer), shutil.copytree(workshop_tokenizer, tmp_path / "Llama-3-mine")
    reference = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    reference.enable_truncation(4)
    reference.enable_padding(length=64)
    reference.post_processor = tokenizers.processors.TemplateProcessing("<|user|> $A", special_tokens=[("<|user|>", 0)])
    reference.save(str(folder / "tokenizer.json"))
    tokenizer, text = load_tokenizer(folder), "the kiln fires clay slowly and glaze cools"
    assert tokenizer.encode_flat([text])[0].tolist() == clean.encode([text])[0]
    assert tokenizer.fingerprint == clean.fingerprint
    tokenizer.save(tmp_path / "saved")
    saved = tokenizers.Tokenizer.from_file(str(tmp_path / "saved" / "tokenizer.json"))
    assert saved.encode(text).ids == clean.encode([text])[0]


def test_the_fingerprint_follows_what_decides_the_ids(workshop_tokenizer):
    tokenizer = load_tokenizer(workshop_tokenizer)
    definition = json.loads(tokenizer.definition)
    changes = [
        {"normalizer": {"type": "NFC"}},
        {"pre_tokenizer": definition["pre_tokenizer"] | {"add_prefix_space": True}},
        {"model": definition["model"] | {"merges": definition["model"]["merges"][:-1]}},
        {"added_tokens": definition["added_tokens"][:-1]},
    ]
    others = [Tokenizer(json.dumps(definition | change), tokenizer.named_tokens) for change in changes]
    others.append(Tokenizer(tokenizer.definition, {"eos_token": "<|pad|>"}))
    assert len({tokenizer.fingerprint, *(other.fingerprint for other in others)}) == 6
    assert pickle.loads(pickle.dumps(tokenizer)).fingerprint == tokenizer.fingerprint


def test_a_lone_tokenizer_json_needs_a_recognisable_eos(workshop_tokenizer, tmp_path):
    definition = (workshop_tokenizer / "tokenizer.json").read_text()
    (tmp_path / "tokenizer.json").write_text(definition)
    assert (load_tokenizer(tmp_path).eos_id, load_tokenizer(tmp_path).chat_template) == (2, CHAT_TEMPLATE)
    (tmp_path / "tokenizer.json").write_text(definition.replace("<|end|>", "<|fin|>"))
    with pytest.raises(UserError, match="names no EOS"):
        load_tokenizer(tmp_path)
    (tmp_path / "config.json").write_text('{"eos_token_id": [2, 3]}')
    assert load_tokenizer(tmp_path).eos_token == "<|fin|>"


def test_what_is_no_tokenizer_is_refused(tmp_path):
    with pytest.raises(UserError, match="not a folder here"):
        load_tokenizer(tmp_path / "missing")
    with pytest.raises(UserError, match=r"has no tokenizer\.json"):
        load_tokenizer(tmp_path)
    (tmp_path / "tokenizer.json").write_text("{")
    with pytest.raises(UserError, match="cannot be used"):
        load_tokenizer(tmp_path)
