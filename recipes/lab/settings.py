"""A recipe's `lab`: the chunk size, and the mechanisms that are switched on."""

import difflib
import pkgutil
from dataclasses import asdict, dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from litgpt import Config

from litkiln.errors import UserError
from litkiln.settings import from_text, parse
from recipes.lab.mechanism import Mechanism, OnLayers

KEY = "data.init_args.lab"


@cache
def known_mechanisms() -> dict[str, type[Mechanism]]:
    """Each file of this folder that defines a mechanism, by the file's name."""
    found = {}
    for file in pkgutil.iter_modules([str(Path(__file__).parent)]):
        module = import_module(f"recipes.lab.{file.name}")
        for kind in vars(module).values() if file.name != "mechanism" else ():
            if isinstance(kind, type) and issubclass(kind, Mechanism) and kind.__module__ == module.__name__:
                found[file.name] = kind
    return found


@dataclass
class Lab:
    chunk: int
    mechanisms: dict[str, Mechanism]  # in the order in which they act, and not built yet

    @classmethod
    def read(cls, written: dict[str, Any], sequence_length: int) -> "Lab":
        """A mechanism is `true`, `false` or a mapping of its settings. Without `chunk`, a sequence is one chunk."""
        known, mechanisms = known_mechanisms(), {}
        written = _with_overrides(written)
        for name, value in written.items():
            if name not in (*known, "chunk"):
                close = difflib.get_close_matches(str(name).lower(), [*known, "chunk"], n=1)
                advice = f"Did you mean `{close[0]}`?" if close else f"recipes/lab/ has: {', '.join(known)}."
                raise UserError(f"{KEY}: there is no mechanism `{name}`. {advice}")
            if name != "chunk" and value is not False:
                mechanisms[name] = parse({} if value is True else value, known[name], f"{KEY}.{name}")
        for name, mechanism in mechanisms.items():
            if missing := [needed for needed in mechanism.needs if needed not in mechanisms]:
                raise UserError(f"{KEY}.{name} builds on `{missing[0]}`. Switch that on too.")
        chunk = parse(written.get("chunk", sequence_length), int, f"{KEY}.chunk")
        if chunk < 1:
            raise UserError(f"{KEY}.chunk must be at least 1, not {chunk}.")
        return cls(chunk, dict(sorted(mechanisms.items(), key=lambda item: (item[1].order, item[0]))))

    def configure(self, config: Config) -> Config:
        for mechanism in self.mechanisms.values():
            config = mechanism.configure(config) if isinstance(mechanism, OnLayers) else config
        return config

    def as_json(self) -> dict[str, Any]:
        return {"chunk": self.chunk} | {name: asdict(mechanism) for name, mechanism in self.mechanisms.items()}


def _with_overrides(written: dict[str, Any]) -> dict[str, Any]:
    """LitGPT's parser turns `--data.lab.rmt.tokens 8` into the key `rmt.tokens`, with the text "8"."""
    nested: dict[str, Any] = {}
    for key, value in written.items():
        name, _, setting = str(key).partition(".")
        earlier, value = nested.get(name), from_text(value)
        nested[name] = (earlier if isinstance(earlier, dict) else {}) | {setting: value} if setting else value
    return nested
