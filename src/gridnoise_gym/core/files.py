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
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from gridnoise_gym.core.checks import GridnoiseError

if TYPE_CHECKING:
    import pandas as pd

PARTIAL = ".partial"  # ends the name of a file that is still being written


def decode_text(data: bytes) -> str:
    """Decode the bytes of a text file that was saved as UTF-8, UTF-16 or Windows-1252.

    UTF-16 needs its byte order mark.
    """
    from bs4.dammit import UnicodeDammit  # slow to import, and most programs read no text file

    # Latin-1 accepts any bytes, so the library never has to guess an encoding.
    encodings = ["utf-8", "windows-1252", "latin-1"]
    return UnicodeDammit(data, user_encodings=encodings).unicode_markup or ""


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a temporary file for writing, and move it to `path` once it is complete.

    If the system fails to write it, as on a full disk, the error names `path`.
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
    """Read all arrays from the bytes of an `.npz` archive. Return None if any of it is damaged."""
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
    """Return the first usable path among `stem`, `stem-2`, `stem-3` and so on.

    `will_do` says whether a path is usable. By default it must be missing or an empty folder.
    """

    def is_free(path: Path) -> bool:
        return not path.exists() or (path.is_dir() and not any(path.iterdir()))

    numbered = (stem.parent / f"{stem.name}-{number}" for number in itertools.count(2))
    return next(filter(will_do or is_free, itertools.chain([stem], numbered)))


def new_folder(out: Path | None, name: str) -> Path:
    """Choose a command's output folder: `out` if it is given, or else a free one under results/.

    Raise if `out` exists and is not an empty folder.
    """
    if out is not None and free_folder(out) != out:
        raise GridnoiseError(f"{out} is not an empty folder. Choose another with --out.")
    return out or free_folder(Path("results", name))


def write_csv(path: Path, frame: "pd.DataFrame") -> None:
    """Write a data frame as a CSV file.

    Text that a spreadsheet would run as a formula gets a `'` before it.
    """
    safe, texts = frame.copy(), list(frame.columns)
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        values = list(frame[name].unique())
        texts += values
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
