"""Conversations to token ids and a loss mask, through the tokenizer's chat template."""

import json
import re
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property
from typing import NamedTuple, NoReturn

import jinja2
import numpy as np
from jinja2.sandbox import ImmutableSandboxedEnvironment

from litkiln.errors import UserError
from prepare.sft.conversations import Conversation
from prepare.sft.packing import DTYPE, TARGET
from prepare.tokenizer import Tokenizer

# Put inside a control token's string where a message holds one, so that only the template's own become control tokens.
# It is one of the code points that Unicode keeps for a program's inner use.
BREAK = "\U0010ffff"


class Rendered(NamedTuple):
    text: str
    replies: list[tuple[int, int]]  # where each reply starts, and where its end token ends


class ChatTemplate:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer, self.control_ids = tokenizer, tokenizer.special_tokens
        controls = "|".join(map(re.escape, sorted(self.control_ids, key=len, reverse=True)))
        self.controls, self.control_starts = re.compile(f"({controls})"), re.compile(f"(?={controls}).", re.DOTALL)
        question, answer = {"role": "user", "content": "Is it?"}, {"role": "assistant", "content": "Indeed"}
        try:
            self.template = compile_template(tokenizer.chat_template, tokenizer.named_tokens)
            closing = self.controls.search(self._text([question, answer]).partition("Indeed")[2])
            if not closing:
                raise jinja2.TemplateError("no special token follows a reply, so the model could never learn to stop")
            self.end_of_turn = closing[0]
            self.probe = self.render([question, answer])
        except jinja2.TemplateError as error:
            raise UserError(f"The tokenizer's chat template cannot be used: {error}. Correct or remove it.") from None
        self.end_of_turn_id = self.control_ids[self.end_of_turn]

    @cached_property
    def piecewise(self) -> bool:
        """Most tokenizers give a text's ids piece by piece too, which the fast encoders can do.

        Those that put a space before the first word, or let a control token swallow white space, must see it whole.
        """
        return np.array_equal(self._encode_pieces([self.probe])[0], self._encode_whole(self.probe))

    def render(self, conversation: Conversation) -> Rendered:
        """Raises jinja2.TemplateError for a conversation that the template does not take."""
        messages = [{**message, "content": self._escape(message["content"])} for message in conversation]
        text, replies = self._text(messages), []
        for turn, message in enumerate(messages):
            if message["role"] == "assistant":
                # A reply starts exactly where the model will be asked to go on.
                prompt = self._text(messages[:turn], add_generation_prompt=True)
                end = text.find(self.end_of_turn, len(prompt))
                if not text.startswith(prompt) or end < 0:
                    raise jinja2.TemplateError("it writes a turn differently once a reply follows")
                replies.append((len(prompt), end + len(self.end_of_turn)))
        return Rendered(text[: replies[-1][1]], replies)

    def encode(self, examples: Sequence[Rendered]) -> list[np.ndarray]:
        """Each example's ids, with the TARGET flag on its replies."""
        if self.piecewise:
            return self._encode_pieces(examples)
        return [self._encode_pieces([one])[0] if BREAK in one.text else self._encode_whole(one) for one in examples]

    def _text(self, messages: Conversation, add_generation_prompt: bool = False) -> str:
        return self.template.render(messages=messages, add_generation_prompt=add_generation_prompt)

    def _escape(self, text: str) -> str:
        return self.control_starts.sub(lambda start: start[0] + BREAK, text) if self.controls.search(text) else text

    def _encode_pieces(self, examples: Sequence[Rendered]) -> list[np.ndarray]:
        # Pieces alternate: a text, maybe empty, then a control token, or -1 at the border of a reply.
        texts: list[str] = []
        controls: list[int] = []
        flags: list[int] = []
        ends = []
        for text, replies in examples:
            position = 0
            for start, end in replies:
                for stretch, flag in ((text[position:start], 0), (text[start:end], TARGET)):
                    pieces = self.controls.split(stretch)
                    texts += [piece.replace(BREAK, "") for piece in pieces[::2]]
                    controls += [*map(self.control_ids.__getitem__, pieces[1::2]), -1]
                    flags += [flag] * (len(pieces) // 2 + 1)
                position = end
            ends.append(len(texts) - 1)
        if not ends:
            return []
        ids, lengths = self.tokenizer.encode_flat(texts)
        control_ids, lengths = np.array(controls), lengths.astype(np.int64)
        has_control = control_ids >= 0
        ids = np.insert(ids.astype(DTYPE), np.cumsum(lengths)[has_control], control_ids[has_control])
        ids |= np.repeat(np.array(flags, DTYPE), lengths + has_control)
        return np.split(ids, np.cumsum(lengths + has_control)[ends[:-1]])

    def _encode_whole(self, example: Rendered) -> np.ndarray:
        reference = self.tokenizer.reference
        reference.encode_special_tokens = False  # for this call, a control token's string is that token
        try:
            encoding = reference.encode(example.text, add_special_tokens=False)
        finally:
            reference.encode_special_tokens = True
        ids, (token_starts, token_ends) = np.array(encoding.ids, DTYPE), np.array(encoding.offsets).T
        for start, end in example.replies:
            ids[(token_ends > start) & (token_starts < end)] |= TARGET
        return ids


def compile_template(source: str, named_tokens: dict[str, str]) -> jinja2.Template:
    """Jinja as transformers sets it up, without importing that in every worker."""

    def refuse(message: str) -> NoReturn:
        raise jinja2.TemplateError(message)

    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = lambda value, **options: json.dumps(value, **{"ensure_ascii": False, **options})
    environment.globals.update(
        named_tokens, tools=None, documents=None, raise_exception=refuse, strftime_now=datetime.now().strftime
    )
    # transformers' own {% generation %} tag only marks replies, which `render` finds by itself.
    source = re.sub(r"(\{%[-+]?\s*)generation(\s*[-+]?%\})", r"\1if true\2", source)
    template = environment.from_string(re.sub(r"(\{%[-+]?\s*)endgeneration(\s*[-+]?%\})", r"\1endif\2", source))
    template.globals = dict(template.globals)  # copying Jinja's ChainMap would be most of each rendering
    return template
