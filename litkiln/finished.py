"""Which of a system's steps are finished, by the record in its output folder.

A step is finished if it ran to its end with the same command, settings and input files, if what it wrote is as it
left it, and if all steps before it are finished. Any doubt runs the command again: each of them
keeps the work that still holds, and refuses to overwrite a run of other settings.
"""

import hashlib
import os
from importlib.metadata import version
from pathlib import Path

from litkiln.errors import UserError
from litkiln.files import sha256, write_json
from litkiln.records import FORMAT_VERSION, read_record
from litkiln.settings import config_hub_path
from litkiln.system import Command, overlap

RECORD = "steps.json"


class Finished:
    def __init__(self, out: Path, title: str) -> None:
        self.out, self.title = out, title
        record = read_record(out / RECORD, "title", "steps", "outputs") if (out / RECORD).exists() else {}
        if record.get("title", title) != title:
            raise UserError(f"{out} is the folder of `{record['title']}`. Give `{title}` another OUT, or --out.")
        self.steps: list[str] = record.get("steps", [])  # what each finished step was given
        self.outputs: dict[str, str] = record.get("outputs", {})

    def count(self, commands: list[Command], hub: Path) -> int:
        for number, command in enumerate(commands):
            intact = all(self.outputs.get(path) == _state(self.out / path) for path in command.step.writes)
            if self.steps[number : number + 1] != [inputs_of(command, hub, self.out)] or not intact:
                return number
        return len(commands)

    def keep_first(self, count: int) -> None:
        """Before a step starts, since the later ones rest on what it is about to change."""
        del self.steps[count:]
        self._write()

    def add(self, inputs: str, writes: list[str]) -> None:
        self.steps.append(inputs)
        for path in [*self.outputs, *writes]:  # it may have added to an earlier step's folder
            if any(overlap(Path(written), Path(path)) for written in writes):
                self.outputs[path] = _state(self.out / path)
        self._write()

    def take_as_done(self, commands: list[Command], hub: Path) -> None:
        """On the user's word, with their outputs as they now are: moved here, or deleted to free the disk."""
        self.keep_first(0)
        for command in commands:
            self.add(inputs_of(command, hub, self.out), command.step.writes)

    def _write(self) -> None:
        record = {"format_version": FORMAT_VERSION, "title": self.title, "steps": self.steps, "outputs": self.outputs}
        write_json(self.out / RECORD, record)


def inputs_of(command: Command, hub: Path, out: Path) -> str:
    """Besides the files that they are given, commands read the tasks and the lab's mechanisms."""
    installed = config_hub_path()
    unnamed = [*hub.glob("evals/*.yaml"), *installed.glob("evals/*.yaml")]
    unnamed += installed.parent.glob("recipes/lab/*.py") if command.trains else []
    settings = [sha256(file) for file in command.config_files(hub)] + sorted(map(sha256, unnamed))
    about = command.variables["ABOUT"] if "$ABOUT" in command.line else ""
    data = [_state(Path(command.variables["DATA"], name)) for name in command.data_files]
    data += map(_state, command.own_files(hub, out))
    return _digest([version("litkiln"), command.line, about, command.changes, settings, data])


def _state(path: Path) -> str:
    """Of a file or of all below a folder. It reads none of them, and passes over hidden locks and downloads."""
    files = [path] if path.is_file() else []
    for parent, folders, names in os.walk(path):
        folders[:] = [name for name in folders if not name.startswith(".")]
        files += [Path(parent, name) for name in names if not name.startswith(".")]
    statuses = ((str(file.relative_to(path)), file.stat()) for file in files if file.exists())
    return _digest(sorted((name, status.st_size, status.st_mtime_ns) for name, status in statuses))


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]
