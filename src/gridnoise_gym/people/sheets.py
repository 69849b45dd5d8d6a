"""Reading a text file, a workbook, a MATLAB file or a data frame into named columns of text."""

import csv
import io
import itertools
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy

from gridnoise_gym.core import extras
from gridnoise_gym.core.checks import GridnoiseError
from gridnoise_gym.core.files import decode_text
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.people import matlab
from gridnoise_gym.people.cells import number_of
from gridnoise_gym.people.sources import Source

MAX_BYTES = 256 * 2**20
MAX_PACKED_BYTES = 64 * 2**20  # of workbooks and MATLAB files, which are compressed
_HEADER_WITHIN = 50  # the header is looked for in this many lines at the top
_CHUNK = 2_000  # this many rows are parsed at a time, to save memory
_DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
_WORKBOOKS = {b"PK\x03\x04": "openpyxl", b"\xd0\xcf\x11\xe0": "xlrd"}


class Naming(NamedTuple):
    """What is needed to find a file's header, or to name its columns if it has none.

    Attributes:
        score: Counts how many of some column names the reader knows.
        header: The user's names for a file without a header. It is None if no option gives them.
    """

    score: matlab.Score
    header: Sequence[str] | None

    def is_data(self, row: Iterable[object], below: Iterable[Iterable[object]]) -> bool:
        """Tell whether the row that looks most like a header is really a row of data.

        It is if few of its cells are known names, and most are numbers or recur in rows below.
        """
        cells = [str(cell).strip() for cell in row]
        others = [own for each in below if (own := [str(c).strip() for c in each]) != cells]
        signs = [
            number_of(cell) is not None or any(own[k : k + 1] == [cell] for own in others)
            for k, cell in enumerate(cells)
            if cell
        ]
        return self.score(cells) < 3 and 2 * sum(signs) > len(signs)

    def given(self, place: str) -> list[str]:
        """Return the user's column names for a table without a header, or raise if none exist."""
        if not self.header:
            option = "" if self.header is None else ", or give --header NAME,NAME,NAME"
            raise GridnoiseError(
                f"{place} looks like data, and the file has no header. Add a first row that names "
                f"the columns{option}. Every row needs a cell for each."
            )
        return list(self.header)


class Sheet(NamedTuple):
    """A table whose cells are all text. To save memory, each column is categorical.

    Attributes:
        place: The start of a row's description, such as "data.csv, line". A line's number follows.
        form: What kind of file it was, in words.
        lines: The number of each row in its file.
        widths: The number of cells that each row had.
        part: The table's name, if the file has several tables.
        hint: Advice to add to the error if the table lacks a column.
    """

    place: str
    form: str
    header: list[str]
    columns: list[pd.Categorical]
    lines: Array
    widths: Array
    part: str = ""
    hint: str = ""

    def take(self, wanted: Array) -> "Sheet":
        """Return a sheet with only the rows that the mask `wanted` marks."""
        if wanted.all():
            return self
        columns = [column[wanted].remove_unused_categories() for column in self.columns]
        return self._replace(columns=columns, lines=self.lines[wanted], widths=self.widths[wanted])


def marks(column: pd.Categorical, test: Callable[[str], object]) -> Array:
    """Return a mask of the cells in a categorical column that pass a test."""
    passes = np.array([bool(test(cell)) for cell in column.categories.tolist()], bool)
    return np.asarray(passes[column.codes])


def wrong_width(place: str, line: object, width: int, header: list[str]) -> GridnoiseError:
    """Return the error for a row that has more or fewer cells than the header has names."""
    return GridnoiseError(
        f"{place} {line}: {width} values under {len(header)} names. "
        "Remove a note or a cut-off row; with decimal commas, separate values by ';'."
    )


def read_sheets(source: Source, label: str, naming: Naming, rows: Counter[str]) -> list[Sheet]:
    """Read the tables of one file or data frame as text.

    Rows that hold no data, such as empty ones, are left out and counted in `rows`.
    """
    if isinstance(source, pd.DataFrame):
        if naming.header and list(source.columns) == list(range(len(naming.header))):
            source = source.set_axis(naming.header, axis=1)
        sheets = [_of_frame(source, f"{label}, row", "a data frame")]
    else:
        sheets = _of_file(Path(source), naming, rows)
    return [_without_filler(sheet, rows) for sheet in sheets]


def _of_file(path: Path, naming: Naming, rows: Counter[str]) -> list[Sheet]:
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
        return _best(_of_workbook(path, engine, naming), "sheet", naming, rows)
    if is_matlab:
        return _best(_of_matlab(path, naming), "variable", naming, rows)
    return [_of_text(path, naming, rows)]


def _merged(parts: list[tuple[Array, Iterable[object]]]) -> pd.Categorical:
    """Join the chunks of a column into one categorical column of text.

    Each chunk has the codes and values that `pd.factorize` returns. The code -1 is an empty cell.
    """
    texts = [
        [unicodedata.normalize("NFC", str(cell).strip()) for cell in cells] + [""]
        for _, cells in parts
    ]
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
    """Remove a sheet's empty rows and repeated headers, and count them in `rows`."""
    empty, repeated = np.ones((2, len(sheet.lines)), bool)
    for name, column in zip(sheet.header, sheet.columns, strict=True):
        empty &= column == ""
        repeated &= column == name
    rows.update({"empty": int(empty.sum()), "repeated header": int((repeated & ~empty).sum())})
    return sheet.take(~(empty | repeated))


def _of_text(path: Path, naming: Naming, rows: Counter[str]) -> Sheet:
    """Read a delimited text file, and work out its delimiter and its header line.

    Each of the first lines is split at each possible delimiter. The combination that gives the most
    known column names wins.
    """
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
        candidates,
        key=lambda each: (
            naming.score(each[2]),
            each[1] != " " and len(each[2]) > 1,
            len(each[2]),
            -each[0],
        ),
    )
    header, start = [name.strip() for name in header], number + 1
    split = [cells for _, mark, cells in candidates if mark == delimiter]
    if naming.is_data(header, split[start:]):
        number = start = next((k for k, cells in enumerate(split) if len(cells) > 1), 0)
        header = naming.given(f"{path}, line {start + 1}")
    rows["above the header"] += number
    below = top[start:]
    if delimiter in " \t" and start > number and below and top[number][:1] == below[0][:1] == '"':
        first = next(csv.reader([below[0][:100_000].strip()], delimiter=delimiter))
        if len(first) == len(header) + 1:  # R writes no heading above its row names
            header = ["", *header]
    body: Iterable[str] = itertools.chain(below, file)
    body = map(str.strip, body) if delimiter == " " else body
    return _gathered(body, delimiter, header, f"{path}, line", start)


def _refuse_swallowed_rows(sheet: Sheet, cells: list[tuple[int, int, str]], delimiter: str) -> None:
    """Raise an error if two stray quotes have turned several rows of a text file into one cell.

    `cells` gives the row, the column and the text of each cell that holds both a line break and a
    delimiter. Its quotes are stray if, without them, its first line would end a row and its last
    line would begin another, with numbers where the other rows have numbers.
    """
    widths = {len(sheet.header), *np.delete(sheet.widths, [row for row, _, _ in cells]).tolist()}
    numeric = {
        k
        for k, column in enumerate(sheet.columns)
        if all(number_of(cell) is not None for cell in column.categories)
    }
    for row, column, cell in cells:
        first, *_, last = (line.split(delimiter) for line in cell.split("\n"))
        after = sheet.widths[row] - column - 1
        parts = [*enumerate(first, column), *enumerate(last)]
        is_word = [number_of(part.strip()) is None for k, part in parts if k in numeric]
        if {column + len(first), len(last) + after} <= widths and 2 * sum(is_word) <= len(is_word):
            raise GridnoiseError(
                f"{sheet.place} {sheet.lines[row]}: check the quotes: one ends here that has "
                "swallowed whole rows. If those lines are one cell, save the file as a workbook."
            )


def _gathered(
    body: Iterable[str], delimiter: str, header: list[str], place: str, above: int
) -> Sheet:
    """Parse the lines below a text file's header into a sheet, a chunk of rows at a time."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))  # a cell may hold a long log
    reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True, strict=True)
    parts: list[list[tuple[Array, Iterable[object]]]] = [[] for _ in header]
    lines: list[Array] = []
    widths, size, full = [], len(header), True
    suspects: list[tuple[int, int, str]] = []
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
            suspects += [
                (k, column, cell)
                for k, row in enumerate(chunk, _CHUNK * len(lines))
                for column, cell in enumerate(row)
                if "\n" in cell and delimiter in cell
            ]
        lines.append(above + begun + spans.cumsum(dtype=np.int32))
        widths.append(np.fromiter(map(len, chunk), np.int32))
        for k in np.flatnonzero(widths[-1] != size).tolist():
            row = chunk[k]
            # If spaces separate the cells, nothing shows which cell a short row lacks.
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
    sheet = Sheet(place, form, header, columns, np.concatenate(lines), np.concatenate(widths))
    if suspects:
        _refuse_swallowed_rows(sheet, suspects, delimiter)
    return sheet


def _loaded(path: Path, kind: str, load: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """Call a library's function that loads a file, and turn any failure into a clear error."""
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles, and such
            return load()
    except MemoryError:
        raise
    except Exception as error:  # damage makes these libraries raise almost anything
        raise GridnoiseError(f"{path} cannot be read as {kind}: {error}. Save it as CSV.") from None


def _of_workbook(path: Path, engine: str, naming: Naming) -> Iterator[tuple[Sheet, int]]:
    """Yield each sheet of an Excel workbook, with the number of rows above its header."""
    extras.require("analysis", "Reading a workbook", engine)
    options = {"header": None, "dtype": object, "keep_default_na": False, "engine": engine}
    book = _loaded(path, "a workbook", lambda: pd.read_excel(path, sheet_name=None, **options))
    sheets = {name: cells.set_axis(cells.index + 1) for name, cells in book.items() if cells.size}
    if not sheets:
        raise GridnoiseError(f"{path} has no table: its sheets are empty.")
    tops = {name: cells[:_HEADER_WITHIN].to_numpy() for name, cells in sheets.items()}
    numbers = {name: int(np.argmax([*map(naming.score, top)])) for name, top in tops.items()}
    bare = [
        name for name, k in numbers.items() if naming.is_data(tops[name][k], tops[name][k + 1 :])
    ]
    for name, cells in sheets.items():
        number, place = numbers[name], f"{path}, sheet {name}, row"
        header, start = cells.iloc[number], number + 1
        if name in bare and (naming.header or len(bare) == len(sheets)):
            header, number, start = naming.given(f"{place} 1"), 0, 0
            if len(header) != cells.shape[1]:
                raise wrong_width(place, 1, cells.shape[1], header)
        frame = cells.set_axis(header, axis=1)[start:]
        yield _of_frame(frame, place, "a workbook")._replace(part=name), number


def _of_matlab(path: Path, naming: Naming) -> Iterator[tuple[Sheet, int]]:
    """Yield each table of a MATLAB file, with 0 as the number of rows above its header."""
    kind = "a MATLAB file of version 7 or earlier (save -v7)"
    variables = _loaded(path, kind, lambda: scipy.io.loadmat(path, simplify_cells=True))
    tables = list(matlab.tables_in(variables, naming.header or (), naming.score))
    hint = ""
    if naming.header is not None and (matrices := matlab.matrices_in(variables)):
        hint = (
            " To read a matrix with a row for each trial or step, name every one of its columns: "
            f"--header NAME,NAME,NAME. The matrices are: {', '.join(matrices[:5])}."
        )
    if not tables:
        usual = " Save named vectors, or a struct of them for each person, and no table object."
        raise GridnoiseError(f"{path} has no table with named columns.{hint or usual}")
    for name, frame in tables:
        place = f"{path}, {name}, element" if name else f"{path}, element"
        sheet = _of_frame(frame.set_axis(frame.index + 1), place, "a MATLAB file")
        yield sheet._replace(part=name, hint=hint), 0


def _best(
    found: Iterable[tuple[Sheet, int]], kind: str, naming: Naming, rows: Counter[str]
) -> list[Sheet]:
    """Choose those tables of a workbook or a MATLAB file whose column names look like data.

    If several are chosen, each gets a column called `kind` that holds the table's name.
    """
    tables, score = list(found), naming.score
    most = max(score(sheet.header) for sheet, _ in tables)
    sheets = []
    for sheet, above in tables:
        # The bar is low, so that a table that lacks one column is refused rather than skipped.
        if score(sheet.header) >= most * 0.6:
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
