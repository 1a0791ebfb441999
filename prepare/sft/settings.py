"""What the `sft` keys of a file in config_hub/prepare/ can say. docs/sft-data.md has examples."""

from dataclasses import dataclass, field
from pathlib import Path

from litkiln.errors import UserError
from litkiln.settings import read_yaml
from prepare.sft.conversations import Columns

USUAL_BLOCK_SIZE = 1024


@dataclass
class SftSettings:
    """The file's own `sft` key."""

    block_size: int  # the context that training will use; a longer example is dropped
    decontaminate: list[str] | None = None  # tasks; by default all whose rows need no download
    benchmarks: Path | None = None  # a folder of task files, in place of the hub's

    def __post_init__(self) -> None:
        if not 2 <= self.block_size <= 1 << 24:
            raise UserError(f"the block size must be between 2 and {1 << 24:,}, not {self.block_size}.")


@dataclass
class Rules:
    """A source's `sft` key."""

    columns: Columns = field(default_factory=Columns)
    single_turn: bool = False  # drop all but one question and one answer
    allowed_imports: list[str] | None = None  # drop code that imports anything else
    code_if_too_long: bool = False  # cut a reply that does not fit down to its fenced code
    exclude: dict[str, list[str]] = field(default_factory=dict)  # column: drop the rows in which it holds one of these
    max_examples: int | None = None  # a random choice of those that pass
    even_over: str | None = None  # a column whose values share `max_examples` evenly

    def __post_init__(self) -> None:
        if self.max_examples is not None and self.max_examples < 1:
            raise UserError("`max_examples` must be at least 1.")
        if self.even_over and not self.max_examples:
            raise UserError("`even_over` needs `max_examples`.")


def default_block_size(tokenizer: object) -> int:
    """A tokenizer that is named by its checkpoint tells how long a block that model can take."""
    model = Path(str(tokenizer), "model_config.yaml").expanduser()
    return min(USUAL_BLOCK_SIZE, read_yaml(model)["block_size"]) if model.is_file() else USUAL_BLOCK_SIZE
