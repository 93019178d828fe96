import numpy as np
import pandas as pd
import pytest
from scipy.stats import beta

from bayestext.metrics import (
    calibration_error,
    compare,
    describe_accuracy,
    format_scores,
    log_losses,
    reliability,
    risk_coverage,
)

P = np.array([[0.9, 0.1], [0.4, 0.6], [0.7, 0.3], [0.2, 0.8]])
Y = np.array([0, 1, 1, 1])
SCORES = [log_losses, reliability, calibration_error, risk_coverage]


def shown(scores):
    return format_scores(scores).map(lambda cell: " ".join(cell.split()))


@pytest.mark.parametrize("score", [*SCORES, lambda p, y: compare({"model": p}, y)])
@pytest.mark.parametrize(
    "labels", [list("abbb"), [0, 1, 1, -1], [1, 2, 2, 2], [0, 1, 1, np.nan], Y[:3], Y[:, None]]
)
def test_labels_that_are_not_class_numbers_are_refused(score, labels):
    with pytest.raises(ValueError, match=r"class number|3 labels"):
        score(P, np.array(labels))


@pytest.mark.parametrize("score", SCORES)
@pytest.mark.parametrize("labels", [pd.Series(Y, [3, 0, 2, 1]), Y.astype(bool), list(Y * 1.0)])
def test_class_numbers_in_any_container(score, labels):
    assert np.array_equal(score(pd.DataFrame(P), labels), score(P, Y))


@pytest.mark.parametrize("classes", [["a", "b"], [7, 0], [("x", "a"), ("x", "b")]])
def test_data_frames_are_aligned_by_name(classes):
    frame = pd.DataFrame(P, columns=pd.Index(classes))
    names = [classes[k] for k in Y]
    found = compare({"one": frame, "two": frame.iloc[:, ::-1], "three": names}, names)
    pd.testing.assert_frame_equal(found, compare({"one": P, "two": P, "three": Y}, Y))


def test_predictions_that_cannot_be_compared():
    frame = pd.DataFrame(P, columns=["a", "b"])
    assert compare({"one": frame, "two": frame[["b", "a"]]}, Y)["accuracy"].tolist() == [0.75] * 2
    for predictions, labels, message in [
        ({"one": frame}, list("abbc"), "'c' names no column"),
        ({"one": frame, "two": frame.rename(columns={"b": "c"})}, Y, "differ in the columns"),
        ({"one": np.array(list("abbb"))}, Y, "labels are like"),
        ({"one": P * [[1], [1], [np.nan], [1]]}, Y, "NaN in row 2"),
    ]:
        with pytest.raises(ValueError, match=message):
            compare(predictions, labels)


def test_the_readable_table():
    scores = compare({"ours": P, "even": np.full((4, 2), 0.5), "hard": Y}, Y)
    assert shown(scores).to_numpy().tolist() == [
        ["0.750", "0.511", "0.350"],
        ["0.250 (-0.500 ± 0.289)", "0.693 (+0.182 ± 0.246)", "0.250"],
        ["1.000 (+0.250 ± 0.250)", "\N{EN DASH}", "\N{EN DASH}"],
    ]
    assert shown(scores.rename({"ours": "new"})).columns[0] == "accuracy (difference ± s.e.)"
    assert shown(scores[["log_loss", "ece"]]).columns.tolist() == ["log-loss", "ECE"]


def test_a_column_of_differences_has_one_format():
    scores = compare({"ours": P, "near": P * 0.9999 + 0.00005, "even": np.full((4, 2), 0.5)}, Y)
    accuracy, log_loss, _ = shown(scores).loc["even"]
    assert accuracy == "0.250 (-0.500 ± 0.289)"
    assert log_loss.startswith("0.693 (+0.1823 ± 0.246")  # the difference is log(1.2)


def test_a_subset_names_the_model_that_its_differences_are_from():
    table = shown(compare({"ours": P, "hard": Y}, Y).loc[["hard"]])
    heading = "accuracy (difference from ours ± s.e.)"
    assert table.to_dict("list") == {heading: ["1.000 (+0.250 ± 0.250)"]}


def test_an_accuracy_from_few_rows_comes_with_a_warning():
    lower, upper = beta(3.5, 1.5).interval(0.9)
    assert f"3 of 4 held-out texts: 75.0%, with a 90% interval from {lower:.1%} to {upper:.1%}" in (
        describe_accuracy(P, Y)
    )
    assert "to 100.0%" in describe_accuracy(P[:2], Y[:2])
    warned = [
        "too few" in describe_accuracy(np.resize(P, (n, 2)), np.resize(Y, n)) for n in (0, 99, 100)
    ]
    assert warned == [True, True, False]
