"""The saved model: a zip of NumPy arrays (``.npz``), one of which is a header in JSON."""

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayestext._support.replace import replacing

FORMAT = "bayestext.TextClassifier"
VERSION = 1  # rises when a file's contents change, or the features that its weights expect


def write(path: str | Path, header: dict[str, Any], arrays: dict[str, Any]) -> None:
    """Write a header of plain values, lists and tuples, and arrays that hold no objects."""
    text = json.dumps(
        {"format": FORMAT, "version": VERSION} | {k: _plain(header[k]) for k in header}
    )
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, allow_pickle=False, header=np.frombuffer(text.encode(), np.uint8), **arrays)


def read(path: str | Path) -> tuple[dict[str, Any], dict[str, NDArray]]:
    """The header and the arrays. The zip's checksums catch any damage."""
    with Path(path).expanduser().open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                if archive.testzip():
                    raise ValueError("a checksum is wrong")
            file.seek(0)
            arrays = dict(np.load(file, allow_pickle=False))
            header = json.loads(arrays.pop("header").tobytes(), object_hook=_restored)
            if header["format"] != FORMAT:
                raise ValueError(f"its format is {header['format']!r}")
            newer = header["version"] > VERSION
        except MemoryError:
            raise
        except Exception as error:  # A damaged zip raises errors of many unrelated kinds.
            raise damaged(path, error) from error
    if newer:
        raise ValueError(
            f"{path} was saved by a newer bayestext: its format is version {header['version']}, "
            f"and this one reads up to {VERSION}. Upgrade bayestext to load it."
        )
    return header, arrays


def damaged(path: str | Path, cause: Exception) -> ValueError:
    """The error for a file that cannot be a model."""
    return ValueError(
        f"{path} is damaged, or is not a model written by TextClassifier.save ({cause}). "
        "Copy it again, or fit and save the model again."
    )


def _plain(value: Any) -> Any:
    """A value that JSON gives back exactly, once ``_restored`` has read its tags."""
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    if value is None or type(value) in (str, int, float, bool):
        return value
    if value is pd.NA:
        return {"NA": None}
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, tuple | np.ndarray):
        return {"tuple": list(map(_plain, value))}
    raise TypeError(
        f"Cannot save {value!r}: a label must be a text or a number, not a "
        f"{type(value).__name__}. Convert the labels, and fit again."
    )


def _restored(tagged: dict[str, Any]) -> Any:
    if tagged.keys() == {"tuple"}:
        return tuple(tagged["tuple"])
    return pd.NA if tagged.keys() == {"NA"} else tagged
