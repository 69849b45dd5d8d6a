"""People's groups and covariates, from the data or from a file with a row for each person."""

import os
from collections.abc import Sequence

import pandas as pd

from gridnoise_gym.core import checks
from gridnoise_gym.core.checks import GridnoiseError
from gridnoise_gym.people.cells import (
    is_missing,
    label_of,
    meaning,
    plain,
    tidy,
    without_stray_marks,
)
from gridnoise_gym.people.order import TOTALS, refuse_two_spellings
from gridnoise_gym.people.reading import (
    OTHER,
    SUBJECT_NAMES,
    Reader,
    Schema,
    amounts,
    describe_rows,
    other_columns,
    refuse,
)
from gridnoise_gym.people.sources import Source


def is_blank(value: object) -> bool:
    """Tell whether a person's group or covariate is missing. The word "None" may name a group."""
    return bool(pd.isna(value)) or (is_missing(str(value)) and plain(value) != "none")


def traits_of(rows: pd.DataFrame, group: str | None, covariates: Sequence[str]) -> pd.DataFrame:
    """Return a table with each person's group as text, and their covariates as numbers.

    Each value must be the same in all rows of a person. The columns in `rows` are converted in
    place.
    """
    traits = pd.DataFrame(index=range(rows["person"].iloc[-1] + 1))
    for given in _trait_names(group, covariates):
        found = [key for key in other_columns(rows) if plain(key[len(OTHER) :]) == plain(given)]
        found = [key for key in found if key == OTHER + given] or found
        if len(found) != 1 or found[0].removeprefix(OTHER) in traits:
            raise GridnoiseError(
                f"The data need one column {given!r} that has no role, for one --group or "
                "--covariate."
            )
        (key,) = found
        name = key.removeprefix(OTHER)
        rows[key] = column = _trait(rows, key, is_group=given == group)
        by_person = column.groupby(rows["person"])
        value = by_person.transform("first")
        problem = "Each person needs one. Fill it in, or leave this person out with --drop."
        refuse(rows, value.isna(), key, problem)
        problem = "It must be the same in all of a person's rows. Select rows with --keep."
        refuse(rows, column.notna() & (column != value), key, problem)
        traits[name] = by_person.first()
        if traits[name].nunique() < 2:
            raise GridnoiseError(f"The data have the same {name!r} for everyone.")
    return traits


def _trait_names(group: str | None, covariates: Sequence[str]) -> list[str]:
    return [group, *covariates] if group else list(covariates)


def _trait(rows: pd.DataFrame, key: str, is_group: bool) -> pd.Series:
    """Convert a group's column to text, or a covariate's to numbers. Blank cells become NaN."""
    if pd.api.types.is_float_dtype(rows[key]) and not is_group:
        return rows[key]  # it was read from the file of people
    cells = {
        cell: "" if is_blank(cell) else tidy(str(cell)) for cell in rows[key].dropna().unique()
    }
    texts = rows[key].map(cells).fillna("").astype(str)
    if not is_group:
        return pd.Series(amounts(rows, key, pd.Categorical(texts), []), rows.index)
    texts = texts.mask(texts == "")
    refuse_two_spellings(rows.assign(**{key: texts}), key)
    return texts


def with_traits(
    rows: pd.DataFrame, people: Source, group: str | None, covariates: Sequence[str], reader: Reader
) -> pd.DataFrame:
    """Join the group and the covariates from the file `people` onto the rows of the data.

    Subjects who lack any of these values are left out. The `reader` names them in a caution, and
    counts their rows.
    """
    table, names, label = _read(people, group, covariates, reader)
    listed = _matches(list(rows["subject"].unique()), list(table.index), reader)
    values = table.loc[list(listed.values()), list(names)].set_axis(list(listed))
    complete = values[~values.map(is_blank).any(axis=1)]
    unmatched = table.index.difference(listed.values())
    subjects = pd.Index(rows["subject"].unique())
    findings = {
        f"These have no row in {label}, and were left out": subjects.difference(values.index),
        f"These lack a value in {label}, and were left out": values.index.difference(
            complete.index
        ),
        f"These are in {label}, but have no valid trial": [
            name for name in unmatched if plain(name) not in TOTALS
        ],
    }
    told = [f"{text}: {', '.join(map(repr, who))}." for text, who in findings.items() if len(who)]
    if complete.empty:
        raise GridnoiseError(f"No one is in both the data and {label}. {' '.join(told)}")
    reader.cautions += told
    kept = rows[rows["subject"].isin(complete.index)].reset_index(drop=True)
    reader.rows["used"] -= len(rows) - len(kept)
    reader.rows["of people left out"] += len(rows) - len(kept)
    for role, name in names.items():
        given = kept["subject"].map(complete[role])
        for key in [key for key in other_columns(kept) if plain(key[len(OTHER) :]) == plain(name)]:
            pairs = kept.assign(_given=given).drop_duplicates(["subject", key])
            essence = label_of if role == group else meaning
            differs = pairs[key].map(essence) != pairs["_given"].map(essence)
            problem = f"This person has another {name!r} in {label}. Correct or rename one."
            refuse(pairs, differs & ~pairs[key].map(is_blank), key, problem)
            del kept[key]
        kept[OTHER + name] = given
    return kept


def _read(
    people: Source, group: str | None, covariates: Sequence[str], of_data: Reader
) -> tuple[pd.DataFrame, dict[str, str], str]:
    """Read the file that has a row of groups and covariates for each person.

    Return its rows indexed by subject, the name of each trait's column, and the file's name for
    messages.
    """
    if not isinstance(people, str | os.PathLike | pd.DataFrame):
        raise GridnoiseError(f"people must be a path or a data frame, not {checks.shown(people)}.")
    label = "the table of people" if isinstance(people, pd.DataFrame) else str(people)
    traits = {name: (plain(name),) for name in _trait_names(group, covariates)}
    own_name = plain(of_data.columns.get("subject", ""))
    usual = (own_name, *of_data.schema.names["subject"], *SUBJECT_NAMES)
    schema = Schema(
        traits | {"subject": ()},
        required=(),
        texts=("subject", *traits),
        also={"subject": tuple(filter(None, usual))},
        is_by_person=True,
    )
    reader, frames = Reader(schema, None), []
    names: dict[str, str] = {}
    with reader.listing_columns():
        for table in reader.tables(people, "people"):
            found = {role: name for role, name in table.names.items() if role != "subject"}
            if "subject" not in table.names:
                raise GridnoiseError(f"{table.label} needs a column 'subject' that names people.")
            if not found:
                raise GridnoiseError(f"{table.label} has no column of a --group or a --covariate.")
            frames.append(table.frame)
            names |= found
    frame = pd.concat(frames, ignore_index=True)
    refuse(frame, frame["subject"] == "", "subject", "Every row needs one.")
    for role in names:
        frame[role] = _trait(frame, role, is_group=role == group)
    distinct = frame.drop_duplicates(["subject", *names])
    problem = "This person has an earlier row with other values. Keep one."
    refuse(distinct, distinct["subject"].duplicated(), "subject", problem)
    reader.rows.update({"of people": len(distinct), "repeated": len(frame) - len(distinct)})
    account = " ".join([*reader.account(), describe_rows(reader.rows)])
    of_data.note_for_all(f"Traits were joined from {label}. {account}")
    return distinct.set_index("subject"), names, label


def _matches(subjects: list[str], listed: list[str], reader: Reader) -> dict[str, str]:
    """Map each subject of the data to their name in the file of people, if they have one there.

    Names also match without their case, punctuation and leading zeros, because a spreadsheet turns
    007 into 7.
    """
    exact = set(subjects) & set(listed)
    spare: dict[str, list[str]] = {}
    for name in listed:
        if name not in exact:
            spare.setdefault(without_stray_marks(name), []).append(name)
    # No two subjects can match the same name, because `in_order` refuses subjects so alike.
    alike = {
        name: found[0]
        for name in subjects
        if name not in exact and len(found := spare.get(without_stray_marks(name), [])) == 1
    }
    if alike:
        name, other = next(iter(alike.items()))
        reader.note_for_all(
            f"{len(alike):,} of the names were matched without their case, marks or leading zeros, "
            f"as {name!r} with {other!r}."
        )
    return {name: name for name in subjects if name in exact} | alike
