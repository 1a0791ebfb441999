"""A study's table and curves: printed, and as report.html, table.md, plot.png and JSON."""

import io
import json
from dataclasses import asdict, dataclass
from itertools import cycle

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from evals.ablate.study import Page, Study
from evals.ablate.verdicts import Axis, Difference, Result, at_equal, losses_at
from evals.charts import STYLE, Chart, Line, draw_line
from evals.report import COLORS, SIGNATURE, template
from export.history import format_count
from litkiln.files import write_json, write_text
from litkiln.progress import say
from litkiln.records import FORMAT_VERSION, Json

BLACK = "#000000"
PALETTE = [*COLORS[:7], "#e8862e", "#8fb832", "#2530b8", "#e0303a", "#17c2a0", "#d04fd6", "#7a5230", "#9aa3ad"]
PALETTE += ["#f0d020", "#5c1040", "#f5a9b8", "#a8d8f0", "#104828", "#c4b0f0"]
MOST_BANDS = 4  # more would hide the lines
AXES: dict[Axis, str] = {"tokens": "tokens", "seconds": "seconds of training", "position": "position in the sequence"}
COLUMNS = ("Variant", "Loss", "At equal tokens", "Verdict", "At equal time", "Verdict", "Parameters", "Tokens/s", "GB")


@dataclass
class AxisChart(Chart):
    across: str = "tokens"

    def draw_axes(self, axes: Axes) -> None:
        super().draw_axes(axes)
        axes.set_xlabel(self.across, loc="right", labelpad=2)


def write_results(study: Study, results: list[Result], record: str, page: Page) -> None:
    colors = dict(zip((result.name for result in results[1:]), cycle(PALETTE))) | {results[0].name: BLACK}
    rows = [summary(result, results) for result in results]
    cells, notes = [table_row(row) for row in rows], footnotes(study, results)
    charts = [chart for axis in AXES for chart in charts_along(axis, results, colors) if chart.lines]
    table = markdown(cells) + "".join(f"\n{note}\n" for note in notes)

    html = template("ablate/page.html").render(
        signature=SIGNATURE,
        title=page.title,
        about=page.about,
        runs=[{"name": r.name, "color": colors[r.name], "changes": json.dumps(r.changes)} for r in results],
        columns=COLUMNS,
        cells=cells,
        notes=notes,
        charts=charts,
    )
    write_text(page.file, html)
    write_text(study.out / "table.md", table)
    (study.out / "plot.png").write_bytes(picture(charts, {r.name: colors[r.name] for r in results}))
    write_json(study.out / record, {"format_version": FORMAT_VERSION, "study": asdict(study), "results": rows})
    print(table)
    say(f"Report: {page.file}")


def summary(result: Result, results: list[Result]) -> Json:
    """A variant that ended early keeps its row, and gets no verdict that it did not run for."""
    row: Json = {"name": result.name, "parameters": result.parameters, "ending": result.ending, "reason": result.reason}
    if result.reached:
        row["tokens_per_second"] = float(np.median([seed["tokens_per_second"] for seed in result.seeds]))
        row["memory_gb"] = max(seed["memory_gb"] for seed in result.seeds)
    if not result.ending:
        row["losses"] = result.curves("tokens")[1][:, -1].tolist()
    axes: dict[str | None, tuple[Axis, ...]] = {None: ("tokens", "seconds"), "stopped": ("tokens",)}
    for axis in axes.get(result.ending, ()) if result is not results[0] else ():
        if difference := at_equal(axis, result, results[0], len(results) - 1):
            row[f"at_equal_{axis}"] = asdict(difference) | {"verdict": result.ending or difference.verdict}
    return row


def table_row(row: Json) -> list[str]:
    cells = [row["name"], f"{np.mean(row['losses']):.3f}" if "losses" in row else ""]
    for key, otherwise in (("at_equal_tokens", row["ending"] or ""), ("at_equal_seconds", "")):
        found = row.get(key)
        cells += [str(Difference(found["mean"], found["margin"])), found["verdict"]] if found else ["", otherwise]
    costs = [f"{row['tokens_per_second']:,.0f}", f"{row['memory_gb']:.2f}"] if "memory_gb" in row else ["", ""]
    return [*cells, f"{row['parameters']:,}", *costs]


def footnotes(study: Study, results: list[Result]) -> list[str]:
    tokens, seeds, variants = results[0].seeds[0]["checks"][-1]["tokens"], len(study.seeds), len(results) - 1
    notes = [
        f"Held-out loss in nats a token after {format_count(tokens)} tokens, the mean of {seeds} "
        f"seed{'s' * (seeds > 1)}. Differences are from the baseline, and below 0 is better."
        + f" Each column's intervals hold together with 95% confidence, over {variants} variant{'s' * (variants > 1)}."
        * (seeds > 1)
    ]
    notes += [f"{result.name} {result.ending}: {result.reason}" for result in results if result.ending]
    if unlike := [result.name for result in results[1:] if not result.is_timed_like(results[0])]:
        devices = "; ".join(sorted(set.union(*(result.timed_on() for result in results))))
        notes.append(f"No verdict by time for {', '.join(unlike)}: the runs were not all timed alike ({devices}).")
    skipped = {result.name: sum(seed.get("skipped", 0) for seed in result.seeds) for result in results}
    return notes + [f"{name} skipped {count} steps that were not finite." for name, count in skipped.items() if count]


def markdown(cells: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(COLUMNS, *cells, strict=True)]
    lines = [COLUMNS, ["-" * width for width in widths], *cells]
    return "".join(f"| {' | '.join(map(str.ljust, line, widths))} |\n" for line in lines)


def charts_along(axis: Axis, results: list[Result], colors: dict[str, str]) -> list[AxisChart]:
    """The losses, and their differences from the baseline's."""
    losses, differences, variants = [], [], len(results) - 1
    for result in [*results[1:], results[0]]:  # the baseline on top
        if not result.reached or (axis == "position" and result.ending):
            continue
        if axis == "seconds" and not result.is_timed_like(results[0]):
            continue
        places, values = result.curves(axis)
        losses.append(Line(result.name, colors[result.name], places.mean(axis=0), values.mean(axis=0)))
        pairs = values.T - [losses_at(results[0].curves(axis), column) for column in places.T]
        known = ~np.isnan(pairs).any(axis=1)
        if known.any():
            points = [Difference.of(point, variants) for point in pairs[known]]
            margins = [point.margin or 0.0 for point in points] if variants <= MOST_BANDS else None
            means = [point.mean for point in points]
            differences.append(
                Line(result.name, colors[result.name], places.mean(axis=0)[known], means, errors=margins)
            )
    note = "at the end of training" if axis == "position" else ""
    return [
        AxisChart(f"Loss by {axis}", note, losses, across=AXES[axis]),
        AxisChart(f"Difference from the baseline by {axis}", note, differences, across=AXES[axis]),
    ]


def picture(charts: list[AxisChart], colors: dict[str, str]) -> bytes:
    with rc_context(STYLE | {"text.parse_math": False}):
        figure = Figure(figsize=(11, 10), layout="constrained")
        for axes, chart in zip(figure.subplots(3, 2).flat, charts, strict=False):
            for line in chart.lines:
                draw_line(axes, line, dots=False)
            chart.draw_axes(axes)
            axes.set_title(chart.title, loc="left")
        handles = [Line2D([], [], color=color, linewidth=3) for color in colors.values()]
        figure.legend(handles, list(colors), loc="outside upper center", ncols=6, frameon=False)
        figure.savefig(image := io.BytesIO(), format="png", dpi=100)
    return image.getvalue()
