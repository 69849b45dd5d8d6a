"""Reading files as people save them, and writing files so that a failure loses nothing."""

import contextlib
import csv
import io
import itertools
import os
import struct
import uuid
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from gridnoise_gym.core.checks import GridnoiseError

PARTIAL = ".partial"  # ends the name of a file that is still being written


def decode_text(data: bytes) -> str:
    """Text from a file saved as UTF-8, as UTF-16 with a byte order mark, or by old Windows."""
    from bs4.dammit import UnicodeDammit  # slow to import, and most programs read no text file

    encodings = ["utf-8", "windows-1252", "latin-1"]  # the last takes any bytes, so none is guessed
    return UnicodeDammit(data, user_encodings=encodings).unicode_markup or ""


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` once it is complete.

    An error of the system in writing it, such as a full disk, names `path`.
    """
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}{PARTIAL}")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(partial)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        partial.unlink(missing_ok=True)


def read_arrays(data: bytes) -> dict[str, Any] | None:
    """All arrays of an `.npz` archive; None if any of it is damaged."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            # No checksum covers an archive's directory, and a damaged one can hide members.
            (count,) = struct.unpack("<H", data[-12:-10])
            members = {name.removesuffix(".npy"): archive.read(name) for name in archive.namelist()}
        arrays = {name: np.lib.format.read_array(io.BytesIO(raw)) for name, raw in members.items()}
    except MemoryError:
        raise
    except Exception:  # damage makes zipfile, zlib and NumPy raise almost anything
        return None
    return arrays if len(arrays) == count else None


def free_folder(stem: Path, will_do: Callable[[Path], bool] | None = None) -> Path:
    """The first of `stem`, `stem-2`, ... that `will_do`: by default, that is missing or empty."""

    def is_free(path: Path) -> bool:
        return not path.exists() or (path.is_dir() and not any(path.iterdir()))

    numbered = (stem.parent / f"{stem.name}-{number}" for number in itertools.count(2))
    return next(filter(will_do or is_free, itertools.chain([stem], numbered)))


def new_folder(out: Path | None, name: str) -> Path:
    """The folder that `--out` names, if it is free; or else a free one under results/."""
    if out is not None and free_folder(out) != out:
        raise GridnoiseError(f"{out} is not an empty folder. Choose another with --out.")
    return out or free_folder(Path("results", name))


def write_csv(path: Path, frame: Any) -> None:
    """Write a data frame. Text that a spreadsheet would run as a formula gets a `'` before it."""
    safe, texts = frame.copy(), list(frame.columns)
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        texts += (values := list(frame[name].unique()))
        if formulas := {value: text for value in values if (text := _as_text(value)) is not value}:
            safe[name] = frame[name].astype(object).replace(formulas)
    # Before Python 3.13 a lone "\r" gets no quotes, and what follows it would begin a new row.
    has_return = any(isinstance(text, str) and "\r" in text for text in texts)
    with replacing(path) as file:
        safe.rename(columns=_as_text).to_csv(
            file,
            index=False,
            lineterminator="\n",
            quoting=csv.QUOTE_NONNUMERIC if has_return else csv.QUOTE_MINIMAL,
        )


def _as_text(value: object) -> object:
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value
