"""The one way in which litkiln turns text into ids: no BOS, no truncation, and a special token's string stays text."""

import gzip
import hashlib
import json
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers

from litkiln.errors import UserError
from litkiln.files import write_json, write_text

# Mork-2's format. A system turn goes in front of the first user turn.
CHAT_TEMPLATE = (
    "{% for message in messages %}"
    "{% if message['role'] == 'assistant' %}{{ '<|assistant|>\\n' + message['content'] + eos_token }}"
    "{% else %}"
    "{% if loop.first or messages[loop.index0 - 1]['role'] != 'system' %}{{ '<|user|>\\n' }}{% endif %}"
    "{{ message['content'] + ('\\n\\n' if message['role'] == 'system' else '\\n') }}"
    "{% endif %}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|assistant|>\\n' }}{% endif %}"
)
# For a tokenizer.json that comes with nothing that names its EOS.
USUAL_EOS = ("<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>", "<|end|>")
HUB_FILES = ("tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja", "config.json")
# The fast encoder is used only if it gives the reference's ids for these, and for every added token among them.
PROBES = (
    "It's 12345.67, isn't it?  I'LL see:\r\n\r\n\tdef f(x):\n        return x  # ½ ²\n   ",
    " e\u0301 é ﬁ Å ſ İ 日本語 한국어 ไทย العربية 👩\u200d👧",
    "a\u00a0\u2028\u3000\u200b\ufeff \x00\x04\x1f\x7f\x85 \U0010ffff",
    "",
    "\n",
    "a",
)


class Tokenizer:
    def __init__(self, definition: str, named_tokens: dict[str, str], chat_template: str | None = None) -> None:
        """`definition` is the text of a tokenizer.json; `named_tokens` has `eos_token`, and maybe `pad_token` etc."""
        self.named_tokens, self.chat_template = named_tokens, chat_template or CHAT_TEMPLATE
        self.eos_token, self.bos_token = named_tokens["eos_token"], named_tokens.get("bos_token")
        reference = tokenizers.Tokenizer.from_str(definition)
        if reference.token_to_id(self.eos_token) is None:
            raise ValueError(f"its EOS token {self.eos_token!r} is not in its vocabulary")
        reference.no_truncation()
        reference.no_padding()
        reference.post_processor = None  # where a BOS would come from
        if isinstance(reference.model, tokenizers.models.BPE):
            reference.model.dropout = None
        if self.eos_token not in _special_tokens(reference):
            reference.add_special_tokens([self.eos_token])
        reference.encode_special_tokens = True
        self.reference = reference
        self.definition: str = reference.to_str()
        self.special_tokens = _special_tokens(reference)
        self.eos_id: int = self.special_tokens[self.eos_token]

    def __reduce__(self) -> tuple[Any, ...]:
        return Tokenizer, (self.definition, self.named_tokens, self.chat_template)

    @cached_property
    def vocab_size(self) -> int:
        return max(self.reference.get_vocab().values()) + 1

    @cached_property
    def fingerprint(self) -> str:
        """Equal for two tokenizers that give the same ids, whichever library saved them."""
        definition = json.loads(self.definition)
        added = [[token["id"], token["content"], token["special"]] for token in definition["added_tokens"]]
        rules = _without_defaults([definition["normalizer"], definition["pre_tokenizer"], definition["model"]])
        return hashlib.sha256(json.dumps([rules, added, self.eos_id]).encode()).hexdigest()[:16]

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return [encoding.ids for encoding in self.reference.encode_batch_fast(list(texts), add_special_tokens=False)]

    def encode_flat(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """The ids of `encode` end to end, and how many each text has. For bulk work: many times as fast."""
        if self.fast_encoder is not None:
            try:
                ids, offsets = self.fast_encoder.encode_batch_flat(list(texts), split_special_tokens=True)
                return np.frombuffer(ids, np.uint32), np.diff(np.frombuffer(offsets, np.int64))
            except ValueError:  # its regular expressions have limits that an extreme text can reach
                pass
        rows = self.encode(texts)
        return np.fromiter(chain.from_iterable(rows), np.uint32), np.array([len(row) for row in rows], np.int64)

    def decode(self, ids: Sequence[int] | np.ndarray) -> str:
        return self.reference.decode([int(id_) for id_ in ids], skip_special_tokens=False)

    @cached_property
    def fast_encoder(self) -> Any:
        """fastokens' encoder, or None where it refuses this tokenizer or gives other ids."""
        # Each of its threads fills a cache of up to 90 MB, and more than four would only wait for the reader.
        os.environ.setdefault("FASTOKENS_BPE_THREADS", "4")
        import fastokens

        added = [token.content for token in self.reference.get_added_tokens_decoder().values()]
        probes = [*PROBES, *(f"{token}a {token} b{token}{token}\n" for token in added)]
        try:
            encoder = fastokens.Tokenizer.from_json_str(self.definition)
            ids = [encoding.ids for encoding in encoder.encode_batch(probes, split_special_tokens=True)]
        except ValueError:
            return None
        return encoder if ids == self.encode(probes) else None

    def save(self, folder: str | Path) -> None:
        """Write files that LitGPT and transformers 4 and 5 load, and with which neither adds a BOS."""
        write_text(Path(folder, "tokenizer.json"), self.definition)
        config = {
            # The generic class takes tokenizer.json as it is; a model's own class may rebuild parts of it.
            "tokenizer_class": "PreTrainedTokenizerFast",
            **self.named_tokens,
            "add_bos_token": False,
            "add_eos_token": False,
            "clean_up_tokenization_spaces": False,
            "model_input_names": ["input_ids", "attention_mask"],
            "chat_template": self.chat_template,
        }
        write_json(Path(folder, "tokenizer_config.json"), config)


def load_tokenizer(name: str | Path) -> Tokenizer:
    """From a folder with a tokenizer.json (or .json.gz), from that file itself, or from a model on the hub."""
    path = Path(name).expanduser()
    if not path.exists():
        path = _download(str(name))
    files = [path] if path.is_file() else [path / "tokenizer.json", path / "tokenizer.json.gz"]
    file = next((file for file in files if file.is_file()), None)
    if file is None:
        raise UserError(f"{name} has no tokenizer.json. Name a tokenizer's folder or a model on the Hugging Face hub.")
    try:
        with (gzip.open if file.suffix == ".gz" else open)(file, "rt", encoding="utf-8") as stream:
            definition = stream.read()
        config = _read_json(file.with_name("special_tokens_map.json"))
        config |= {key: value for key, value in _read_json(file.with_name("tokenizer_config.json")).items() if value}
        named = {key: config[key] for key in ("eos_token", "bos_token", "pad_token", "unk_token") if config.get(key)}
        named = {key: token["content"] if isinstance(token, dict) else token for key, token in named.items()}
        if "eos_token" not in named:
            named["eos_token"] = _find_eos(definition, file.parent)
        return Tokenizer(definition, named, _chat_template(config, file.parent))
    except Exception as error:  # tokenizers raises nothing narrower
        raise UserError(f"The tokenizer {name} cannot be used: {error}.") from None


def _download(name: str) -> Path:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError, RemoteEntryNotFoundError

    missing = f"The tokenizer {name} is not a folder here"
    # data/tokenizer, before it is made, is a missing folder and no reason to ask the hub.
    if name.count("/") > 1 or name.startswith((".", "/", "~")) or ("/" in name and Path(name).parent.is_dir()):
        raise UserError(f"{missing}. Check the path, or prepare the corpus that writes it.")
    try:
        file = Path(hf_hub_download(name, "tokenizer.json"))
        commit = file.parent.name
        for other in HUB_FILES:
            # Offline, the lesser files may not be in the cache. Without this one, the EOS could be another.
            with suppress(RemoteEntryNotFoundError if other == "tokenizer_config.json" else EntryNotFoundError):
                hf_hub_download(name, other, revision=commit)
    except Exception as error:
        reason = str(error).strip().split("\n")[0]
        raise UserError(f"{missing}, and the Hugging Face hub did not give its files: {reason}") from None
    return file


def _find_eos(definition: str, folder: Path) -> str:
    reference = tokenizers.Tokenizer.from_str(definition)
    for name in ("generation_config.json", "config.json"):
        eos_id = _read_json(folder / name).get("eos_token_id")
        if eos_id is not None and (token := reference.id_to_token(np.ravel(eos_id)[0])):
            return token
    usual = [token for token in USUAL_EOS if token in _special_tokens(reference)]
    if len(usual) != 1:
        raise ValueError('it names no EOS token. Put {"eos_token": "..."} in a tokenizer_config.json beside it')
    return usual[0]


def _chat_template(config: dict[str, Any], folder: Path) -> str | None:
    if (folder / "chat_template.jinja").is_file():
        return (folder / "chat_template.jinja").read_text(encoding="utf-8")
    template = config.get("chat_template")
    if isinstance(template, list):
        return next((entry["template"] for entry in template if entry["name"] == "default"), None)
    return template


def _special_tokens(reference: tokenizers.Tokenizer) -> dict[str, int]:
    return {token.content: id_ for id_, token in reference.get_added_tokens_decoder().items() if token.special}


def _without_defaults(value: Any) -> Any:
    """Drop what libraries write differently without changing an id: null against "", and how offsets are trimmed."""
    if isinstance(value, list):
        return [_without_defaults(item) for item in value]
    if isinstance(value, dict):
        kept = {key: item for key, item in sorted(value.items()) if item and key != "trim_offsets"}
        return {key: item if key in ("vocab", "merges") else _without_defaults(item) for key, item in kept.items()}
    return value


def _read_json(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes()) if path.is_file() else {}
