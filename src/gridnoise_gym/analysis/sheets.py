"""From a text file, a workbook, a MATLAB file or a data frame to named columns of text."""

import csv
import io
import itertools
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy

from gridnoise_gym import extras
from gridnoise_gym.checks import GridnoiseError
from gridnoise_gym.files import decode_text
from gridnoise_gym.kernels.jit import Array

MAX_BYTES = 256 * 2**20
MAX_PACKED_BYTES = 64 * 2**20  # of workbooks and MATLAB files, which are compressed
_HEADER_WITHIN = 50  # lines
_CHUNK = 2_000  # rows whose cells are Python strings at one time
_DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
_WORKBOOKS = {b"PK\x03\x04": "openpyxl", b"\xd0\xcf\x11\xe0": "xlrd"}

Score = Callable[[Iterable[object]], int]  # how many of some names are those of known columns


class Sheet(NamedTuple):
    """A table of text. Each distinct cell of a column is held once.

    Attributes:
        place: With one of `lines` after it, this names a row, as in "data.csv, line".
        form: What kind of file it was, in words.
        widths: The number of cells that each row had.
        part: Its name, if the file has several tables.
    """

    place: str
    form: str
    header: list[str]
    columns: list[pd.Categorical]
    lines: Array
    widths: Array
    part: str = ""

    def take(self, wanted: Array) -> "Sheet":
        """The rows that a mask marks."""
        if wanted.all():
            return self
        columns = [column[wanted].remove_unused_categories() for column in self.columns]
        return self._replace(columns=columns, lines=self.lines[wanted], widths=self.widths[wanted])


def marks(column: pd.Categorical, test: Callable[[str], object]) -> Array:
    """Which cells pass a test."""
    passes = np.array([bool(test(cell)) for cell in column.categories.tolist()], bool)
    return np.asarray(passes[column.codes])


def wrong_width(place: str, line: object, width: int, header: list[str]) -> GridnoiseError:
    """The error for a row with too many or too few cells."""
    return GridnoiseError(
        f"{place} {line}: {width} values under {len(header)} names. "
        "Remove a note or a cut-off row; with decimal commas, separate values by ';'."
    )


def read_sheets(source: Any, label: str, score: Score, rows: Counter[str]) -> list[Sheet]:
    """The tables in a path or a data frame. `rows` counts the rows that hold no data."""
    if isinstance(source, pd.DataFrame):
        sheets = [_of_frame(source, f"{label}, row", "a data frame")]
    else:
        sheets = _of_file(Path(source), score, rows)
    return [_without_filler(sheet, rows) for sheet in sheets]


def _of_file(path: Path, score: Score, rows: Counter[str]) -> list[Sheet]:
    if not path.is_file():
        raise GridnoiseError(f"{path} is not a file.")
    with path.open("rb") as file:
        start = file.read(7)
    engine, is_matlab = _WORKBOOKS.get(start[:4]), path.suffix.lower() == ".mat"
    limit = MAX_PACKED_BYTES if engine or is_matlab else MAX_BYTES
    if path.stat().st_size > limit:
        raise GridnoiseError(
            f"{path}: a file of this kind can be {limit >> 20} MB at most. "
            "Remove columns that are not needed, or split it by person."
        )
    if engine:
        return _best(_of_workbook(path, engine, score), "sheet", score, rows)
    if is_matlab:
        return _best(_of_matlab(path), "variable", score, rows)
    return [_of_text(path, score, rows)]


def _merged(parts: list[tuple[Array, Any]]) -> pd.Categorical:
    """One column from parts that `pd.factorize` has coded. The code -1 is an empty cell."""
    texts = [[*map(str.strip, map(str, cells)), ""] for _, cells in parts]
    codes, cells = pd.factorize(np.array(list(itertools.chain(*texts)), object))
    own = np.split(codes.astype(np.int32), np.cumsum([len(each) for each in texts[:-1]], dtype=int))
    joined = np.concatenate([new[old] for new, (old, _) in zip(own, parts, strict=True)])
    return pd.Categorical.from_codes(joined, pd.Index(cells, object))


def _of_frame(frame: pd.DataFrame, place: str, form: str) -> Sheet:
    columns = []
    for _, column in frame.items():
        hashable = column.map(str, na_action="ignore") if column.dtype == object else column
        codes, cells = pd.factorize(hashable)
        columns.append(_merged([(codes, cells.tolist())]))
    header = [str(name).strip() for name in frame.columns]
    lines = frame.index.to_flat_index().to_numpy()
    return Sheet(place, form, header, columns, lines, np.full(len(frame), len(header)))


def _without_filler(sheet: Sheet, rows: Counter[str]) -> Sheet:
    empty, repeated = np.ones((2, len(sheet.lines)), bool)
    for name, column in zip(sheet.header, sheet.columns, strict=True):
        empty &= column == ""
        repeated &= column == name
    rows.update({"empty": int(empty.sum()), "repeated header": int((repeated & ~empty).sum())})
    return sheet.take(~(empty | repeated))


def _of_text(path: Path, score: Score, rows: Counter[str]) -> Sheet:
    """The header is the line, split in the way, that gives most known names."""
    data = re.sub(r"\r(\r*\n)?", "\n", decode_text(path.read_bytes())).rstrip("\x1a").encode()
    file = io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="\n")
    top = list(itertools.islice(file, _HEADER_WITHIN)) or [""]
    candidates = [
        (number, mark, next(csv.reader([text], delimiter=mark, skipinitialspace=True), []))
        for number, line in enumerate(top)
        for mark in _DELIMITERS
        for text in [(line.strip() if mark == " " else line)[:100_000]]
    ]
    number, delimiter, header = max(
        candidates, key=lambda each: (score(each[2]), each[1] != " ", len(each[2]), -each[0])
    )
    rows["above the header"] += number
    header, below = [name.strip() for name in header], top[number + 1 :]
    if delimiter in " \t" and below and top[number][:1] == below[0][:1] == '"':
        first = next(csv.reader([below[0][:100_000].strip()], delimiter=delimiter))
        header = [""] * (len(first) == len(header) + 1) + header  # R gives row names no heading
    body: Iterable[str] = itertools.chain(below, file)
    sheet = _gathered(
        map(str.strip, body) if delimiter == " " else body,
        delimiter,
        header,
        f"{path}, line",
        number + 1,
    )
    for column in sheet.columns:
        swallowed = marks(
            column, lambda cell: "\n" in cell and cell.count(delimiter) >= len(header) - 1
        )
        for line in sheet.lines[swallowed][:1]:
            raise GridnoiseError(
                f"{sheet.place} {line}: check the quotes: "
                "one ends here that has swallowed whole rows."
            )
    return sheet


def _gathered(
    body: Iterable[str], delimiter: str, header: list[str], place: str, above: int
) -> Sheet:
    """Parse the rows below a header, a chunk at a time."""
    reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True, strict=True)
    parts: list[list[tuple[Array, Any]]] = [[] for _ in header]
    lines, widths, size, full = [], [], len(header), True
    while full:
        begun = reader.line_num
        try:
            # The garbage collector soon forgets a tuple of strings, but keeps visiting a list.
            chunk = list(map(tuple, itertools.islice(reader, _CHUNK)))
        except csv.Error as error:
            raise GridnoiseError(
                f"{place} {above + reader.line_num}: check the quotes: {error}."
            ) from None
        spans = np.ones(len(chunk), np.int32)
        if reader.line_num - begun > len(chunk):  # some cells have line breaks
            spans += ["".join(row).count("\n") for row in chunk]
        lines.append(above + begun + spans.cumsum(dtype=np.int32))
        widths.append(np.fromiter(map(len, chunk), np.int32))
        for k in np.flatnonzero(widths[-1] != size).tolist():
            row = chunk[k]
            # Between spaces, nothing shows which cell of a short row is the absent one.
            if "".join(row[size:]).strip() or (row and delimiter == " "):
                raise wrong_width(place, lines[-1][k], len(row), header)
            chunk[k] = (row + ("",) * size)[:size]
        cells = np.fromiter(itertools.chain.from_iterable(chunk), object, len(chunk) * size)
        for k, part in enumerate(parts):
            codes, distinct = pd.factorize(cells[k::size])
            part.append((codes.astype(np.int16), distinct))
        full = len(chunk) == _CHUNK
    form = f"text separated by {_DELIMITERS[delimiter]}"
    columns = [_merged(part) for part in parts]
    return Sheet(place, form, header, columns, np.concatenate(lines), np.concatenate(widths))


def _loaded(path: Path, kind: str, load: Callable[[], Any]) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles, and such
            return load()
    except MemoryError:
        raise
    except Exception as error:  # damage makes these libraries raise almost anything
        raise GridnoiseError(f"{path} cannot be read as {kind}: {error}. Save it as CSV.") from None


def _of_workbook(path: Path, engine: str, score: Score) -> Iterator[tuple[Sheet, int]]:
    extras.require("analysis", "Reading a workbook", engine)
    options = {"header": None, "dtype": object, "keep_default_na": False, "engine": engine}
    book = _loaded(path, "a workbook", lambda: pd.read_excel(path, sheet_name=None, **options))
    for name, cells in book.items():
        if not cells.empty:
            number = int(np.argmax([score(row) for row in cells[:_HEADER_WITHIN].to_numpy()]))
            frame = cells.set_axis(cells.index + 1).set_axis(cells.iloc[number], axis=1)
            place = f"{path}, sheet {name}, row"
            yield _of_frame(frame[number + 1 :], place, "a workbook")._replace(part=name), number


def _of_matlab(path: Path) -> Iterator[tuple[Sheet, int]]:
    kind = "a MATLAB file of version 7 or earlier (save -v7)"
    content = _loaded(path, kind, lambda: scipy.io.loadmat(path, simplify_cells=True))
    variables = {name: value for name, value in content.items() if not name.startswith("__")}
    for name, frame in _matlab_tables(variables, "", {}):
        cells = frame.astype(object).map(_matlab_cell).set_axis(frame.index + 1)
        place = ", ".join(filter(None, (str(path), name, "element")))
        yield _of_frame(cells, place, "a MATLAB file")._replace(part=name), 0


def _matlab_cell(value: Any) -> Any:
    if isinstance(value, np.ndarray) and not value.size:
        return ""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _matlab_tables(node: Any, name: str, outer: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Tables of vectors of one length, with the single values around them as constant columns."""
    if isinstance(node, dict):
        single = outer | {key: value for key, value in node.items() if np.isscalar(value)}
        by_length: dict[int, dict[str, Any]] = {}
        for key, value in node.items():
            if isinstance(value, np.ndarray) and value.ndim == 1 and not _has_structs(value):
                by_length.setdefault(len(value), {})[key] = value
            else:
                yield from _matlab_tables(value, f"{name}.{key}".lstrip("."), single)
        for vectors in by_length.values():
            yield name, pd.DataFrame(single | vectors)
    elif _has_structs(node):
        structs = [each if isinstance(each, dict) else _fields(each) for each in node]
        values = (value for struct in structs for value in struct.values())
        if all(np.isscalar(_matlab_cell(value)) for value in values):  # a struct for each row
            yield name, pd.DataFrame([outer | struct for struct in structs])
        else:
            for number, struct in enumerate(structs, 1):
                yield from _matlab_tables(struct, f"{name}({number})", outer)


def _fields(struct: Any) -> dict[str, Any]:
    """Return the fields of a MATLAB struct, whose names never begin with an underscore."""
    attributes = vars(struct) if isinstance(struct, scipy.io.matlab.mat_struct) else {}
    return {name: value for name, value in attributes.items() if not name.startswith("_")}


def _has_structs(node: Any) -> bool:
    is_list = isinstance(node, list) or (isinstance(node, np.ndarray) and node.dtype == object)
    return is_list and any(isinstance(each, dict) or _fields(each) for each in node)


def _best(
    found: Iterable[tuple[Sheet, int]], kind: str, score: Score, rows: Counter[str]
) -> list[Sheet]:
    """Those of a file's tables that hold data. If several do, a column `kind` names each."""
    tables = list(found)
    if not tables:
        raise GridnoiseError(
            "The file has no table. A workbook needs a row of names. A MATLAB file needs named "
            "vectors, or a struct of them for each person: not a matrix, and not a table object."
        )
    most = max(score(sheet.header) for sheet, _ in tables)
    sheets = []
    for sheet, above in tables:
        if score(sheet.header) >= most * 0.6:  # so one that lacks a column is refused, not skipped
            rows["above the header"] += above
            sheets.append(sheet)
        else:
            rows[f"in other {kind}s"] += above + len(sheet.lines)
    if len(sheets) == 1:
        return [sheets[0]._replace(part="")]
    return [
        sheet._replace(
            header=[*sheet.header, kind],
            columns=[*sheet.columns, pd.Categorical([sheet.part] * len(sheet.lines))],
        )
        for sheet in (_without_filler(sheet, rows) for sheet in sheets)
    ]
