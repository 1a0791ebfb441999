"""Line charts against tokens, as SVG to embed in a page."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from export.history import format_count

if TYPE_CHECKING:  # matplotlib takes a second to import, which --help and a refusal should not wait for
    from matplotlib.axes import Axes

MOST_POINTS = 800
INK, FAINT = "#6b6862", "#e9e6e0"
STYLE: Any = {
    "font.size": 9,
    "svg.fonttype": "none",  # the browser draws the text, in the page's font
    "axes.edgecolor": "#c9c5bd",
    "axes.formatter.useoffset": False,
    "axes.labelcolor": INK,
    "xtick.color": INK,
    "ytick.color": INK,
    "ytick.major.size": 0,
    "xtick.major.size": 0,
    "xtick.major.pad": 6,
}


@dataclass
class Line:
    label: str
    color: str
    tokens: Sequence[float]
    values: Sequence[float]
    cooldown: tuple[float, float] | None = None  # the stretch of tokens in which its run cooled down
    errors: Sequence[float] | None = None
    faint: bool = False


@dataclass
class Chart:
    title: str
    note: str
    lines: list[Line]
    baselines: dict[str, float] = field(default_factory=dict)
    scale: str = "plain"  # or "share", "loss", "from zero"
    wide: bool = False

    @property
    def legend(self) -> dict[str, str]:
        """Colours by label. The page writes the legend, so no user's text gets into an SVG."""
        return {line.label: line.color for line in self.lines}

    def svg(self) -> str:
        from matplotlib import rc_context
        from matplotlib.figure import Figure

        with rc_context(STYLE | {"svg.hashsalt": self.title}):
            width, height = (10, 3.3) if self.wide else (4.8, 2.5)
            figure = Figure(figsize=(width, height))
            axes = figure.add_axes((0.58 / width, 0.42 / height, 1 - 0.75 / width, 1 - 0.5 / height))
            for line in self.lines:
                draw_line(axes, line, dots=self.scale != "from zero")
            for place, (name, value) in enumerate(self.baselines.items()):
                axes.axhline(value, color=INK, linewidth=0.7, linestyle=(0, (4, 4)))
                where: Any = {"xycoords": ("axes fraction", "data"), "xytext": (0, 3), "textcoords": "offset points"}
                axes.annotate(name, (0.01 + 0.12 * place, value), color=INK, fontsize=8, **where)
            for color, (start, end) in {line.color: line.cooldown for line in self.lines if line.cooldown}.items():
                axes.axvspan(start, end, color=color, alpha=0.07, linewidth=0)
            self.draw_axes(axes)
            text = io.StringIO()
            figure.savefig(text, format="svg", transparent=True, metadata=dict.fromkeys(("Date", "Creator", "Type")))
        return "<svg" + text.getvalue().split("<svg", 1)[1]

    def draw_axes(self, axes: "Axes") -> None:
        from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter

        axes.spines[["top", "right", "left"]].set_visible(False)
        axes.grid(axis="y", color=FAINT)
        axes.set_axisbelow(True)
        axes.set_xlabel("tokens", loc="right", labelpad=2)
        first, last = min(line.tokens[0] for line in self.lines), max(line.tokens[-1] for line in self.lines)
        start = first if last / 2 < first < last else 0  # a late stage alone gets the whole width
        axes.set_xlim(start - 0.01 * (last - start), last + 0.02 * max(last - start, 1))
        axes.xaxis.set_major_locator(MaxNLocator(8 if self.wide else 5, steps=[1, 2, 2.5, 5, 10]))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda tokens, _: format_count(tokens, digits=5)))
        axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], min_n_ticks=4))
        if self.scale == "share":
            top = min(max(1.12 * axes.get_ylim()[1], 0.05), 1.05)
            axes.set_ylim(-0.015 * top, top)  # from 0, or a few lucky rows would look like a trend
            axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        elif self.scale == "from zero":
            axes.set_ylim(bottom=0)
            axes.yaxis.set_major_formatter(FuncFormatter(lambda y, _: format_count(y) if y >= 1 else f"{y:.3g}"))
        elif self.scale == "loss":
            # The first steps' losses would flatten the rest. A later spike stays in view.
            later = [y for line in self.lines for y in after(line, min(0.06 * last, line.tokens[-1] / 2))]
            low, high = min(min(line.values) for line in self.lines), max(later)
            if high > low:
                axes.set_ylim(low - 0.06 * (high - low), min(axes.get_ylim()[1], high + 0.25 * (high - low)))


def draw_line(axes: "Axes", line: Line, dots: bool) -> None:
    tokens, values = np.array(line.tokens, float), np.array(line.values, float)
    if line.errors is not None:
        errors = np.array(line.errors, float)
        if len(tokens) > 1:
            axes.fill_between(tokens, values - errors, values + errors, color=line.color, alpha=0.14, linewidth=0)
        else:
            axes.errorbar(tokens, values, errors, color=line.color, linewidth=1, capsize=3)
    elif len(tokens) > MOST_POINTS:  # each stretch's lowest and highest, so the page stays small and spikes show
        stretches = np.array_split(np.arange(len(tokens)), MOST_POINTS // 2)
        kept = np.unique([rows[[values[rows].argmin(), values[rows].argmax()]] for rows in stretches])
        tokens, values = tokens[kept], values[kept]
    marker = "o" if len(tokens) == 1 or (dots and len(tokens) <= 30 and not line.faint) else None
    look: Any = {"alpha": 0.35, "linewidth": 0.9} if line.faint else {"linewidth": 1.7 if marker else 1.2}
    axes.plot(tokens, values, color=line.color, marker=marker, markersize=3.5, **look)


def after(line: Line, start: float) -> list[float]:
    return [value for tokens, value in zip(line.tokens, line.values, strict=True) if tokens >= start]
