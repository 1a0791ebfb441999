"""What makes `litgpt chat`, `generate` and `serve` put a prompt to a checkpoint just as its training did.

LitGPT ignores chat templates. It builds the class that prompt_style.yaml names, with no arguments and no word of the
checkpoint. So litkiln's own template has a class, `Chat`, and any other travels in a class's name.
"""

import json
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import jinja2
import litgpt
from litgpt.prompts import Default, PromptStyle, save_prompt_style

from litkiln.files import write_json
from prepare.sft.conversations import Columns, to_conversation
from prepare.sft.template import ChatTemplate, compile_template
from prepare.tokenizer import CHAT_TEMPLATE, Tokenizer


class Chat(PromptStyle):
    source: ClassVar[str] = CHAT_TEMPLATE
    named_tokens: ClassVar[dict[str, str]] = {}

    def apply(self, prompt: str, *, sys_prompt: str | None = None, **row: str) -> str:
        """LitGPT's finetuning passes a row's other columns too, such as `input`."""
        *messages, _ = to_conversation({"system": sys_prompt, **row, "instruction": prompt, "output": ""}, Columns())
        return _template(self.source, **self.named_tokens).render(messages=messages, add_generation_prompt=True)

    def stop_tokens(self, tokenizer: litgpt.Tokenizer) -> tuple[list[int], ...]:
        """The end of a turn, which `save_tokenizer` makes LitGPT's EOS, and the end of a document."""
        document = self.named_tokens.get("eos_token")
        return [tokenizer.eos_id], [tokenizer.token_to_id(document) if document else tokenizer.eos_id]


@cache  # here, and not on the style, which LitGPT's data loaders must be able to pickle
def _template(source: str, **named_tokens: str) -> jinja2.Template:
    return compile_template(source, named_tokens)


@cache
def __getattr__(name: str) -> type[Chat]:
    """`Chat_7b22...` is `Chat` with the template and the tokens that the digits spell."""
    if not name.startswith("Chat_"):
        raise AttributeError(name)
    source, named_tokens = json.loads(bytes.fromhex(name.removeprefix("Chat_")))
    return type(name, (Chat,), {"source": source, "named_tokens": named_tokens})


def chat_style(tokenizer: Tokenizer) -> Chat:
    if tokenizer.chat_template == CHAT_TEMPLATE:
        return Chat()
    return __getattr__(f"Chat_{json.dumps([tokenizer.chat_template, tokenizer.named_tokens]).encode().hex()}")()


def save_tokenizer(tokenizer: Tokenizer, folder: Path, chats: bool) -> None:
    """The tokenizer's files and a prompt style. Without one, LitGPT picks a chat format by the model's name."""
    tokenizer.save(folder)
    style = chat_style(tokenizer) if chats else Default()
    save_prompt_style(style, folder)
    settings: dict[str, Any] = json.loads((folder / "tokenizer_config.json").read_bytes())
    # LitGPT streams a token at a time, and keeps the spaces that SentencePiece's decoder strips only under this name.
    words = tokenizer.encode(["a b"])[0]
    if " " not in "".join(tokenizer.decode([id_]) for id_ in words).strip():
        settings["tokenizer_class"] = "LlamaTokenizerFast"
    if chats:
        # Unless this is set, LitGPT removes a BOS that the template wrote. It never adds a second one.
        settings["add_bos_token"] = bool(tokenizer.bos_token and style.apply("?").startswith(tokenizer.bos_token))
        end_of_turn = ChatTemplate(tokenizer).end_of_turn_id
        if end_of_turn != tokenizer.eos_id:
            # `litgpt generate` stops at the EOS alone. LitGPT now takes that from the first file, and we the second.
            write_json(folder / "generation_config.json", {"eos_token_id": end_of_turn})
            write_json(folder / "special_tokens_map.json", {"eos_token": settings.pop("eos_token")})
    write_json(folder / "tokenizer_config.json", settings)
