"""The look that all figures share."""

import io
from collections.abc import Callable, Iterable
from functools import wraps
from itertools import cycle
from typing import Any, Literal

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

# Okabe and Ito's palette, which readers with colour blindness can tell apart.
LEARNER_COLORS = {
    "policy-based": "#D55E00",
    "value-based": "#0072B2",
    "full feedback": "#009E73",
    "random": "#8C8C8C",
    "stable policy-based": "#E69F00",
    "unstable policy-based": "#D55E00",
    "doubly robust": "#CC79A7",
    "state baseline": "#882255",
    "pessimistic": "#56B4E9",
}
OTHER_COLORS = ("#222222", "#332288", "#999933", "#44AA99", "#663300")
ACTION_COLORS = ("#5E3C99", "#C99700")
INK = "#222222"
GREY = LEARNER_COLORS["random"]

_STYLE: Any = {
    "font.size": 11.5,
    "axes.titlesize": 11.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 11,
    "lines.linewidth": 2,
    "figure.facecolor": "white",  # opaque, so that it reads on a dark page
    "savefig.dpi": 170,
    "text.parse_math": False,  # a label with two dollar signs stays text
}


class BookFigure(Figure):
    """A figure that keeps its style when saved, and shows in a notebook without pyplot."""

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with mpl.rc_context(_STYLE):
            super().savefig(*args, **kwargs)

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png", metadata={"Software": None})
        return image.getvalue()

    def __repr__(self) -> str:
        return "<Figure>"


def styled[**Arguments](draw: Callable[Arguments, Figure]) -> Callable[Arguments, Figure]:
    """Run a plotting function under the book's style."""

    @wraps(draw)
    def draw_in_style(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Figure:
        with mpl.rc_context(_STYLE):
            return draw(*args, **kwargs)

    return draw_in_style


def subplots(
    rows: int = 1, columns: int = 1, height: float = 3.3, **options: Any
) -> tuple[Figure, Any]:
    """Return a figure and its axes, at the one width whose text is legible on a phone."""
    figure = BookFigure(figsize=(6, height), layout="constrained")
    return figure, figure.subplots(rows, columns, **options)


def colors_of(labels: Iterable[Any]) -> dict[Any, str]:
    """Give each of the book's learners its own colour, and other labels what is left."""
    spare = cycle(OTHER_COLORS)
    return {label: LEARNER_COLORS.get(label) or next(spare) for label in dict.fromkeys(labels)}


def log_scale(ax: Axes, which: Literal["x", "y", "xy"]) -> None:
    """Make one axis or both logarithmic, with plain numbers as labels."""
    for name in which:
        ax.set(**{f"{name}scale": "log"})
        axis = ax.xaxis if name == "x" else ax.yaxis
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter(NullFormatter())
