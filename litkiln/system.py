"""What a file in config_hub/systems/ can say, and the commands that it comes to. docs/systems.md has an example."""

import os
import re
import shlex
from dataclasses import dataclass, field
from glob import glob
from pathlib import Path
from typing import Any, Literal

import yaml

from evals.ablate.study import changed
from litkiln.errors import UserError
from litkiln.files import write_text
from litkiln.records import Json
from litkiln.settings import config_hub_path, read_settings, read_yaml

SETTINGS = "settings"  # the folder in OUT for changed --config files
# These say how a run goes, and not what it learns. Only they can suit every stage of a system.
FOR_EVERY_STAGE = re.compile(
    r"--(devices|precision|logger_name|log\.(project|run|group)|eval\.(interval|max_new_tokens)"
    r"|data\.(compile|activation_checkpointing|shard|latest_seconds)"
    r"|train\.(micro_batch_size|max_time|max_steps|save_interval|log_interval))(=.*)?"
)


@dataclass
class Small:
    """How a step differs at the small setting."""

    run: str | None = None  # another command
    options: str = ""  # added to the command
    changes: dict[str, Any] = field(default_factory=dict)  # further ones


@dataclass
class Step:
    run: str  # as typed in the output folder
    writes: list[str]  # what is there once it has finished, and no sooner
    changes: dict[str, Any] = field(default_factory=dict)  # to its --config file, written as a study's variant is
    small: Small = field(default_factory=Small)
    needs: Literal["sandbox", "curate"] | None = None
    optional: bool = False  # left out where what it needs is missing

    def __post_init__(self) -> None:
        run = self.small.run or self.run
        if not all(command.startswith(("litkiln ", "litgpt pretrain ")) for command in (self.run, run)):
            raise UserError("`run` must start with `litkiln` or `litgpt pretrain`.")
        if (self.changes or self.small.changes) and "--config " not in run:
            raise UserError("`changes` are to a --config file, and this step has none.")


@dataclass
class Setting:
    about: str
    downloads: str
    time: str


@dataclass
class System:
    steps: dict[str, Step]
    small: Setting
    full: Setting | None = None  # the demo has none


@dataclass
class Command:
    """A step at one setting."""

    name: str
    step: Step
    line: str
    changes: list[Json]
    variables: dict[str, str]  # $DATA and $ABOUT
    all_writes: list[str]  # of the whole system

    @property
    def trains(self) -> bool:
        return self.line.startswith(("litgpt pretrain ", "litkiln ablate "))

    @property
    def data_files(self) -> list[str]:
        """What it reads below $DATA."""
        return re.findall(r"\$DATA/([\w./+-]+)", f"{self.line} {self.changes}")

    def config_files(self, hub: Path) -> list[Path]:
        """Those that it names, and a study's baseline. An absolute path stays as it is."""
        files = [hub.parent / word for word in shlex.split(self.line) if word.endswith((".yaml", ".yml"))]
        named = [(file, keys.get("baseline")) for file in files if isinstance(keys := read_yaml(file), dict)]
        return files + [file.parent / baseline for file, baseline in named if isinstance(baseline, str)]

    def own_files(self, hub: Path, out: Path) -> list[Path]:
        """The user's files that it prepares: all that its words and settings name, and no step writes."""
        if not self.line.startswith(("litkiln prepare ", "litkiln curate ")):
            return []
        said = _strings([shlex.split(self.line)[2:], self.changes, [*map(read_yaml, self.config_files(hub))]])
        patterns = {os.path.expanduser(text) for text in said if not text.endswith((".yaml", ".yml"))}  # noqa: PTH111
        found = (out / name for text in patterns for name in glob(text, root_dir=out, recursive=True))  # noqa: PTH207
        written = [(out / path).resolve() for path in self.all_writes]
        return sorted(path for path in map(Path.resolve, found) if not any(overlap(path, each) for each in written))

    def words(self) -> list[str]:
        """The command to run in the output folder. A changed --config file is written there first."""
        words = self._filled(shlex.split(self.line))
        if self.changes:
            place = words.index("--config") + 1
            settings = read_yaml(words[place])
            for changes in self.changes:
                settings = changed(settings, self._filled(changes))
            header = f"# {words[place]}, with the step's changes. It is written anew each time that the step runs.\n"
            words[place] = f"{SETTINGS}/{self.name}.yaml"
            write_text(Path(words[place]), header + yaml.safe_dump(settings, sort_keys=False))
        return words

    def _filled(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._filled(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._filled(item) for item in value]
        return re.sub(r"\$(DATA|ABOUT)\b", lambda m: self.variables[m[1]], value) if isinstance(value, str) else value


def _strings(value: Any) -> list[str]:
    if isinstance(value, dict | list):
        return [text for item in (value.values() if isinstance(value, dict) else value) for text in _strings(item)]
    return [value] if isinstance(value, str) else []


def overlap(first: Path, second: Path) -> bool:
    return first.is_relative_to(second) or second.is_relative_to(first)


def find_hub() -> Path:
    """The working folder's recipes, so that an edit there counts, or else the installed ones."""
    return Path("config_hub").absolute() if Path("config_hub/systems").is_dir() else config_hub_path()


def read_system(hub: Path, name: str) -> System:
    files = {file.stem: file for file in sorted(hub.glob("systems/*.yaml"))}
    if name not in files:
        raise UserError(f"There is no system {name!r} in {hub / 'systems'}. There are: {', '.join(files)}.")
    return read_settings(files[name], System)


def commands_of(system: System, small: bool, data: Path | None, overrides: list[str]) -> list[Command]:
    """`overrides` go to each step that trains."""
    variables = {"DATA": str(data), "ABOUT": (system.full if system.full and not small else system.small).about}
    commands, writes = [], [path for step in system.steps.values() for path in step.writes]
    for name, step in system.steps.items():
        other = step.small if small else Small()
        line = f"{other.run or step.run} {other.options}".strip()
        changes = [each for each in (step.changes, other.changes) if each]
        commands.append(Command(name, step, line, changes, variables, writes))
    training = [command for command in commands if command.trains]
    if overrides and not overrides[0].startswith("--"):
        raise UserError(f"Training takes --KEY VALUE, not: {shlex.join(overrides)}")
    unfit = [word for word in overrides if word.startswith("--") and not FOR_EVERY_STAGE.fullmatch(word)]
    if unfit and len(training) > 1:
        raise UserError(
            f"{unfit[0]} is not an option that suits all of {', '.join(each.name for each in training)}, as --devices "
            "and --train.micro_batch_size do. To change what a stage learns, edit its recipe in config_hub/."
        )
    for command in training:
        command.line = f"{command.line} {shlex.join(overrides)}".strip()
    return commands
