import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from bayestext import Tfidf

TEXTS = ["Sky " * 10 + "red", "red sea", "blue sea red", "naïve café red"]


def test_values_worked_by_hand():
    tfidf = Tfidf().fit(TEXTS)
    row = dict(zip(tfidf.words_, tfidf.transform(TEXTS).toarray()[0], strict=True))
    assert row["sky"] == pytest.approx(2 * np.log10(4))
    assert row["red"] == 0
    assert tfidf.words_.tolist() == TfidfVectorizer().fit(TEXTS).get_feature_names_out().tolist()


def test_a_row_does_not_depend_on_its_batch():
    tfidf = Tfidf(unit_rows=True).fit(TEXTS)
    batch = tfidf.transform(["unknown", "blue sea", "sea"]).toarray()
    assert np.array_equal(batch[1], tfidf.transform(["blue sea"]).toarray()[0])
    assert np.allclose(np.linalg.norm(batch, axis=1), [0, 1, 1])


def test_limits_on_the_vocabulary():
    assert Tfidf(min_df=2).fit(TEXTS).words_.tolist() == ["red", "sea"]
    assert Tfidf(max_words=2).fit(TEXTS).words_.tolist() == ["red", "sky"]
    assert Tfidf().fit_transform(iter(TEXTS)).shape == (4, 6)


@pytest.mark.parametrize(
    ("texts", "settings", "message"),
    [
        ("one string", {}, "one string"),
        (pd.DataFrame({"text": TEXTS}), {}, "a table"),
        (["fine", None], {}, "row 1"),
        (pd.Series(["fine", "good", np.nan]), {}, "row 2"),
        (["a b", "c"], {}, "No document holds a token"),
        (TEXTS, {"min_df": 9}, "min_df=9"),
        (TEXTS, {"max_words": 0}, "max_words"),
    ],
)
def test_bad_input_names_its_cause(texts, settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Tfidf(**settings).fit(texts)
