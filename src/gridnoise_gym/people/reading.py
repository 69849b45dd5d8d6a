"""Reading people's tables, and finding the column for each role, such as subject or reward.

The reader counts every row that it leaves out, and notes how it read each table.
"""

import contextlib
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gridnoise_gym.core import checks
from gridnoise_gym.core.checks import GridnoiseError
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.noise import COLUMNS
from gridnoise_gym.people.cells import (
    is_missing,
    label_of,
    meaning,
    number_of,
    plain,
    tidy,
)
from gridnoise_gym.people.sheets import Naming, Sheet, marks, read_sheets, wrong_width
from gridnoise_gym.people.sources import Data, sources_of

SCRIPTED = "scripted-"  # in a study's export, the names of players that are programs start so
# The reader adds these columns to each frame, beside those of the roles.
PLACE, LINE = "_place", "_line"  # together, they name a row in a message
SKIPPED = "_skipped"  # how many rows with a value in `Schema.events` were filtered out so far
OTHER = "_other:"  # the prefix of each column that has no role
SUBJECT_NAMES = (
    *("subjectid", "participantid", "subj", "sub", "subid", "subjectnr", "subjectnumber"),
    *("subjectno", "subjnum", "subjn", "participantnumber", "participantcode", "prolificpid"),
    *("prolificid", "workerid", "pid", "sid", "ppt", "pp", "userid", "person", "id"),
)
COPIES = ("refuse", "drop", "keep")  # what can be done with rows that occur twice
_NO_RESPONSE = {"timeout", "timedout", "missed", "miss", "noresponse", "tooslow", "late"}
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
# This matches cells that can be read as numbers, but whose spelling would then be lost.
_LABEL = re.compile(r"0\d|\d{16}|(?i:true|false|yes|no|\d+e\d)|[1-9]\d*,\d{3}$")
_PRACTICE = re.compile("(is)?(practi[cs]e|tutorial|training)(trials?|block|phase|round)?[0-9]*")


class Schema(NamedTuple):
    """The roles that the columns of one kind of data play, and the names that they usually have.

    Attributes:
        names: For each role, the column names that stand for it, as `plain` spells them.
        required: The roles that every table must have.
        texts: The roles whose values are text.
        also: For each role, less certain names. They are tried in order if none of `names` occurs.
        words: The roles whose values can be either numbers or words.
        events: The roles in which a row of actual play has a value. If the schema has any, the
            user must either keep or drop rows that look like practice.
        unless: For a role, the earlier roles that make it unnecessary. It is then not looked for.
        stand_ins: Roles that together can replace the required ones.
        is_by_person: Whether each person has one row.
    """

    names: Mapping[str, tuple[str, ...]]
    required: tuple[str, ...]
    texts: tuple[str, ...]
    also: Mapping[str, tuple[str, ...]] = {}
    words: tuple[str, ...] = ()
    events: tuple[str, ...] = ()
    unless: Mapping[str, tuple[str, ...]] = {}
    stand_ins: tuple[str, ...] = ()
    is_by_person: bool = False


class DataTable(NamedTuple):
    """One table that was read: its name, its rows, and the column that each role came from."""

    label: str
    frame: pd.DataFrame
    names: dict[str, str]


class Reader:
    """Reads tables of one `Schema`, and records how it read them and which rows it left out.

    Attributes:
        rows: How many rows were used, and how many were left out for each reason.
        notes: How the tables were read, with the number of tables for which each sentence holds.
        cautions: What the user should know about the data, although the results are right.
        copies: What to do with rows that occur twice. It is one of `COPIES`.
        spellings: For each role in `Schema.words`, a map from each cell to its recoded value.
    """

    def __init__(
        self,
        schema: Schema,
        columns: Mapping[str, str] | None,
        keep: Mapping[str, Any] | None = None,
        drop: Mapping[str, Any] | None = None,
        codes: Mapping[str, Mapping[Any, Any]] | None = None,
        header: Sequence[str] | None = None,
        copies: str = "refuse",
        traits: Sequence[str] = (),
    ) -> None:
        """Check and keep the user's options for reading files of people's data.

        `traits` names further columns, such as a person's group, that must stay text.
        """
        self.schema, self.copies = schema, checks.choice("copies", copies, COPIES)
        self._traits = set(map(plain, traits))
        self._naming = Naming(self._score, None if header is None else _names_of(header))
        self.columns = _mapping("columns", columns, "{'subject': 'ID'}")
        self._filters = [
            (option, str(name), list(values) if pd.api.types.is_list_like(values) else [values])
            for option, given in {"keep": keep, "drop": drop}.items()
            for name, values in _mapping(option, given, "{'block': [1, 2]}").items()
        ]
        example = "{'reward': {'coin': 1}}"
        self._codes = {
            role: {
                meaning(old): "" if new is None else str(new)
                for old, new in _mapping("codes", pairs, example).items()
            }
            for role, pairs in _mapping("codes", codes, example).items()
        }
        checks.known_keys("role", [*self.columns, *self._codes], schema.names)
        # A table of stand-ins must not count for as much as one that has the real columns.
        self._known = {
            name: 0.1 if role in schema.stand_ins else 1
            for role in schema.names
            for name in (*schema.names[role], *schema.also.get(role, ()))
        } | {plain(name): 1 for name in self.columns.values() if plain(name)}
        self.rows: Counter[str] = Counter()
        self.notes: Counter[str] = Counter()
        self.cautions: list[str] = []
        self.spellings: dict[str, dict[str, str]] = {role: {} for role in schema.words}
        self._headers: dict[str, list[str]] = {}
        # For each table, this holds the advice to give if it turns out not to hold the data.
        self._hints: dict[str, str] = {}
        self._seen: dict[str, dict[object, str]] = {}  # the values of the filtered columns

    def _score(self, names: Iterable[object]) -> float:
        """Count how many of these column names are known, to judge whether they form a header.

        A name whose column can only help to replace a required one counts as a tenth.
        """
        return round(sum(self._known.get(name, 0) for name in set(map(plain, names))), 1)

    def account(self) -> tuple[str, ...]:
        """Return the sentences that tell the user how the tables were read."""
        total = len(self._headers)
        return tuple(
            f"{note} ({count} of {total} tables)" if count < total else note
            for note, count in self.notes.items()
        )

    def note_for_all(self, note: str) -> None:
        """Record a note on how the data were read that applies to all tables."""
        self.notes[note] = len(self._headers)

    @contextlib.contextmanager
    def listing_columns(self) -> Iterator[None]:
        """Add the list of a table's columns to any error about that table that the block raises."""
        try:
            yield
        except GridnoiseError as error:
            if not self._headers or type(error) is not GridnoiseError:
                raise
            about = [label for label in self._headers if str(error).startswith(label)]
            if not about and not str(error).startswith("The data"):
                raise
            label = max(about or self._headers, key=len)
            listed = ", ".join(checks.shown(name) for name in self._headers[label] if name)
            hint = self._hints[label] if " has no column for " in str(error) else ""
            raise GridnoiseError(f"{error} The columns are: {listed or 'none'}.{hint}") from None

    def tables(
        self, data: Data, what: str = "table", besides: Data | None = None
    ) -> Iterator[DataTable]:
        """Read the user's files or data frames, and yield each table that has rows to use.

        A table without a `subject` column is taken to hold one person.

        Args:
            data: A file, a folder or a data frame, or a list of them.
            what: What messages call a data frame.
            besides: A file that holds something else. It is skipped if `data` includes it.
        """
        sources, folders = sources_of(data, besides)
        labels = [
            f"{what} {k}" if isinstance(source, pd.DataFrame) else str(source)
            for k, source in enumerate(sources, 1)
        ]
        stems, is_empty = Counter(Path(label).stem for label in labels), True
        for source, label in zip(sources, labels, strict=True):
            person = tidy(Path(label).stem if stems[Path(label).stem] == 1 else label)
            for sheet in read_sheets(source, label, self._naming, self.rows):
                if isinstance(source, Path) and source.parent in folders:
                    hint = " If it holds no data, move it out of the folder, or name the files."
                    sheet = sheet._replace(hint=sheet.hint + hint)
                table = self._table(sheet, f"{person} {sheet.part}" if sheet.part else person)
                if len(table.frame):
                    is_empty = False
                    yield table
        for folder, rest in folders.items():
            if rest:
                self.note_for_all(f"In {folder}, these were not read: {some_names(rest)}.")
        self._refuse_idle_filters()
        if is_empty:
            raise GridnoiseError("The data have no row that --keep and --drop let through.")

    def _table(self, sheet: Sheet, person: str) -> DataTable:
        """Filter the rows of a table that was read as text, and convert it into a data frame.

        Each column that the analysis uses is named after its role, such as `subject` or `reward`.
        """
        label = sheet.place.rpartition(",")[0]
        self._headers[label], self._hints[label] = sheet.header, sheet.hint
        places = self._places(label, sheet)
        if not len(sheet.lines):
            raise GridnoiseError(f"{label} has no rows of data.")
        is_short = sheet.widths <= max(places.values(), default=0)
        if is_short.any():
            row = is_short.argmax()
            raise wrong_width(sheet.place, sheet.lines[row], sheet.widths[row], sheet.header)
        names = {role: sheet.header[place] for role, place in places.items()}
        taken = ", ".join(
            role if name == role else f"{role} from {name!r}" for role, name in names.items()
        )
        self.notes[f"Read as {sheet.form}, with {taken}."] += 1

        wanted, added = self._wanted(label, sheet), {}
        if not wanted.all():
            events = np.zeros(len(wanted), bool)
            for role in places.keys() & self.schema.events:
                events |= ~marks(sheet.columns[places[role]], is_missing)
            added[SKIPPED] = np.cumsum(events & ~wanted)[wanted]
        sheet = sheet.take(wanted)
        if self.schema.events:
            self._refuse_practice(label, sheet, [places.get("subject"), places.get("condition")])

        frame = pd.DataFrame({LINE: sheet.lines} | added)
        frame[PLACE] = pd.Categorical.from_codes(np.zeros(len(frame), np.int8), [sheet.place])
        decimal_marks: list[str] = []
        for role, place in places.items():
            frame[role] = self._values(frame, role, sheet.columns[place], decimal_marks)
        roles = set(map(plain, self.schema.required)) | set(map(plain, places))
        for place, name in enumerate(sheet.header):
            if name and place not in places.values() and plain(name) not in roles:
                key = OTHER + name
                if repeats := sheet.header[:place].count(name):
                    key += f" ({repeats + 1})"
                column = sheet.columns[place]
                frame[key] = _texts(column) if plain(name) in self._traits else _as_given(column)
        if "subject" not in frame:
            frame["subject"] = person
            self.notes["No column names the subject, so each table is one person."] += 1
        scripted = [name for name in frame["subject"].unique() if name.startswith(SCRIPTED)]
        count = int(frame["subject"].isin(scripted).sum()) if scripted else 0
        self.rows["of all these from scripted players, not from people"] += count
        return DataTable(label, frame, names)

    def _places(self, label: str, sheet: Sheet) -> dict[str, int]:
        """Find the position of each role's column. Columns that the user named are taken first."""
        places: dict[str, int] = {}
        for role in dict.fromkeys([*self.columns, *self.schema.names]):
            choices: list[tuple[str, ...]]
            if role in self.columns:
                choices = [(plain(self.columns[role]),)] if self.columns[role] else []
            elif places.keys() & self.schema.unless.get(role, ()):
                continue
            else:
                fallbacks = [(name,) for name in self.schema.also.get(role, ())]
                choices = [self.schema.names[role], *fallbacks]
            for rank, names in enumerate(choices):
                found = _find(sheet, names, self.columns.get(role))
                if role not in self.columns:
                    found = [place for place in found if place not in places.values()]
                if rank and role == "subject" and not self.schema.is_by_person:
                    # A column such as `id` may only number the rows, or be empty.
                    found = [place for place in found if _can_name_people(sheet.columns[place])]
                if len(found) > 1:
                    both = " and ".join(repr(sheet.header[place]) for place in found)
                    raise GridnoiseError(
                        f"{label}: {both} could each be {role}. Name one: --column {role}=NAME."
                    )
                if found:
                    places[role] = found[0]
                    break
            if role not in places and self.columns.get(role):
                raise self.no_column(label, role)
        lacking = [role for role in self.schema.required if role not in places]
        if lacking and len(places.keys() & self.schema.stand_ins) > 1:
            lacking = [role for role in self.schema.stand_ins if role not in places]
        if lacking:
            raise self.no_column(label, lacking[0])
        return {role: places[role] for role in self.schema.names if role in places}

    def no_column(self, label: str, role: str, advice: str = "") -> GridnoiseError:
        """Return the error which says that a table has no column for a role that is needed."""
        given = f" called {self.columns[role]!r}" if self.columns.get(role) else ""
        return GridnoiseError(
            f"{label} has no column for {role}{given}. Name it with --column {role}=NAME, or "
            f"columns= in Python. {advice}The roles are: {', '.join(self.schema.names)}."
        )

    def _wanted(self, label: str, sheet: Sheet) -> Array:
        """Return a mask of the rows that pass the user's filters, and count those that do not."""
        wanted = np.ones(len(sheet.lines), bool)
        for option, name, values in self._filters:
            found = _find(sheet, (plain(name),), name)
            if len(found) != 1:
                raise GridnoiseError(f"{label} needs one column {name!r} for --{option}.")
            column, meant = sheet.columns[found[0]], set(map(label_of, values))
            cells = {cell: label_of(cell) for cell in column.unique()}
            self._seen.setdefault(name, {}).update({value: cell for cell, value in cells.items()})
            named = np.asarray(column.isin([cell for cell in cells if cells[cell] in meant]))
            passes = named if option == "keep" else ~named
            self.rows[f"left out by {name}"] += int((wanted & ~passes).sum())
            wanted &= passes
        return wanted

    def _refuse_idle_filters(self) -> None:
        """Raise an error if the user asked to keep or drop a value that no row has."""
        for option, name, values in self._filters:
            for value in values:
                if label_of(value) not in self._seen[name]:
                    there = ", ".join(map(checks.shown, list(self._seen[name].values())[:12]))
                    raise GridnoiseError(
                        f"--{option}: no row has {checks.shown(value)} in {name!r}. It has {there}."
                    )

    def _refuse_practice(self, label: str, sheet: Sheet, spared: list[int | None]) -> None:
        """Raise an error if rows look like practice and the user has not said to keep them.

        The columns at the positions in `spared` are not searched.
        """
        kept = {plain(name) for option, name, _ in self._filters if option == "keep"}
        for place, (name, column) in enumerate(zip(sheet.header, sheet.columns, strict=True)):
            if place in spared or plain(name) in kept or len(column.categories) > 50:
                continue
            cells = list(column.unique())
            found = [cell for cell in cells if _PRACTICE.fullmatch(plain(cell))]
            if not found and _PRACTICE.fullmatch(plain(name)) and len(cells) == 2:
                found = [cell for cell in cells if number_of(cell) == 1]
            if found:
                every = ",".join(cells)
                raise GridnoiseError(
                    f"{label}: {column.isin(found).sum()} rows look like practice. Leave them out "
                    f"with --drop {quoted(name, ','.join(found))}, or use them with "
                    f"--keep {quoted(name, every)}."
                )

    def _values(
        self, frame: pd.DataFrame, role: str, column: pd.Categorical, decimal_marks: list[str]
    ) -> Array | pd.Categorical:
        """Apply the user's codes to a role's column, and convert it to text, numbers or words."""
        column = column.remove_unused_categories()
        cells: list[str] = column.categories.tolist()
        if role in self._codes:
            cells = [self._codes[role].get(meaning(cell), cell) for cell in cells]
        if role in self.schema.texts:
            return np.array([tidy(cell) for cell in cells], object)[column.codes]
        if role not in self.schema.words:
            return amounts(frame, role, column, decimal_marks, cells)
        absent = "1" if role == "missed" else ""
        cells = [absent if plain(cell) in _NO_RESPONSE else cell for cell in cells]
        self.spellings[role].update(zip(column.categories, cells, strict=True))
        is_word = np.array([number_of(cell) is None for cell in cells], bool)
        if not is_word.any():
            numbers = _numbers(frame, role, column, decimal_marks, cells)
            small = numbers.astype(np.float32)  # codes are small, and a long file has many
            is_exact = np.array_equal(numbers, small, equal_nan=True)
            return (small if is_exact else numbers)[column.codes]
        is_plain = np.array([bool(re.search(r"\d", cell)) for cell in cells]) & ~is_word
        if is_plain.any():
            counts = np.bincount(column.codes, minlength=len(cells))
            odd = int(min(is_word, is_plain, key=lambda kind: counts[kind].sum()).argmax())
            advice = recoding(role, column.categories[odd])
            _refuse_cell(frame, role, column, odd, f"The column mixes words and numbers. {advice}")
        words = [None if is_missing(cell) else tidy(cell).casefold() for cell in cells]
        return pd.Categorical(words).take(column.codes)


def amounts(
    frame: pd.DataFrame,
    role: str,
    column: pd.Categorical,
    decimal_marks: list[str],
    cells: list[str] | None = None,
) -> Array:
    """Convert a column of text into numbers that may be of any size, such as incomes.

    If `cells` is given, it replaces the column's categories. A column such as 950 and 1.200 is
    refused, because its point could mark either decimals or thousands.
    """
    cells = column.categories.tolist() if cells is None else cells
    numbers = _numbers(frame, role, column, decimal_marks, cells)
    marked = [k for k, cell in enumerate(cells) if re.search(r"[.,]\d", cell)]
    has_whole = any(re.fullmatch(r"-?[1-9]\d*", cell) for cell in cells)
    if marked and has_whole and all(_THOUSANDS.fullmatch(cells[k]) for k in marked):
        problem = "Its mark may be for thousands. Remove it, or else add a fourth decimal."
        _refuse_cell(frame, role, column, marked[0], problem)
    return np.asarray(numbers[column.codes])


def _numbers(
    frame: pd.DataFrame,
    role: str,
    column: pd.Categorical,
    decimal_marks: list[str],
    cells: list[str],
) -> Array:
    """Convert cells of text into numbers, and raise an error at the first that is not valid.

    A file must use one decimal mark throughout. `decimal_marks` remembers the first that was seen.
    """
    numbers = [number_of(cell) for cell in cells]
    for k, (cell, number) in enumerate(zip(cells, numbers, strict=True)):
        problem = ""
        if cell.casefold() == "inf" and role == COLUMNS["branching"]:
            numbers[k] = np.inf
        elif number is None:
            problem = "It must be a plain number, or empty."
        elif abs(number) > 1e18:
            problem = "That is too large."
        elif not np.isnan(number) and (mark := re.search("[.,]", cell)):
            if not decimal_marks:
                decimal_marks.append(mark[0])
            if mark[0] != (first := decimal_marks[0]):
                problem = (
                    f"Elsewhere the decimal mark is {first!r}. Use one, and none for thousands."
                )
        if problem:
            _refuse_cell(frame, role, column, k, problem)
    return np.array(numbers, float)


def _refuse_cell(
    frame: pd.DataFrame, role: str, column: pd.Categorical, category: int, problem: str
) -> None:
    refuse(frame.assign(**{role: column}), column.codes == category, role, problem)


def _mapping(name: str, value: object, example: str) -> dict[Any, Any]:
    return checks.mapping(name, {} if value is None else value, example)


def _names_of(header: str | Sequence[str]) -> list[str]:
    """Check the user's `header` option, and return its column names as a list."""
    names = header.split(",") if isinstance(header, str) else header
    if not pd.api.types.is_list_like(names) or not all(isinstance(name, str) for name in names):
        raise GridnoiseError(f"header must be a list of names, not {checks.shown(header)}.")
    return [name.strip() for name in names]


def _find(sheet: Sheet, names: tuple[str, ...], exact: str | None) -> list[int]:
    """Return the positions of the columns with one of these names. An exact spelling wins."""
    found = [place for place, name in enumerate(sheet.header) if name and plain(name) in names]
    return [place for place in found if sheet.header[place] == exact] or found


def _can_name_people(column: pd.Categorical) -> bool:
    """Tell whether a column could name subjects: it repeats a value, and is not all missing."""
    cells = column.unique()
    return len(cells) < len(column) and not all(map(is_missing, cells))


def _texts(column: pd.Categorical) -> Array:
    cells = column.categories.to_numpy(object)
    return np.asarray(np.where(cells == "", None, cells)[column.codes])


def _as_given(column: pd.Categorical) -> Array:
    """Convert a column without a role to numbers if that loses nothing, and otherwise to text."""
    numbers, distinct, spellings = [], set(), set()
    for cell in column.categories.tolist():
        number = number_of(cell)
        if number is None or _LABEL.match(cell):
            return _texts(column)
        numbers.append(number)
        if not math.isnan(number):
            distinct.add(number)
            spellings.add(cell.removesuffix(".0"))
    if len(distinct) < len(spellings):
        return _texts(column)  # as for the codes 1.1 and 1.10
    values: Array = np.array(numbers)[column.codes]
    is_whole = np.isfinite(values).all() and (abs(values) < 1e15).all() and (values % 1 == 0).all()
    return values.astype(int) if is_whole else values


def quoted(name: str, value: object) -> str:
    """Return `NAME=VALUE` for a command line, in quotes if a shell would need them."""
    pair = f"{name}={value}"
    return pair if re.fullmatch(r"[\w=,.:+-]+", pair) else f'"{pair}"'


def recoding(role: str, cell: object) -> str:
    """Return the advice to use `--code`, for an error about a value that is not understood."""
    text = f"{cell:.15g}" if isinstance(cell, float | np.floating) else cell
    pair = quoted(f"{role}:{text}", "VALUE")
    return f"Say what it stands for with --code {pair}; no VALUE marks a missed trial."


def where(frame: pd.DataFrame) -> pd.Series:
    """Describe where each row of a frame stands in its file, as in "data.csv, line 12"."""
    places = [f"{place} {line}" for place, line in zip(frame[PLACE], frame[LINE], strict=True)]
    return pd.Series(places, frame.index, str)


def refuse(frame: pd.DataFrame, bad: pd.Series | Array, role: str, problem: str) -> None:
    """Raise an error about the first row that the mask `bad` marks, if it marks any.

    The message gives the row's place in its file, its value for `role`, and the `problem`.
    """
    if bad.any():
        row = frame.iloc[[np.asarray(bad).argmax()]]
        cell = row[role].iloc[0]
        value = f"{cell:.15g}" if isinstance(cell, float | np.floating) else checks.shown(cell)
        value = "empty" if pd.isna(cell) else value
        raise GridnoiseError(
            f"{where(row).iloc[0]}: {role.removeprefix(OTHER)} is {value}. {problem}"
        )


def other_columns(frame: pd.DataFrame) -> list[str]:
    """Return the names of a frame's columns that have no role in the analysis."""
    return [name for name in frame if name.startswith(OTHER)]


def player_word(scripted: bool) -> str:
    """Return "scripted players" or "people", so that a report never calls programs people."""
    return "scripted players" if scripted else "people"


def players_word(subjects: pd.Series) -> str:
    """Return what a report calls these subjects: "people", "scripted players", or both."""
    return " and ".join(map(player_word, sorted(set(subjects.str.startswith(SCRIPTED)))))


def some_names(names: Iterable[str]) -> str:
    """List the first five names for a message, and say how many more there are."""
    every = list(names)
    text = ", ".join(map(repr, every[:5]))
    if len(every) > 5:
        text += f" and {len(every) - 5:,} more"
    return text


def describe_rows(rows: Mapping[str, int]) -> str:
    """Say in a sentence how many rows were used, and how many were left out for each reason."""
    return "Rows: " + ", ".join(f"{count:,} {what}" for what, count in rows.items() if count) + "."
