"""Embeddings that have been computed, in SQLite, so that they take little memory."""

import hashlib
import os
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

VARIABLE = "BAYESTEXT_EMBEDDINGS"


@cache
def _connect(folder: str, process: int) -> tuple[sqlite3.Connection, threading.Lock]:
    """One connection a process: SQLite forbids carrying one across a fork."""
    if folder:
        Path(folder).mkdir(parents=True, exist_ok=True)
    # Given no name, SQLite makes a private file, and removes it when the process ends.
    path = folder and Path(folder) / "embeddings.sqlite"
    database = sqlite3.connect(path, timeout=120, check_same_thread=False)
    database.execute("PRAGMA synchronous = OFF")
    database.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
    return database, threading.Lock()


class EmbeddingCache:
    """One model's embeddings, each under a hash of the model's identity and the text.

    They are kept in the folder that ``BAYESTEXT_EMBEDDINGS`` names if they are ``lasting`` and it
    is set, and otherwise until the process ends.
    """

    def __init__(self, identity: str, lasting: bool) -> None:
        self.identity = identity
        self.folder = os.path.expanduser(os.environ.get(VARIABLE, "")) if lasting else ""

    def missing(self, texts: Iterable[str]) -> list[str]:
        """The texts that have no embedding yet."""
        query = "SELECT 1 FROM vectors WHERE key = ?"
        with self._database() as database:
            return [t for t in texts if not database.execute(query, [self._key(t)]).fetchone()]

    def store(self, texts: Sequence[str], vectors: NDArray[np.float32]) -> None:
        """Keep the (N, D) embeddings of N texts."""
        rows = zip(map(self._key, texts), map(bytes, np.asarray(vectors, "<f4", "C")), strict=True)
        with self._database() as database:
            database.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)

    def read(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """The (N, D) embeddings of one or more texts that have been stored."""
        query = "SELECT vector FROM vectors WHERE key = ?"
        with self._database() as database:
            for row, text in enumerate(texts):
                (blob,) = database.execute(query, [self._key(text)]).fetchone()
                vector = np.frombuffer(blob, "<f4")
                if row == 0:
                    vectors = np.empty((len(texts), len(vector)), np.float32)
                if len(vector) != vectors.shape[1]:
                    raise ValueError(
                        f"The encoder returned {vectors.shape[1]} numbers for one text and "
                        f"{len(vector)} for another; it must always return equally many."
                    )
                vectors[row] = vector
        return vectors

    def _key(self, text: str) -> bytes:
        return hashlib.sha256(f"{self.identity}\0{text}".encode(errors="surrogatepass")).digest()

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        try:
            database, lock = _connect(self.folder, os.getpid())
            with lock, database:
                yield database
        except (sqlite3.Error, OSError) as error:
            remedy = (
                "Delete embeddings.sqlite there if it is damaged, or set" if self.folder else "Set"
            )
            raise OSError(
                f"Could not keep embeddings in {self.folder or 'a temporary file'} ({error}). "
                f"{remedy} {VARIABLE} to a writable folder with free space."
            ) from error
