"""The book's recurring figures. They take arrays and tables, and show every label as typed."""

import html
from collections.abc import Mapping, Sequence

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import plotly.graph_objects as go
from matplotlib.axes import Axes
from numpy.typing import NDArray
from sklearn.metrics import confusion_matrix

from bayestext.metrics import reliability

__all__ = ["plot_confusion", "plot_pairs", "plot_reliability", "plot_words", "use_style"]

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"]


def use_style() -> list[str]:
    """Set the book's style for figures and tables, and return its colours in class order."""
    plt.rcParams.update(
        {
            "axes.prop_cycle": plt.cycler(color=COLOURS),
            "axes.spines.right": False,
            "axes.spines.top": False,
            "axes.titlesize": "medium",
            "figure.constrained_layout.use": True,
            "figure.dpi": 110,
            "figure.figsize": (6, 3.4),
            "font.size": 12,
            "legend.fontsize": 11,
            "legend.frameon": False,
        }
    )
    pd.options.display.float_format = lambda x: f"{x:,.0f}" if abs(x) >= 100 else f"{x:.3f}"
    return COLOURS


def _for_matplotlib(label: object) -> str:
    return str(label).replace("$", r"\$")


def _for_plotly(label: object) -> str:
    return html.escape(str(label), quote=False).replace("$", "&#36;")


def plot_words(table: pd.DataFrame) -> Axes:
    """Draw the weights and intervals of a ``top_words`` table, one colour a class."""
    _, ax = plt.subplots(figsize=(6, 1 + 0.25 * len(table)))
    classes, names = pd.factorize(table.index.get_level_values("label"))
    dots = []
    for k in range(len(names)):
        rows = np.flatnonzero(classes == k)
        ax.hlines(rows, table["lower"].iloc[rows], table["upper"].iloc[rows], color=f"C{k}")
        dots += ax.plot(table["weight"].iloc[rows], rows, "o", color=f"C{k}")
    ax.axvline(0, color="grey", linewidth=1)
    ax.set_yticks(range(len(table)), map(_for_matplotlib, table.index.get_level_values("word")))
    ax.set(xlabel="centred weight", ylim=(len(table), -1))
    columns = 3 if max(len(str(name)) for name in names) < 16 else 1
    ax.figure.legend(dots, map(_for_matplotlib, names), loc="outside upper center", ncols=columns)
    return ax


def plot_pairs(panels: Mapping[str, NDArray], names: Sequence[str]) -> NDArray:
    """Scatter named sets of draws (..., 2) side by side, on common axes."""
    _, (axes,) = plt.subplots(1, len(panels), squeeze=False, sharex=True, sharey=True)
    for ax, (title, draws) in zip(axes, panels.items(), strict=True):
        ax.scatter(*np.reshape(np.asarray(draws), (-1, 2)).T, s=5, alpha=0.3, linewidths=0)
        ax.set(title=_for_matplotlib(title), xlabel=_for_matplotlib(names[0]))
    axes[0].set_ylabel(_for_matplotlib(names[1]))
    return axes


def plot_reliability(predictions: Mapping[str, NDArray], labels: NDArray[np.integer]) -> Axes:
    """Plot accuracy against confidence for named probabilities (N, K), in bins of 10+ rows."""
    _, ax = plt.subplots(figsize=(6, 4))
    ax.plot([0, 1], [0, 1], color="grey", linestyle=":")
    curves = []
    for probabilities in predictions.values():
        bins = reliability(probabilities, labels, bins=10).query("count >= 10")
        curves += ax.plot(bins["confidence"], bins["accuracy"], "o-")
    ax.set(xlabel="probability given to the predicted class", ylabel="share predicted correctly")
    ax.legend(curves, map(_for_matplotlib, predictions), loc="lower right")
    return ax


def plot_confusion(true: NDArray, predicted: NDArray, names: Sequence[str]) -> go.Figure:
    """An interactive confusion matrix of class numbers (N,); its rows are the true classes."""
    counts = confusion_matrix(true, predicted, labels=range(len(names)))
    shown = list(map(_for_plotly, names))
    heatmap = go.Heatmap(
        z=counts.tolist(),
        x=shown,
        y=shown,
        colorscale="Blues",
        showscale=False,
        texttemplate="%{z}" if len(names) <= 12 else None,
        hovertemplate="true: %{y}<br>predicted: %{x}<br>documents: %{z}<extra></extra>",
    )
    layout = {
        "xaxis": {"title": "predicted class", "type": "category"},
        "yaxis": {"title": "true class", "type": "category", "autorange": "reversed"},
        "height": 380,
        "margin": {"l": 10, "r": 10, "t": 10, "b": 10},
        "meta": {"alt": f"Confusion matrix: {counts.trace()} of {counts.sum()} on the diagonal."},
    }
    return go.Figure(heatmap, layout)
