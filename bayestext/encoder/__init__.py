"""From texts to sentence embeddings, on ONNX Runtime. Needs the ``embeddings`` extra."""

import hashlib
import importlib
import os
import re
import uuid
import weakref
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from itertools import batched
from pathlib import Path
from types import ModuleType
from typing import Any, Self

import joblib
import numpy as np
from numpy.typing import NDArray
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_info
from tqdm.auto import tqdm

from bayestext._support.checks import as_documents
from bayestext.encoder._cache import EmbeddingCache

__all__ = ["Encoder"]

MINILM = "Xenova/all-MiniLM-L6-v2@751bff37182d3f1213fa05d7196b954e230abad9"
MAX_TOKENS = 256
_BATCH_TOKENS = 2048
_BLOCK_TEXTS = 4096
_FILES = ("onnx/model.onnx", "tokenizer.json")

_object_identities: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()


class Encoder:
    """Turn each text into a vector of length one, such that similar meanings lie close together.

    A text is embedded once in a process, whichever ``Encoder`` asks for it. To keep embeddings
    between runs, set the environment variable ``BAYESTEXT_EMBEDDINGS`` to a folder: it takes
    2 kB a text, processes can share it, and it can be deleted between runs.

    Parameters
    ----------
    model
        One of:

        - ``"minilm"``: all-MiniLM-L6-v2 at a pinned revision. It knows English only, gives 384
          numbers a text, and is downloaded once (90 MB).
        - The name of a model on the Hugging Face hub, as ``"owner/name"`` or
          ``"owner/name@revision"``. It must have ``onnx/model.onnx`` and ``tokenizer.json``.
        - A folder with ``tokenizer.json``, and ``model.onnx`` beside it or in ``onnx/``.
        - Any object whose ``encode(texts)`` returns one row a text. It must not change
          afterwards, as its embeddings are remembered (in this process only).

    Notes
    -----
    An ONNX model reads the first 256 tokens of a text, about 190 English words, and **ignores
    the rest**. The embedding is the mean of the tokens' vectors, so choose a model that was
    trained for mean pooling. It uses as many threads as BLAS is allowed.
    """

    def __init__(self, model: Any = "minilm") -> None:
        if isinstance(model, Encoder):
            self.__dict__.update(model.__dict__)
            return
        if isinstance(model, os.PathLike):
            model = os.fspath(model)
        if isinstance(model, bytes | type) or not callable(getattr(model, "encode", None)):
            raise TypeError(
                "An encoder is 'minilm', the name of a model on the hub, a folder, or an object "
                f"with encode(texts), not {model!r}."
            )
        self.model = model

    def __repr__(self) -> str:
        return f"Encoder({self.model!r})"

    def __sklearn_clone__(self) -> Self:
        return self

    def __getstate__(self) -> dict[str, Any]:
        # Paths belong to one machine, so a pickle holds the name, and finds the files again.
        opened = isinstance(self.model, str) and "_files" in self.__dict__
        return {"model": self.name if opened else self.model}

    @property
    def name(self) -> str | None:
        """A string from which ``Encoder`` opens exactly this model again; None for an object.

        It is ``owner/name@revision`` for the hub, and ``path@checksum`` for a folder.
        """
        return self._files[0] if isinstance(self.model, str) else None

    def encode(self, texts: Iterable[str], *, progress: bool = True) -> NDArray[np.float32]:
        """Embed N texts as an (N, D) array. A row does not depend on the other texts.

        With ``progress``, a bar appears if the work takes more than two seconds.
        """
        texts = as_documents(texts)
        if not texts:
            return self.encode(["text"])[:0]
        cache = EmbeddingCache(self._identity, lasting=isinstance(self.model, str))
        new = sorted(cache.missing(dict.fromkeys(texts)), key=len)
        # Passing disable=False would override TQDM_DISABLE.
        quiet = {} if progress and new else {"disable": True}
        with tqdm(total=len(new), desc="Embedding", delay=2, leave=False, **quiet) as bar:
            for block in batched(new, _BLOCK_TEXTS):
                for batch, vectors in self._embed(list(block)):
                    cache.store(batch, _unit_rows(vectors, batch))
                    bar.update(len(batch))
        return cache.read(texts)

    @cached_property
    def _files(self) -> tuple[str, Path, Path]:
        """The name, the network's file and the tokenizer's."""
        for module in ("onnxruntime", "tokenizers"):
            _require(module)
        return _find(self.model)

    @cached_property
    def _identity(self) -> str:
        """What the embeddings are filed under."""
        if isinstance(self.model, str):
            return f"{_checksum(*self._files[1:])}, mean of {MAX_TOKENS} tokens"
        try:
            return _object_identities.setdefault(self.model, uuid.uuid4().hex)
        except TypeError:  # Not hashable, or not weakly referable: only this Encoder knows it.
            return uuid.uuid4().hex

    def _embed(self, texts: list[str]) -> Iterator[tuple[list[str], Any]]:
        """Batches of the texts, in any order, each with its vectors."""
        if not isinstance(self.model, str):
            for batch in map(list, batched(texts, 256)):
                yield batch, self.model.encode(batch)
            return
        session, tokenizer = _open(*self._files[1:], self._identity, _threads())
        # Texts with equally many tokens need no padding, which would cost time and move a row.
        by_length = defaultdict(list)
        for text in texts:
            start = text[: 100 * MAX_TOKENS].encode(errors="replace").decode()
            ids = tokenizer.encode(start, encode_special_tokens=True).ids or [0]
            by_length[len(ids)].append((text, ids))
        for length, group in by_length.items():
            for pairs in batched(group, _BATCH_TOKENS // length):
                ids = np.array([ids for _, ids in pairs], dtype=np.int64)
                known = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
                feed = {i.name: known.get(i.name, 0 * ids) for i in session.get_inputs()}
                vectors = session.run(None, feed)[0]
                yield [text for text, _ in pairs], vectors.mean(1) if vectors.ndim == 3 else vectors


def _unit_rows(vectors: Any, texts: list[str]) -> NDArray[np.float32]:
    vectors = np.asarray(vectors)
    if vectors.ndim != 2 or len(vectors) != len(texts):
        raise ValueError(
            f"The encoder must return a dense array with one row a text, but for {len(texts)} "
            f"texts it returned the shape {vectors.shape}."
        )
    if (bad := np.flatnonzero(~np.isfinite(vectors).all(axis=1))).size:
        raise ValueError(f"The encoder returned NaN or infinity for {texts[bad[0]][:80]!r}.")
    return normalize(vectors.astype(float)).astype(np.float32)


def _require(module: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"An encoder needs {module}. Install bayestext with its embeddings extra "
            "(pip install 'bayestext[embeddings]'), or use words alone, with no encoder."
        ) from error


def _find(model: str) -> tuple[str, Path, Path]:
    """A model's exact name, its network's file and its tokenizer's."""
    model = MINILM if model == "minilm" else model
    place, version = model, ""
    if "@" in model and not Path(model).expanduser().is_dir():
        place, _, version = model.rpartition("@")
    if place and (folder := Path(place).expanduser().resolve()).is_dir():
        network = folder / ("model.onnx" if (folder / "model.onnx").is_file() else _FILES[0])
        tokenizer = folder / _FILES[1]
        if not (network.is_file() and tokenizer.is_file()):
            raise FileNotFoundError(
                f"{folder} must hold tokenizer.json, and model.onnx or onnx/model.onnx."
            )
        checksum = _checksum(network, tokenizer)
        if version not in ("", checksum):
            raise ValueError(
                f"The encoder in {folder} has changed: its checksum is {checksum}, not {version}. "
                "Restore its files, or fit the model again."
            )
        return f"{folder}@{checksum}", network, tokenizer
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", place):
        raise FileNotFoundError(
            f"The encoder {place!r} is not 'minilm', a folder, or a hub name such as 'owner/name'."
        )
    hub = _require("huggingface_hub")
    try:
        tokenizer = Path(hub.hf_hub_download(place, _FILES[1], revision=version or None))
        revision = tokenizer.parent.name
        network = Path(hub.hf_hub_download(place, _FILES[0], revision=revision))
    except Exception as error:  # The hub's client lets through errors of many unrelated kinds.
        raise OSError(
            f"Could not get the encoder {model} from the Hugging Face hub, and it is not a folder. "
            "Check the name and the connection. To work without a download, put the model's "
            f"{' and '.join(_FILES)} in a folder and give that folder as the encoder; or use "
            f"words alone, with no encoder. The cause: {error}"
        ) from error
    return f"{place}@{revision}", network, tokenizer


def _checksum(*paths: Path) -> str:
    """Sixteen hexadecimal digits that stand for the files' contents."""
    digests = (_digest(path, path.stat().st_size, path.stat().st_mtime_ns) for path in paths)
    return hashlib.sha256(b"".join(digests)).hexdigest()[:16]


@lru_cache
def _digest(path: Path, size: int, modified: int) -> bytes:
    """A file's hash. The size and the time are arguments so that a changed file is read again."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _threads() -> int:
    """The cores that this process may use, within any limit set on BLAS or OpenMP."""
    return min([joblib.cpu_count(), *(pool["num_threads"] for pool in threadpool_info())])


@lru_cache(maxsize=1)
def _open(network: Path, tokenizer: Path, identity: str, threads: int) -> tuple[Any, Any]:
    """The ONNX session and the compiled tokenizer. Only the latest model stays in memory."""
    onnxruntime, tokenizers = _require("onnxruntime"), _require("tokenizers")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        splitter = tokenizers.Tokenizer.from_file(tokenizer)
        splitter.padding, splitter.truncation = None, tokenizers.Truncation(MAX_TOKENS)
        session = onnxruntime.InferenceSession(network, options, ["CPUExecutionProvider"])
        return session, splitter.compile()
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        raise ValueError(
            f"Could not open the encoder in {tokenizer.parent}. If a file there is damaged, "
            f"replace it. The cause: {error}"
        ) from error
