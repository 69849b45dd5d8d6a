"""Expanding the folders and patterns that a user names into the files to read."""

import glob
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from gridnoise_gym.core import checks
from gridnoise_gym.core.checks import GridnoiseError

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame
Data: TypeAlias = Source | Sequence[Source]  # what an analysis of people's data accepts
_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".xlsx", ".xls", ".mat")  # of a folder's data files


def sources_of(data: Data, besides: Data | None) -> tuple[list[Source], dict[Path, list[str]]]:
    """Expand the user's folders and patterns into a list of files and data frames to read.

    The file `besides` is left out, unless it is the only one. The second result gives, for each
    folder, the names of the entries that will not be read.
    """
    given: Sequence[Any] = data if isinstance(data, list | tuple) else [data]
    if not given or not all(isinstance(s, str | os.PathLike | pd.DataFrame) for s in given):
        raise GridnoiseError(f"data must be paths or data frames, not {checks.shown(data)}.")
    found, folders = [], {}
    for source in given:
        if isinstance(source, pd.DataFrame) or Path(source).is_file():
            found.append(source)
        elif Path(source).is_dir():
            files, folders[Path(source)] = _data_files(Path(source))
            found += files
        else:  # a pattern, which neither Python nor the shells of Windows expand
            pattern = glob.escape(os.fspath(source)).replace("[*]", "*")
            matches = sorted(map(Path, glob.glob(pattern)))
            found += [path for path in matches if path.is_file()] or [source]
    spared = Path(besides).resolve() if isinstance(besides, str | os.PathLike) else None
    paths = [None if isinstance(s, pd.DataFrame) else Path(s).resolve() for s in found]
    for path, count in Counter(filter(None, paths)).items():
        if count > 1:
            raise GridnoiseError(f"{path} is given twice. Name each file once.")
    sources = [s for s, path in zip(found, paths, strict=True) if not path or path != spared]
    return sources or found, folders


def _data_files(folder: Path) -> tuple[list[Path], list[str]]:
    """Return a folder's data files, and the names of its other entries.

    Hidden files and the lock files of Office are in neither list.
    """
    paths = [path for path in sorted(folder.iterdir()) if not path.name.startswith((".", "~$"))]
    files = [path for path in paths if path.is_file() and path.suffix.lower() in _SUFFIXES]
    if not files:
        advice = "It is empty."
        if any(path.is_file() for path in paths):
            advice = f"If its files are tables, name them, as in {folder / '*'}."
        if inner := [path for path in folder.glob("*/*") if path.suffix.lower() in _SUFFIXES]:
            pattern = folder / "*" / f"*{min(inner).suffix}"
            advice = f"Name the files, as in {pattern} for those in its subfolders."
        elif paths and not any(path.is_file() for path in paths):
            advice = "Name the files, or the folder that holds them."
        raise GridnoiseError(f"{folder} has no file that ends in {', '.join(_SUFFIXES)}. {advice}")
    return files, [path.name for path in paths if path not in files]
