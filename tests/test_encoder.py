"""The encoder, on a tiny model that the tests make. tests/delivery has the real one."""

import copy
import pickle
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import onnx
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from bayestext import encoder as module
from bayestext.encoder import Encoder
from tests.tiny_encoder import TOPICS, make_tiny_encoder


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return make_tiny_encoder(tmp_path_factory.mktemp("tiny"))


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache of embeddings, on disk."""
    monkeypatch.setenv("BAYESTEXT_EMBEDDINGS", str(tmp_path / "cache"))
    return tmp_path / "cache" / "embeddings.sqlite"


@pytest.fixture(autouse=True)
def no_cache_from_outside(monkeypatch):
    monkeypatch.delenv("BAYESTEXT_EMBEDDINGS", raising=False)


@pytest.fixture
def batches(cache, monkeypatch):
    """The token numbers of every batch that reaches the network."""
    seen, real_open = [], module._open

    def spying_open(*args):
        session, tokenizer = real_open(*args)

        def run(outputs, feed):
            seen.append(feed["input_ids"])
            return session.run(outputs, feed)

        return SimpleNamespace(run=run, get_inputs=session.get_inputs), tokenizer

    monkeypatch.setattr(module, "_open", spying_open)
    return seen


class Lengths:
    def __init__(self):
        self.seen = []

    def encode(self, texts):
        self.seen += texts
        return [[len(text), 4] for text in texts]


def by_hand(folder, text):
    table = onnx.numpy_helper.to_array(onnx.load(f"{folder}/model.onnx").graph.initializer[0])
    words = ["[UNK]", "[CLS]", *" ".join(TOPICS).split()]
    total = table[[1, *(words.index(w) if w in words else 0 for w in text.split())]].sum(axis=0)
    return total / np.linalg.norm(total)


phrases = st.lists(st.sampled_from(["cat", "moon", "soup", "bank", "zzz"]), max_size=12)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(phrases.map(" ".join), min_size=1, max_size=8))
def test_each_row_is_its_own_texts_mean_token_at_length_one(tiny, texts):
    vectors = Encoder(tiny).encode(texts)
    assert vectors.dtype == np.float32
    np.testing.assert_allclose(vectors, [by_hand(tiny, text) for text in texts], atol=1e-6)


def test_a_long_text_is_cut_at_256_tokens(tiny):
    start = "cat " * 254  # and the opening token
    kept, cut, huge = Encoder(tiny).encode(
        [f"{start}moon{end}" for end in ("", " a", " b" * 10**6)]
    )
    np.testing.assert_allclose(kept, by_hand(tiny, f"{start}moon"), atol=1e-5)
    assert np.array_equal(kept, cut) and np.array_equal(kept, huge)


def test_batches_are_bounded_and_unpadded(tiny, batches):
    Encoder(tiny).encode([f"{'cat ' * (50 + n % 2)}{n}" for n in range(300)])
    assert max(ids.size for ids in batches) <= module._BATCH_TOKENS
    assert sum(ids.size for ids in batches) == 150 * 52 + 150 * 53


def test_no_texts_and_odd_texts(tiny):
    assert Encoder(tiny).encode([]).shape == (0, 16)
    odd = pd.Series(["", " ", "\ud83d", "a\0b", "配送"], [9, 7, 5, 3, 1], dtype=object)
    np.testing.assert_allclose(np.linalg.norm(Encoder(tiny).encode(odd), axis=1), 1, atol=1e-6)
    with pytest.raises(TypeError, match="one string"):
        Encoder(tiny).encode("cat")
    with pytest.raises(ValueError, match="row 1"):
        Encoder(tiny).encode(["cat", None])


def test_no_text_is_embedded_twice_by_any_copy(tiny, batches):
    encoder = Encoder(Path(tiny))
    first = encoder.encode(["cat", "moon", "cat"])
    first[:] = 0  # must not reach the cache
    copies = clone(encoder), copy.deepcopy(encoder), pickle.loads(pickle.dumps(encoder))
    for other in (*copies, Encoder(encoder), Encoder(encoder.name)):
        np.testing.assert_allclose(other.encode(["moon"])[0], by_hand(tiny, "moon"), atol=1e-6)
    assert sum(map(len, batches)) == 2


def test_an_object_is_asked_once_for_each_text_and_nothing_of_it_lasts(cache):
    one, another = Lengths(), Lengths()
    np.testing.assert_allclose(
        Encoder(one).encode(["abc", "", "abc"]), [[0.6, 0.8], [0, 1], [0.6, 0.8]]
    )
    clone(Encoder(one)).encode(["abc", "new"])
    Encoder(another).encode(["abc"])
    assert (one.seen, another.seen) == (["", "abc", "new"], ["abc"])
    assert Encoder(one).name is None and not cache.exists()


def test_an_interrupted_run_keeps_its_work():
    class Impatient(Lengths):
        def encode(self, texts):
            if len(self.seen) == 256 and not hasattr(self, "stopped"):
                self.stopped = True
                raise KeyboardInterrupt
            return super().encode(texts)

    model, texts = Impatient(), list(map(str, range(300)))
    with pytest.raises(KeyboardInterrupt):
        Encoder(model).encode(texts)
    assert len(Encoder(model).encode(texts)) == len(model.seen) == 300


@pytest.mark.parametrize(
    ("encode", "message"),
    [
        (lambda texts: np.ones(len(texts)), "one row a text"),
        (lambda texts: np.ones((1, 3)), "one row a text"),
        (lambda texts: [[np.nan if text == "b" else 1] for text in texts], "NaN .* for 'b'"),
    ],
)
def test_a_faulty_object_is_named(encode, message):
    with pytest.raises(ValueError, match=message):
        Encoder(SimpleNamespace(encode=encode)).encode(["a", "b"])


@pytest.mark.parametrize("model", [None, 3, b"minilm", Lengths])
def test_what_is_no_encoder_is_refused(model):
    with pytest.raises(TypeError, match="object with encode"):
        Encoder(model)


def test_a_changed_folder_gets_new_embeddings_and_refuses_its_old_name(tmp_path):
    folder = make_tiny_encoder(tmp_path / "me@work")
    name, before = Encoder(folder).name, Encoder(folder).encode(["cat"])
    assert Encoder(name).name == name
    make_tiny_encoder(folder, seed=1)
    assert not np.allclose(Encoder(folder).encode(["cat"]), before)
    with pytest.raises(ValueError, match="has changed"):
        Encoder(name).encode(["cat"])


def test_missing_and_damaged_files_are_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"must hold tokenizer\.json"):
        Encoder(tmp_path).encode(["cat"])
    for absent in ("MiniLM", "", tmp_path / "absent"):
        with pytest.raises(FileNotFoundError, match="not 'minilm', a folder"):
            Encoder(absent).encode(["cat"])
    Path(make_tiny_encoder(tmp_path), "model.onnx").write_text("version https://git-lfs")
    with pytest.raises(ValueError, match="damaged"):
        Encoder(tmp_path).encode(["cat"])


def test_a_hub_name_is_pinned_to_the_revision_that_it_got(tiny, tmp_path, monkeypatch):
    snapshot, asked = tmp_path / "abc123", []
    shutil.copytree(tiny, snapshot)

    def download(repository, file, revision):
        asked.append((repository, revision))
        return str(snapshot / Path(file).name)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    encoder = Encoder("owner/model")
    np.testing.assert_allclose(encoder.encode(["cat"])[0], by_hand(tiny, "cat"), atol=1e-6)
    assert asked == [("owner/model", None), ("owner/model", "abc123")]
    assert pickle.loads(pickle.dumps(encoder)).model == "owner/model@abc123"


def test_with_no_network_the_error_gives_the_ways_out(tmp_path, monkeypatch):
    offline = partial(huggingface_hub.hf_hub_download, cache_dir=tmp_path, local_files_only=True)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    with pytest.raises(OSError, match=r"MiniLM.*connection.*in a folder.*words alone"):
        Encoder("minilm").encode(["cat"])


@pytest.mark.parametrize("missing", ["onnxruntime", "tokenizers", "huggingface_hub"])
def test_with_no_extra_the_error_names_it(missing, monkeypatch):
    monkeypatch.setitem(sys.modules, missing, None)
    with pytest.raises(ImportError, match=r"bayestext\[embeddings\]"):
        Encoder("minilm").encode(["cat"])


def test_threads_follow_the_limits_on_blas_and_on_cores(tiny, monkeypatch):
    with threadpool_limits(1):
        assert module._threads() == 1
    monkeypatch.setattr(module, "threadpool_info", lambda: [{"num_threads": 8}])
    monkeypatch.setattr(module.joblib, "cpu_count", lambda: 3)
    assert module._threads() == 3
    session, _ = module._open(*Encoder(tiny)._files[1:], "", 3)
    assert session.get_session_options().intra_op_num_threads == 3


def test_progress_counts_new_texts_and_can_be_turned_off(monkeypatch, capsys):
    real = module.tqdm
    at_once = {"delay": 0, "leave": True}
    monkeypatch.setattr(
        module, "tqdm", lambda disable=False, **kw: real(**kw | at_once | {"disable": disable})
    )
    encoder = Encoder(Lengths())
    encoder.encode(["a"], progress=False)
    assert not capsys.readouterr().err
    encoder.encode(["a", "b", "c"])
    assert "2/2" in capsys.readouterr().err


def test_processes_and_threads_share_the_folder(tiny, cache):
    texts = [f"cat {'moon ' * (n % 50)}{n}" for n in range(400)]
    # The other process loads the cache alone, to start quickly, and writes until it is told.
    script = (
        "import itertools, os, runpy, sys\n"
        "cache = runpy.run_path(sys.argv[1])['EmbeddingCache']('another model', True)\n"
        "for n in itertools.count(1):\n"
        "    cache.store([str(n)], [[1.0]])\n"
        "    if n == 1: print(flush=True)\n"
        "    if n == 2000 or os.path.exists(sys.argv[2]): break\n"
        "print(n)"
    )
    source, stop = Path(module.__file__).with_name("_cache.py"), cache.with_name("stop")
    command = [sys.executable, "-c", script, source, stop]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as other, ThreadPoolExecutor(2) as pool:
        other.stdout.readline()
        forward, backward = pool.map(Encoder(tiny).encode, [texts, texts[::-1]])
        stop.touch()
        written = int(other.stdout.read())
    assert np.array_equal(forward, backward[::-1])
    database = sqlite3.connect(cache)
    assert database.execute("SELECT COUNT(*) FROM vectors").fetchone() == (400 + written,)
    database.close()


def test_a_damaged_cache_is_named(tiny, cache):
    cache.parent.mkdir()
    cache.write_text("not a database" * 100)
    with pytest.raises(OSError, match=r"Delete embeddings\.sqlite"):
        Encoder(tiny).encode(["cat"])
