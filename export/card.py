"""The model card, written from what the run recorded and from nothing else."""

import json
import re
import shlex
from pathlib import Path

from jinja2 import Environment, FileSystemLoader

from export.history import Json, flatten, format_count, format_score, lineage, metrics_of, read_run


def model_card(checkpoint: Path, folder: Path, export: Json, name: str) -> str:
    """The README of the export in `folder`. `export` is its record, and `name` what it will be loaded by."""
    config = json.loads((folder / "config.json").read_bytes())
    context: Json = {"name": name, "config": config, "export": export, "checkpoint": checkpoint}
    run_folder = checkpoint.resolve().parent
    # A stock LitGPT checkpoint has no step of ours, even if someone has put it into a run's folder.
    if export["step"] is not None and (run_folder / "run.json").is_file():
        run = read_run(run_folder)
        stages = lineage(run.record)
        sources = [source for stage in stages for source in stage.get("data", [])]
        context |= {
            "run": run.record,
            "stages": stages,
            "datasets": sorted({name for source in sources for name in hub_datasets(source)}),
            "validations": thinned([row for row in run.curve("val_loss") if row["step"] <= export["step"]]),
            "scores": [score for score in run.scores if score["model"]["weights_sha256"] == export["weights_sha256"]],
        }
    templates = Environment(loader=FileSystemLoader(Path(__file__).parent), trim_blocks=True, lstrip_blocks=True)
    templates.filters.update(code=code, command=command, count=format_count, flatten=flatten, origin=origin)
    templates.filters.update(number="{:,}".format, loss=lambda loss: "" if loss is None else f"{loss:.4f}")
    templates.globals.update(metrics_of=metrics_of, format_score=format_score)
    return templates.get_template("card.md.jinja").render(context)


def origin(source: Json) -> Json:
    """Where a prepared source came from, as far as its manifest knows."""
    return source.get("source") or {}


def hub_datasets(source: Json) -> list[str]:
    """An SFT source may join several. The Hub refuses a card whose metadata names anything else."""
    return [name for name in origin(source).get("dataset", "").split(", ") if re.fullmatch(r"[\w.-]+/[\w.-]+", name)]


def thinned(rows: list[Json], most: int = 8) -> list[Json]:
    """Evenly spaced rows, the last among them."""
    return rows[:: -(len(rows) // most + 1)][::-1]


def code(value: object) -> str:
    """A user's text as a Markdown code span, which stays text, also inside a table."""
    text = " ".join(without_secrets(str(value)).split()).replace("`", "'").replace("|", "\\|")
    return f"`{text or ' '}`"


def command(argv: list[object]) -> str:
    """One line for a shell. It starts with the program's name, so it cannot close the fence around it."""
    program, *arguments = (without_secrets(str(argument)).replace("\n", " ") for argument in argv)
    return shlex.join([Path(program).name, *arguments])


def without_secrets(text: str) -> str:
    """Cards get published: leave out the user's folders, and the credentials that a URL may carry."""
    text = re.sub(r"(?<=://)[^/@\s]*@", "", text)
    text = re.sub(r"(://[^\s?]*)\?\S*", r"\1", text)
    for folder, short in ((Path.cwd(), ""), (Path.home(), "~/")):
        text = re.sub(rf"(?<![\w./-]){re.escape(str(folder))}/", short, text)
    return text
