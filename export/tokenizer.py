"""The tokenizer that ships with an export: the one that training used, with training's BOS and chat format."""

import json
from pathlib import Path

import litgpt
import tokenizers
from litgpt.prompts import has_prompt_style, load_prompt_style

from litkiln.files import write_json
from prepare.tokenizer import Tokenizer, load_tokenizer
from recipes.checkpoint import PROGRESS
from recipes.prompts import Chat

GPT2_SPLIT = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
QWEN2_SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def trained_with(checkpoint: Path) -> tuple[Tokenizer, int | None]:
    """The checkpoint's tokenizer, and the BOS that its texts start with. litkiln never adds one; stock LitGPT may."""
    tokenizer, bos_id = load_tokenizer(checkpoint), None
    if (checkpoint / PROGRESS).exists():
        return tokenizer, None
    if tokenizer.bos_token:
        stock = litgpt.Tokenizer(checkpoint)
        if stock.use_bos or stock.processor.encode("").ids[:1] == [stock.bos_id]:
            bos_id = stock.bos_id
    if has_prompt_style(checkpoint) and not isinstance(load_prompt_style(checkpoint), Chat):  # which is the template
        tokenizer.chat_template = prompt_style_template(checkpoint, "" if bos_id is None else str(tokenizer.bos_token))
    return tokenizer, bos_id


def prompt_style_template(checkpoint: Path, bos: str) -> str:
    """Stock's finetuning wraps each prompt in a style, such as Alpaca's, whatever the tokenizer's template says."""
    before, _, after = load_prompt_style(checkpoint).apply("\0").removeprefix(bos).partition("\0")
    start, before, after = (json.dumps(text, ensure_ascii=False) for text in (bos, before, after))
    return (
        f"{{{{ {start} }}}}"
        "{% for message in messages %}{% if message['role'] == 'assistant' %}{{ message['content'] + eos_token }}"
        f"{{% else %}}{{{{ {before} + message['content'] + {after} }}}}"
        "{% endif %}{% endfor %}"
    )


def split_rules(tokenizer: Tokenizer) -> tuple[str | None, ...]:
    """The patterns by which a byte-level BPE cuts text before it merges bytes. None stands for any other step."""
    reference = tokenizer.reference
    splitter = json.loads(reference.pre_tokenizer.__getstate__()) if reference.pre_tokenizer else {"type": None}
    steps = splitter.get("pretokenizers", [splitter])
    rules: list[str | None] = []
    for step in steps:
        if step["type"] == "ByteLevel" and not step["add_prefix_space"]:
            rules += [GPT2_SPLIT] if step["use_regex"] else []
        elif step["type"] == "Digits" and step["individual_digits"]:
            rules.append(r"\p{N}")
        else:
            rules.append(step["pattern"].get("Regex") if step.get("behavior") == "Isolated" else None)
    is_byte_level_bpe = isinstance(reference.model, tokenizers.models.BPE) and steps[-1]["type"] == "ByteLevel"
    return tuple(rules) if is_byte_level_bpe else (None,)


def follows_qwens_rules(tokenizer: Tokenizer) -> bool:
    return (
        split_rules(tokenizer) == (QWEN2_SPLIT,)
        and isinstance(tokenizer.reference.normalizer, tokenizers.normalizers.NFC)
        and "<|endoftext|>" in tokenizer.special_tokens
    )


def write_tokenizer(tokenizer: Tokenizer, bos_id: int | None, folder: Path) -> None:
    tokenizer.save(folder)
    if bos_id is not None:
        with_bos, bos = tokenizers.Tokenizer.from_str(tokenizer.definition), tokenizer.bos_token
        with_bos.post_processor = tokenizers.processors.TemplateProcessing(
            single=f"{bos} $A", pair=f"{bos} $A {bos} $B", special_tokens=[(bos, bos_id)]
        )
        with_bos.save(str(folder / "tokenizer.json"))
        settings = folder / "tokenizer_config.json"
        write_json(settings, json.loads(settings.read_bytes()) | {"add_bos_token": True})
