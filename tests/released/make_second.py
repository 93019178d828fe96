"""How the files in ``second/``, and their answers, were made. They are never to be made again.

Run from a checkout of commit b25a55b, with this ``tests`` folder, as
``python -m tests.released.make_second``.
"""

import json
import pickle
import warnings
from pathlib import Path

import numpy as np

from bayestext import BayesianSoftmaxClassifier, TextClassifier
from bayestext.decisions import Router
from tests.released.make import PATHS, counts
from tests.tiny_encoder import TOPICS, Letters, make_tiny_encoder

FOLDER = Path(__file__).with_name("second")
TREE = [("home", "pets"), ("work", "space"), ("home", "food"), ("work", "money")]
NEW_TEXTS = [
    "Rockets to the moon",
    "my cat 1 is purring, type 2",
    "<style>p { bank: loan }</style><p>soup &amp; bread</p>",
    "cat dog " * 150 + "bank loan " * 400,
    "太慢了 😍",
    "",
]


def corpus(n_rows, seed):
    rng, topics = np.random.default_rng(seed), np.arange(n_rows) % 4
    sources = np.where(rng.random((n_rows, 4)) < 0.8, topics[:, None], rng.integers(4, size=4))
    texts = [" ".join(rng.choice(TOPICS[k].split()) for k in row) for row in sources]
    return texts, [TREE[k] for k in topics]


def matrix_cases():
    def model(**settings):
        return BayesianSoftmaxClassifier(random_state=0, progress=False, **settings)

    X, y, new = counts(60, 20)
    parents = {child: parent for parent, child in PATHS}
    yield "fast-flat", model().fit(X, PATHS[y, 1], [f"word{d}" for d in range(20)]), new
    yield "fast-tree", model(blend=False).fit(X, PATHS[y]), new
    yield "fast-parents", model(parents=parents).fit(X, PATHS[y, 1]), new
    nuts = {"inference": "nuts", "draws": 15, "tune": 30, "chains": 2}
    yield "nuts-words", model(**nuts).fit(X, PATHS[y]), new
    yield "nuts-rotated", model(prior="correlated", **nuts).fit(X[:12], PATHS[y[:12], 1]), new


def text_cases():
    texts, paths = corpus(40, 0)
    pool, labels = corpus(40, 1)[0], [path[1] for path in paths]
    parents = {child: parent for parent, child in TREE}
    yield "text-words", TextClassifier(random_state=0).fit(texts, paths, unlabelled=pool)
    yield "text-parents", TextClassifier(parents=parents, random_state=0).fit(texts, labels)
    yield "text-two", TextClassifier(random_state=0).fit(texts, [path[0] for path in paths])
    yield "text-object", TextClassifier(Letters(), random_state=0).fit(texts, labels)
    yield "text-minilm", TextClassifier("minilm", random_state=0).fit(texts, paths)
    tiny = make_tiny_encoder("/encoder")
    yield "text-folder", TextClassifier(tiny, random_state=0).fit(texts, paths)


def text_answers(model):
    return {
        "probabilities": model.predict_proba(NEW_TEXTS).tolist(),
        "logits": model.decision_function(NEW_TEXTS).tolist(),
        "predictions": model.predict(NEW_TEXTS).tolist(),
        "familiarity": model.familiarity(NEW_TEXTS).tolist(),
        "explanation": model.explain(NEW_TEXTS[1])["log_odds"].to_dict(),
        "trust": model.trust_.to_dict(),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # such short chains do not mix
    FOLDER.mkdir()
    answers, models = {}, {}
    for name, fitted, new in matrix_cases():
        models[name] = fitted
        answers[name] = {
            "new": new,
            "probabilities": fitted.predict_proba(new).tolist(),
            "predictions": fitted.predict(new).tolist(),
            "top words": fitted.top_words(n=2).reset_index().to_dict("list"),
        }
    for name, fitted in text_cases():
        models[name], answers[name] = fitted, text_answers(fitted)
        fitted.save(FOLDER / f"{name}.npz")
    del models["text-folder"]  # a pickle cannot be told where its encoder has gone
    models["router"] = Router(models["text-words"], 0.1).calibrate(*corpus(400, 2))
    answers["router"] = json.loads(models["router"].route(corpus(30, 3)[0]).to_json())
    models["text-unfitted"] = TextClassifier(without=("noise",))
    for name, fitted in models.items():
        (FOLDER / f"{name}.pickle").write_bytes(pickle.dumps(fitted))
    lines = (f"{json.dumps(name)}: {json.dumps(answer)}" for name, answer in answers.items())
    (FOLDER / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
