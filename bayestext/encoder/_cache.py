"""Embeddings that have been computed, in SQLite, so that they take little memory."""

import hashlib
import os
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

VARIABLE = "BAYESTEXT_EMBEDDINGS"
_TABLE = "CREATE TABLE IF NOT EXISTS embeddings (key BLOB PRIMARY KEY, vector BLOB, seal BLOB)"
# The errors that are the fault of the disk or of another process, and not of the file's contents.
_OUTSIDE = tuple(f"SQLITE_{e}" for e in ("BUSY", "CANTOPEN", "FULL", "IOERR", "PERM", "READONLY"))


class EmbeddingCache:
    """One model's embeddings, each under a hash of the model's identity and the text.

    They are kept in the folder that ``BAYESTEXT_EMBEDDINGS`` names if they are ``lasting`` and it
    is set, and otherwise until the process ends. Whatever is damaged counts as missing.
    """

    def __init__(self, identity: str, lasting: bool) -> None:
        self.identity = identity
        self.folder = os.path.expanduser(os.environ.get(VARIABLE, "")) if lasting else ""

    def read(self, texts: Iterable[str]) -> dict[str, NDArray[np.float32]]:
        """The embedding (D,) of each text that has one."""
        query, found = "SELECT vector, seal FROM embeddings WHERE key = ?", {}
        with self._database() as database:
            for text in texts:
                key = self._key(text)
                vector, seal = database.execute(query, [key]).fetchone() or (None, None)
                if isinstance(vector, bytes) and seal == _seal(key, vector):
                    found[text] = np.frombuffer(vector, "<f4")
        return found

    def store(self, vectors: Mapping[str, NDArray[np.float32]]) -> None:
        """Keep each text's embedding (D,)."""
        with self._database() as database:
            for text, vector in vectors.items():
                key, blob = self._key(text), np.asarray(vector, "<f4").tobytes()
                row = key, blob, _seal(key, blob)
                database.execute("INSERT OR REPLACE INTO embeddings VALUES (?, ?, ?)", row)

    def _key(self, text: str) -> bytes:
        return hashlib.sha256(f"{self.identity}\0{text}".encode(errors="surrogatepass")).digest()

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        """One transaction. If it finds the file damaged, it ends there, and the file is emptied."""
        try:
            database, lock = _connect(self.folder, os.getpid())
            with lock:
                with _emptied_if_damaged(database):
                    database.executescript(f"PRAGMA synchronous = OFF; {_TABLE}")
                with _emptied_if_damaged(database), database:
                    yield database
        except (sqlite3.Error, OSError) as error:
            raise OSError(
                f"Could not keep embeddings in {self.folder or 'a temporary file'} ({error}). "
                f"Set {VARIABLE} to a writable folder with free space, and no embeddings.sqlite."
            ) from error


def _seal(key: bytes, vector: bytes) -> bytes:
    """A checksum that ties a vector to its text."""
    return hashlib.sha256(key + vector).digest()[:8]


@cache
def _connect(folder: str, process: int) -> tuple[sqlite3.Connection, threading.Lock]:
    """One connection a process: SQLite forbids carrying one across a fork."""
    if folder:
        Path(folder).mkdir(parents=True, exist_ok=True)
    # Given no name, SQLite makes a private file, and removes it when the process ends.
    path = folder and Path(folder) / "embeddings.sqlite"
    return sqlite3.connect(path, timeout=120, check_same_thread=False), threading.Lock()


@contextmanager
def _emptied_if_damaged(database: sqlite3.Connection) -> Iterator[None]:
    try:
        yield
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        if getattr(error, "sqlite_errorname", "").startswith(_OUTSIDE):
            raise
        database.setconfig(sqlite3.SQLITE_DBCONFIG_RESET_DATABASE, True)
        database.execute("VACUUM")
        database.setconfig(sqlite3.SQLITE_DBCONFIG_RESET_DATABASE, False)
        database.execute(_TABLE)
