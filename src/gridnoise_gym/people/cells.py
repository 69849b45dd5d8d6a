"""Interpreting the text in a table's cell as a name, a number, a label or a missing value."""

import math
import re
import unicodedata

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", ".", "[]", "undefined"}
_TRUTHS = {"true": "1", "false": "0", "yes": "1", "no": "0"}
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?")


def plain(name: object) -> str:
    """Return a name in lower case and without spaces or punctuation, for comparing names."""
    return re.sub(r"[\W_]+", "", tidy(str(name)).casefold())


def tidy(text: str) -> str:
    """Return text with single spaces between words, and one encoding for each accented letter."""
    return unicodedata.normalize("NFC", " ".join(text.split()))


def is_missing(cell: str) -> bool:
    """Tell whether a cell is empty, or holds a usual mark for a missing value, such as "NA"."""
    return cell.casefold() in _MISSING


def number_of(cell: str) -> float | None:
    """Read a cell as a number, with a decimal point or a decimal comma.

    Return NaN if the value is missing, and None if the cell is a word. "True" and "yes" count as 1,
    and "false" and "no" as 0.
    """
    text = cell.casefold().replace("\u2212", "-")
    if text in _MISSING:
        return math.nan
    text = _TRUTHS.get(text, text)
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


def meaning(value: object) -> object:
    """Return a key that is the same for all spellings of a value, such as 1, "1.0" and "TRUE"."""
    text = tidy(str(value))
    number = number_of(text)
    return text.casefold() if number is None or math.isnan(number) else number


def label_of(value: object) -> str:
    """Return a key that is the same for all spellings of a label, such as 1, "01" and "TRUE".

    A label is not compared as a number, so "1.1" differs from "1.10", and "1e3" from "1000".
    """
    text = tidy(str(value)).casefold().replace("\u2212", "-").replace(",", ".")
    return re.sub(r"^(-?)0*(\d+)(\.00?)?$", r"\1\2", _TRUTHS.get(text, text))


def without_stray_marks(name: str) -> str:
    """Return a name without its letter case, accents, leading zeros and punctuation.

    Punctuation between two digits becomes a space, so that "1-12" still differs from "11-2".
    """
    letters = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name.casefold()))
    letters = re.sub(r"(?<=\d)\.0$", "", letters)
    spaced = "".join(" " if unicodedata.category(each)[0] in "PSZC" else each for each in letters)
    words = re.sub(r"(?<!\d) | (?!\d)", "", " ".join(spaced.split()))
    return re.sub(r"(?<![\d ])0+(?=\d)", "", words) or name
