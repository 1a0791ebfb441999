"""The model card, written from what the run recorded and from nothing else."""

import json
import re
import shlex
from pathlib import Path

from jinja2 import Environment, FileSystemLoader

from export.history import flatten, format_count, format_score, lineage, metrics_of, read_if_same_run, thinned
from litkiln.records import Json, read_record
from prepare.remote import without_secrets


def model_card(checkpoint: Path, folder: Path, export: Json, facts: Json, name: str) -> str:
    """The README of the export in `folder`. `export` is its record, and `name` what it will be loaded by."""
    config = json.loads((folder / "config.json").read_bytes())
    context = {"name": name, "config": config, "export": export, "checkpoint": checkpoint, **facts}
    templates = Environment(loader=FileSystemLoader(Path(__file__).parent), trim_blocks=True, lstrip_blocks=True)
    templates.filters.update(code=code, command=command, count=format_count, flatten=flatten, origin=origin)
    templates.filters.update(number="{:,}".format, loss=lambda loss: "" if loss is None else f"{loss:.4f}")
    templates.globals.update(metrics_of=metrics_of, format_score=format_score)
    return templates.get_template("card.md.jinja").render(context)


def training_facts(checkpoint: Path, export: Json) -> Json:
    if not (checkpoint / "run.json").is_file():  # stock LitGPT's checkpoints have none
        style = checkpoint / "prompt_style.yaml"
        return {"has_prompt_style": style.is_file() and b"prompts.Default" not in style.read_bytes()}
    record = read_record(checkpoint / "run.json", "stage", "settings")
    stages = lineage(record)
    # The checkpoint may have been copied out of its run, and then knows only its own loss.
    run = read_if_same_run(checkpoint.resolve().parent, record)
    rows = run.curve("val_loss") if run else [read_record(checkpoint / "checkpoint.json")]
    scores = run.scores if run else []
    return {
        "run": record,
        "stages": stages,
        "datasets": sorted({name for stage in stages for source in stage["data"] for name in hub_datasets(source)}),
        "validations": thinned(
            [row for row in rows if row["step"] <= export["step"] and row["val_loss"] is not None], 8
        ),
        "scores": [score for score in scores if score["model"]["weights_sha256"] == export["weights_sha256"]],
    }


def origin(source: Json) -> Json:
    """Where a prepared source came from, as far as its manifest knows."""
    return source.get("source") or {}


def hub_datasets(source: Json) -> list[str]:
    """An SFT source may join several. The Hub refuses a card whose metadata names anything else."""
    return [name for name in origin(source).get("dataset", "").split(", ") if re.fullmatch(r"[\w.-]+/[\w.-]+", name)]


def code(value: object) -> str:
    """A user's text as a Markdown code span, which stays text, also inside a table."""
    text = " ".join(publishable(str(value)).split()).replace("`", "'").replace("|", "\\|")
    return f"`{text or ' '}`"


def command(argv: list[object]) -> str:
    """One line for a shell. It starts with the program's name, so it cannot close the fence around it."""
    program, *arguments = (publishable(str(argument)).replace("\n", " ") for argument in argv)
    return shlex.join([Path(program).name, *arguments])


def publishable(text: str) -> str:
    """Cards get published: leave out the user's folders, and the credentials that a URL may carry."""
    text = re.sub(r"\w+://\S*", lambda url: without_secrets(url[0]).partition("?")[0], text)
    text = re.sub(r"(?<![\w./:-])/\S*/(?=config_hub/)", "", text)
    folders = "|".join(re.escape(str(folder)) for folder in (Path.cwd(), Path.home()))
    return re.sub(rf"(?<![\w./-])({folders})/", "", text)
