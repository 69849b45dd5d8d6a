"""What the text in a cell means."""

import math
import re
import unicodedata

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", ".", "[]", "undefined"}
_TRUTHS = {"true": "1", "false": "0", "yes": "1", "no": "0"}
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?")


def plain(name: object) -> str:
    """A name without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", tidy(str(name)).casefold())


def tidy(text: str) -> str:
    """Text with single spaces, and one encoding for each accented letter."""
    return unicodedata.normalize("NFC", " ".join(text.split()))


def is_missing(cell: str) -> bool:
    """Whether a cell is empty, or a usual mark for that."""
    return cell.casefold() in _MISSING


def number_of(cell: str) -> float | None:
    """A cell's number, with either decimal mark; NaN if it is missing; None if it is a word."""
    text = cell.casefold().replace("\u2212", "-")
    if text in _MISSING:
        return math.nan
    text = _TRUTHS.get(text, text)
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


def meaning(value: object) -> object:
    """What is equal for two spellings of one value, such as 1, "1.0" and "TRUE"."""
    text = tidy(str(value))
    number = number_of(text)
    return text.casefold() if number is None or math.isnan(number) else number


def label_of(value: object) -> str:
    """Return what is equal for two spellings of one label, such as 1, "01", "1.0" and "TRUE".

    A label is no amount, so "1.1" differs from "1.10", and "1e3" from "1000".
    """
    text = tidy(str(value)).casefold().replace("\u2212", "-").replace(",", ".")
    return re.sub(r"^(-?)0*(\d+)(\.00?)?$", r"\1\2", _TRUTHS.get(text, text))


def without_stray_marks(name: str) -> str:
    """A name without case, accents, leading zeros and marks, except marks between two digits."""
    letters = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name.casefold()))
    letters = re.sub(r"(?<=\d)\.0$", "", letters)
    spaced = "".join(" " if unicodedata.category(each)[0] in "PSZC" else each for each in letters)
    words = re.sub(r"(?<!\d) | (?!\d)", "", " ".join(spaced.split()))
    return re.sub(r"(?<![\d ])0+(?=\d)", "", words) or name
