"""`litkiln report RUN...`: runs and their scores on one self-contained HTML page."""

import argparse
import math
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from itertools import cycle
from pathlib import Path

import numpy as np
from jinja2 import Environment, FileSystemLoader, Template

from evals.charts import Chart, Line
from evals.compare import changes, format_change, headlines, same_test
from export.history import (
    Run,
    flatten,
    format_count,
    format_score,
    is_share,
    metrics_of,
    read_if_same_run,
    read_run,
    thinned,
)
from litkiln.errors import UserError
from litkiln.files import write_text
from litkiln.progress import Progress, say
from litkiln.records import Json

# Distinct also to colour-blind readers.
COLORS = ("#b8502a", "#2a6f9e", "#3d8a68", "#c9962b", "#8a5fa8", "#4aa3b8", "#c2668e", "#6b6862")
# A page that a browser opens at once. The scores files keep every sample.
MOST_SAMPLES = 60
MOST_CHARACTERS = 4000
STAGES = {"sft": "SFT", "cooldown": "the cooldown"}
SIGNATURE = '<meta name="generator" content="litkiln">'


@dataclass
class Shown:
    """A run, with its name and colour on the page."""

    run: Run
    name: str
    color: str
    start: Json | None  # the scores of the checkpoint that it started from

    @property
    def offset(self) -> int:
        return tokens_before(self.run.record)

    @property
    def cooldown(self) -> tuple[float, float] | None:
        """The stretch of tokens in which the run's rate fell from a plateau."""
        record, rows = self.run.record, self.run.metrics
        schedule = record["settings"]["schedule"]
        if rows and record["stage"] == "cooldown":
            return tokens_at_start(record), self.offset + rows[-1]["tokens"]
        if rows and schedule["shape"] == "plateau" and rows[-1]["step"] > schedule["decay_from"]:
            start = np.interp(schedule["decay_from"], [row["step"] for row in rows], [row["tokens"] for row in rows])
            return self.offset + float(start), self.offset + rows[-1]["tokens"]
        return None

    def line(self, key: str, faint: bool = False) -> list[Line]:
        """The run's logged `key` as a line, or nothing if it has none."""
        rows = [row for row in self.run.curve(key) if math.isfinite(row[key])]
        tokens = [self.offset + row["tokens"] for row in rows]
        values = [row[key] for row in rows]
        return [Line(self.name, self.color, tokens, values, self.cooldown, faint=faint)] if rows else []

    def scored(self, task: str) -> list[Json]:
        """Its checkpoints' scores that have `task`, oldest first, without any on other rows than the latest's."""
        own = [score for score in self.run.scores if score is not self.start and task in score["results"]]
        return [score for score in own if same_test(score, own[-1], task)]

    def results(self, task: str) -> list[tuple[Json, Json]]:
        return [(score["model"], score["results"][task]) for score in self.scored(task)]


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="litkiln report", description="Draw runs and their scores on one HTML page.")
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="a run's folder; several are drawn together")
    parser.add_argument(
        "--out", type=Path, metavar="FILE", help="default: RUN/report.html for one run, ./report.html for several"
    )
    parser.add_argument("--title", metavar="TEXT", help="the page's heading (default: the runs' names)")
    parser.add_argument("--about", metavar="TEXT", help="a paragraph below the heading")
    args = parser.parse_args(argv)
    out = args.out or (args.runs[0] if len(args.runs) == 1 else Path()) / "report.html"
    check_replaceable(out)
    with Progress("drawing the report"):
        write_text(out, render([read_run(folder) for folder in dict.fromkeys(args.runs)], args.title, args.about))
    say(f"Report: {out}")


def check_replaceable(out: Path) -> None:
    if out.is_dir() or (out.exists() and out.stat().st_size and not is_report(out)):
        raise UserError(f"{out} exists and is not a report. Name another file.")


def is_report(file: Path) -> bool:
    with file.open("rb") as page:
        return SIGNATURE.encode() in page.read(500)


def arrange(runs: list[Run]) -> list[Shown]:
    # Each run is called by as much of its path as tells it from the others.
    folders = [run.folder.resolve() for run in runs]
    root = os.path.commonpath([folder.parent for folder in folders])
    return [
        Shown(run, os.path.relpath(folder, root), color, starting_score(run, runs))
        for run, folder, color in zip(runs, folders, cycle(COLORS))
    ]


def template(name: str) -> Template:
    """report.html, or a page that extends it."""
    loader = FileSystemLoader(Path(__file__).parent)
    templates = Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    templates.filters.update(count=format_count, number="{:,}".format, clip=clip)
    templates.globals.update(format_score=format_score, format_change=format_change)
    return templates.get_template(name)


def render(runs: list[Run], title: str | None = None, about: str | None = None) -> str:
    shown = arrange(runs)
    tasks = list(dict.fromkeys(task for run in runs for score in run.scores for task in score["results"]))
    suites = {task for run in runs for score in run.scores for task, got in score["results"].items() if "mean" in got}
    tasks.sort(key=lambda task: task not in suites)
    by_source = any(task.startswith("heldout/") for task in tasks)  # pooled, one's gain would hide another's loss
    charted = [task for task in tasks if not (by_source and task == "heldout")]
    page = template("report.html").render(
        signature=SIGNATURE,
        title=title or (" · ".join(each.name for each in shown) if len(shown) <= 4 else f"{len(shown)} runs"),
        about=about,
        runs=shown,
        summaries=[summary(each.run) for each in shown],
        training=[chart for chart in training_charts(shown) if chart.lines],
        score_charts=[chart for task in charted for place in (0, 1) if (chart := task_chart(shown, task, place))],
        scores=score_table(shown, tasks),
        comparisons=[each for each in comparisons(shown, tasks) if each["rows"]],
        samples=[group for each in shown for group in sample_groups(each, tasks)],
        settings=settings_table(runs),
    )
    return page.encode(errors="replace").decode()  # a model may write half a surrogate pair


def tokens_before(record: Json) -> int:
    """What a run's weights had been trained on when its own count was 0. This puts stages end to end."""
    parent = record.get("parent") or {}
    earlier = tokens_before(parent["run"]) if parent.get("run") else 0
    return earlier if record["stage"] == "cooldown" else earlier + (parent.get("tokens") or 0)


def tokens_at_start(record: Json) -> int:
    return tokens_before(record) + (record["parent"]["tokens"] if record["stage"] == "cooldown" else 0)


def summary(run: Run) -> Json:
    last = run.metrics[-1] if run.metrics else {}
    speeds = sorted(row["tokens_per_second"] for row in run.curve("tokens_per_second"))
    return {
        "step": last.get("step", 0),
        "tokens": last.get("tokens", 0),
        "time": timedelta(seconds=round(max((row["seconds"] for row in run.curve("seconds")), default=0))),
        "speed": speeds[len(speeds) // 2] if speeds else None,
        "validation": next(reversed(run.curve("val_loss")), None),
        "skipped": next((row["skipped"] for row in reversed(run.curve("skipped"))), 0),
        "finished": (run.folder / "final").is_dir(),
    }


def training_charts(shown: list[Shown]) -> list[Chart]:
    def lines(key: str, faint: bool = False) -> list[Line]:
        return [line for each in shown for line in each.line(key, faint)]

    def loss_chart(title: str, suffix: str = "") -> Chart:
        both = lines(f"loss{suffix}", faint=True) + lines(f"val_loss{suffix}")
        return Chart(title, "validation, with training in a lighter line", both, scale="loss", wide=not suffix)

    sources = dict.fromkeys(source["name"] for each in shown for source in each.run.record.get("data", []))
    return [
        loss_chart("Loss"),
        *(loss_chart(f"Loss on {source}", f"/{source}") for source in sources if len(sources) > 1),
        Chart("Learning rate", "", lines("lr"), scale="from zero"),
        Chart("Gradient norm", "before clipping", lines("grad_norm"), scale="from zero"),
    ]


def task_chart(shown: list[Shown], task: str, place: int = 0) -> Chart | None:
    """One of a task's headline metrics against tokens. One score alone is left to the table."""
    scored = [result for each in shown for _, result in each.results(task) if metrics_of(result)]
    if len(scored) < 2 or place >= len(headlines(scored[-1])):
        return None
    metric = headlines(scored[-1])[place]
    note = "one answer throughout" if all(r.get("one_answer") for r in scored) else "± one standard error"
    if "syntax" in scored[-1] and not any(result.get(metric) for result in scored):
        metric, note = "syntax", f"since {metric} is 0 throughout"
    lines = []
    for each in shown:
        points = [
            (each.offset + model["tokens"], result[metric], result[f"{metric}_stderr"] or 0)
            for model, result in each.results(task)
            if metric in metrics_of(result) and model.get("tokens") is not None
        ]
        before = each.start["results"].get(task, {}) if each.start else {}
        # The line leaves from its parent's point.
        if points and metric in metrics_of(before) and same_test(each.start or {}, each.scored(task)[-1], task):
            branch = tokens_at_start(each.run.record)
            points.insert(0, (branch, before[metric], before[f"{metric}_stderr"] or 0))
        if points:
            tokens, values, errors = zip(*points, strict=True)
            lines.append(Line(each.name, each.color, tokens, values, each.cooldown, errors))
    baselines = {name: scored[-1][name] for name in ("chance", "majority") if scored[-1].get(name) is not None}
    scale = "share" if is_share(metric) else "plain"
    return Chart(task, f"{metric}, {note}", lines, baselines, scale) if lines else None


def score_table(shown: list[Shown], tasks: list[str]) -> list[Json]:
    """For each task, its metrics and every run's latest (model, result)."""
    table = []
    for task in tasks:
        latest = [next(reversed(each.results(task)), ({}, {})) for each in shown]
        metrics = list(dict.fromkeys(metric for _, result in latest for metric in metrics_of(result)))
        table.append({"task": task, "metrics": metrics, "latest": latest})
    return table


def starting_score(run: Run, runs: list[Run]) -> Json | None:
    """The scores of the very checkpoint that `run` started from."""
    if not (parent := run.record.get("parent")):
        return None
    if not parent["run"]:  # a model from elsewhere, whose scores the user has put among the run's
        names = parent["named_as"], parent["checkpoint"]
        return next((score for score in run.scores if score["model"]["path"] in names), None)
    base = next((other for other in runs if other.record["id"] == parent["run"]["id"]), None)
    base = base or read_if_same_run(Path(parent["checkpoint"]).parent, parent["run"])
    return next((score for score in base.scores if score["model"]["step"] == parent["step"]), None) if base else None


def comparisons(shown: list[Shown], tasks: list[str]) -> Iterator[Json]:
    """Each run's latest scores beside those of its starting point, its snapshot before, and the first run."""
    for each in shown:
        latest, record = {task: each.scored(task)[-1:] for task in tasks}, each.run.record
        if each.start:
            title = f"Before and after {STAGES.get(record['stage'], 'continued pretraining')}"
            rows = changes({task: [each.start, *scores] for task, scores in latest.items()}, every_metric=True)
            rows = [row for row in rows if _says_something(row)]
            parent = Path(*Path(record["parent"]["named_as"]).parts[-2:])
            yield {"title": title, "before": parent, "after": each.name, "rows": rows, "open": True}
        rows = changes({task: each.scored(task)[-2:] for task in tasks})
        yield {"title": f"The last snapshots of {each.name}", "before": "last but one", "after": "last", "rows": rows}
        if each is not shown[0] and each.start not in shown[0].run.scores[-1:]:  # which the first table has
            rows = changes({task: shown[0].scored(task)[-1:] + scores for task, scores in latest.items()})
            title = f"{each.name} against {shown[0].name}"
            yield {"title": title, "before": shown[0].name, "after": each.name, "rows": rows}


def _says_something(row: Json) -> bool:
    """Beside the headline, neither the same in another form does, nor a metric that was 0 and still is."""
    metric, before, after = row["metric"], row["before"], row["after"]
    is_new = not metric.startswith(("acc", "perplexity"))
    return metric in headlines(after) or (is_new and bool(before[metric] or after[metric]))


def sample_groups(each: Shown, tasks: list[str]) -> list[Json]:
    groups = []
    if written := each.run.curve("sample"):
        chosen = thinned(written, MOST_SAMPLES)[::-1]
        rows = [{"task_id": f"step {row['step']:,}", "completion": row["sample"]} for row in chosen]
        groups.append({"run": each, "title": "During training", "total": len(written), "rows": rows})
    for task in tasks:
        score = next((score for score in reversed(each.run.scores) if task in score.get("samples", {})), None)
        if score and (rows := [row for row in score["samples"][task] if "completion" in row]):
            passed = sum(bool(row.get("passed")) for row in rows)
            group = {"run": each, "title": task, "step": score["model"].get("step"), "total": len(rows)}
            groups.append(group | {"passed": passed, "rows": varied(rows)})
    return groups


def varied(rows: list[Json]) -> list[Json]:
    """As many different problems as fit, with passes and failures alike."""
    seen: Counter[tuple[str, bool]] = Counter()
    ranked = []
    for number, row in enumerate(rows):
        kind = str(row.get("task_id")), bool(row.get("passed"))
        seen[kind] += 1
        ranked.append((seen[kind], number))
    passes, failures = ([n for _, n in sorted(ranked) if bool(rows[n].get("passed")) == ok] for ok in (True, False))
    passes = passes[: max(MOST_SAMPLES // 2, MOST_SAMPLES - len(failures))]
    return [rows[number] for number in sorted(passes + failures[: MOST_SAMPLES - len(passes)])]


def settings_table(runs: list[Run]) -> list[Json]:
    """Every setting with each run's value, those that differ first."""
    columns = [flatten(run.record["settings"]) for run in runs]
    rows = []
    for key in dict.fromkeys(key for column in columns for key in column):
        values = [column.get(key, "") for column in columns]
        rows.append({"key": key, "each": values, "differs": any(value != values[0] for value in values)})
    return sorted(rows, key=lambda row: not row["differs"])


def clip(text: object) -> str:
    text = str(text)
    return text if len(text) <= MOST_CHARACTERS else f"{text[:MOST_CHARACTERS]} […]"
