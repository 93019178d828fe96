import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from bayestext.plots import plot_confusion, plot_pairs, plot_reliability, plot_words

plt.switch_backend("agg")
AWKWARD = ["<b>x</b>", r"$5 to \oops $10", "_hidden"]


def test_confusion_rows_are_true_classes_and_labels_are_not_markup():
    figure = plot_confusion(np.array([0, 0, 1]), np.array([1, 1, 1]), ["<b>x</b>", "$5 to $10"])
    assert np.array_equal(figure.data[0].z, [[0, 2], [0, 1]])
    assert figure.layout.yaxis.title.text == "true class"
    assert figure.data[0].y == ("&lt;b&gt;x&lt;/b&gt;", "&#36;5 to &#36;10")


def test_labels_are_not_read_as_mathematics():
    index = pd.MultiIndex.from_arrays([AWKWARD, AWKWARD], names=["label", "word"])
    words = plot_words(pd.DataFrame({"weight": 1, "lower": 0, "upper": 2}, index))
    pairs = plot_pairs({AWKWARD[1]: np.eye(2)}, AWKWARD)[0]
    curves = plot_reliability(dict.fromkeys(AWKWARD, np.full((20, 2), 0.5)), np.zeros(20, int))
    for ax in (words, pairs, curves):
        ax.figure.canvas.draw()  # would fail on \oops if it were typeset
    for legend in (words.figure.legends[0], curves.get_legend()):
        assert [text.get_text().replace(r"\$", "$") for text in legend.get_texts()] == AWKWARD
    plt.close("all")
