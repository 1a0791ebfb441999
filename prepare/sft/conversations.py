"""A row of chat or instruction data, in any of the usual layouts, as a list of messages."""

import json
from dataclasses import dataclass, field
from typing import Any

from litkiln.errors import UserError

Conversation = list[dict[str, str]]

MESSAGES = ("messages", "conversations", "conversation")
PROMPTS = ("instruction", "prompt", "question", "query", "problem", "input")
CONTEXTS = ("input", "context")
REPLIES = ("output", "response", "completion", "solution", "answer")
SYSTEMS = ("system", "system_prompt")
ROLES = {"human": "user", "gpt": "assistant"}  # ShareGPT's names


@dataclass
class Columns:
    """Which columns hold the conversation. Those left out are found by their usual names."""

    messages: str | None = None
    prompt: list[str] = field(default_factory=list)  # joined by a blank line
    reply: list[str] = field(default_factory=list)  # the first that is not empty


def to_conversation(row: dict[str, Any], columns: Columns) -> Conversation:
    names = {str(name).strip().lower(): name for name in row}

    def usual(candidates: tuple[str, ...]) -> list[str]:
        return [names[name] for name in candidates if name in names]

    def named(wanted: list[str]) -> list[str]:
        if missing := [name for name in wanted if name.lower() not in names]:
            raise UserError(f"there is no column {missing[0]!r}. The columns are: {', '.join(row)}.")
        return [names[name.lower()] for name in wanted]

    system = [{"role": "system", "content": text} for name in usual(SYSTEMS)[:1] if (text := _text(row[name])).strip()]
    chat = named([columns.messages]) if columns.messages else [] if columns.prompt or columns.reply else usual(MESSAGES)
    if chat:
        return _with_system(system, _messages(row[chat[0]]))

    prompt = named(columns.prompt) or list(dict.fromkeys(usual(PROMPTS)[:1] + usual(CONTEXTS)))
    reply = named(columns.reply) or usual(REPLIES)[:1]
    if not (prompt and reply):
        raise UserError(
            f"expected a `messages` column, or a prompt and a reply such as `instruction` and `output`. The columns "
            f"are: {', '.join(row)}. Name yours with --prompt-column and --reply-column (`columns` in YAML)."
        )
    if isinstance(row[prompt[0]], list) and isinstance(row[reply[0]], list):  # TRL's lists of messages
        return _with_system(system, _messages(row[prompt[0]] + row[reply[0]]))
    question = "\n\n".join(text for name in prompt if (text := _text(row[name])).strip())
    answer = next((text for name in reply if (text := _text(row[name])).strip()), "")
    return system + [
        {"role": role, "content": _text(text)}
        for pair in [*_history(row.get("history")), (question, answer)]
        for role, text in zip(("user", "assistant"), pair, strict=True)
    ]


def _with_system(system: Conversation, messages: Conversation) -> Conversation:
    return messages if messages and messages[0]["role"] == "system" else system + messages


def _history(value: Any) -> list[Any]:
    """Alpaca's earlier turns."""
    pairs = _list(value, "`history`")
    if not all(isinstance(pair, list) and len(pair) == 2 for pair in pairs):
        raise UserError("`history` must be a list of [prompt, reply] pairs.")
    return pairs


def _messages(value: Any) -> Conversation:
    messages = []
    for message in _list(value, "the messages"):
        if not isinstance(message, dict) or not isinstance(role := message.get("role") or message.get("from"), str):
            raise UserError(f"a message needs `role` and `content`, or `from` and `value`, not {message!r:.80}.")
        role = "tool" if message.get("tool_calls") else role.strip().lower()
        content = _text(message.get("content", message.get("value")))
        if content.strip() or role != "system":
            messages.append({"role": ROLES.get(role, role), "content": content})
    # A last question without its answer has nothing to teach.
    return messages[:-1] if len(messages) > 2 and messages[-1]["role"] == "user" else messages


def _list(value: Any, what: str) -> list[Any]:
    if value and isinstance(value, str):  # a table's cell
        try:
            value = json.loads(value)
        except ValueError:
            raise UserError(f"{what} must be a list, or the JSON of one, not {value!r:.80}.") from None
    if value and not isinstance(value, list):
        raise UserError(f"{what} must be a list, not {value!r:.80}.")
    return value or []


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if value is None or value != value:  # pandas writes an empty cell as NaN
        return ""
    if isinstance(value, int | float):
        return json.dumps(value)
    if isinstance(value, list) and all(isinstance(part, dict) and part.get("type") == "text" for part in value):
        return "".join(_text(part.get("text")) for part in value)
    raise UserError(f"expected text, not {value!r:.80}.")
