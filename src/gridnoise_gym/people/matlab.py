"""Finding the tables among the variables of a MATLAB file."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy

_MATRIX = "_matrix"  # stands for the unnamed columns of a matrix
Score = Callable[[Iterable[object]], float]  # how many of some names are those of known columns


def tables_in(
    variables: dict[str, Any], header: Sequence[str], score: Score
) -> Iterator[tuple[str, Any]]:
    """Yield each table with its name. A matrix is one if `header` names all of its columns."""

    def score_with_header(names: Iterable[object]) -> float:
        given = list(names)
        return score([*given, *header] if _MATRIX in given else given)

    for name, table in _tables(_data_of(variables), "", {}, score_with_header):
        if isinstance(table, pd.DataFrame):
            yield name, table.astype(object).map(_cell)
        elif table.ndim == 2 and table.shape[1] == len(header):
            yield name, pd.DataFrame(table, columns=list(header)).astype(object).map(_cell)


def matrices_in(variables: dict[str, Any]) -> list[str]:
    """Return the name and the size of each matrix, in words."""
    return [
        f"{name} ({' x '.join(map(str, table.shape))})"
        for name, table in _tables(_data_of(variables), "", {}, lambda _: 0)
        if isinstance(table, np.ndarray)
    ]


def _data_of(node: Any) -> Any:
    """Return structs as dicts, and lists of structs or arrays as lists. What is no data is None."""
    kinds = scipy.io.matlab
    if isinstance(node, kinds.MatlabFunction | kinds.MatlabObject | kinds.MatlabOpaque):
        return None
    if isinstance(node, dict | kinds.mat_struct):
        fields = node if isinstance(node, dict) else vars(node)
        # The names of MATLAB's own fields never begin with an underscore.
        return {key: _data_of(value) for key, value in fields.items() if not key.startswith("_")}
    if isinstance(node, list) or (isinstance(node, np.ndarray) and node.dtype == object):
        if isinstance(node, np.ndarray) and node.ndim == 0:
            return _data_of(node.item())
        cells = [_data_of(each) for each in node]
        is_nested = any(isinstance(each, dict | list) or np.ndim(each) > 1 for each in cells)
        return cells if is_nested else np.asarray(node, object)
    return node if np.isscalar(node) or isinstance(node, np.ndarray) else None


def _cell(value: Any) -> Any:
    if value is None or (isinstance(value, np.ndarray) and not value.size):
        return ""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _names_in(node: Any) -> set[str]:
    """Return the names of the fields at any depth."""
    if isinstance(node, dict):
        return set(node).union(*map(_names_in, node.values()))
    if isinstance(node, list):
        return set().union(*map(_names_in, node))
    return {_MATRIX} if np.ndim(node) > 1 else set()


def _holds_rows(structs: list[dict[str, Any]], score: Score) -> bool:
    """Tell whether each struct is one row, and not a table of its own.

    It is a row if more of the known columns are among its single values than among its arrays.
    """
    single, arrays = set(), set()
    for key in {key for struct in structs for key in struct}:
        values = [struct.get(key) for struct in structs]
        others = [value for value in values if not np.isscalar(_cell(value))]
        if 2 * len(others) < len(values):
            single.add(key)
        else:
            arrays |= {key} | _names_in(others)
    return bool(single) and (not arrays or score(single) > score(arrays))


def _tables(node: Any, name: str, outer: dict[str, Any], score: Score) -> Iterator[tuple[str, Any]]:
    """Yield matrices, and tables of vectors of one length with the single values around them."""
    if isinstance(node, dict):
        single = outer | {key: value for key, value in node.items() if np.isscalar(value)}
        by_length: dict[int, dict[str, Any]] = {}
        for key, value in node.items():
            if isinstance(value, np.ndarray) and value.ndim == 1:
                by_length.setdefault(len(value), {})[key] = value
            else:
                yield from _tables(value, f"{name}.{key}".lstrip("."), single, score)
        for vectors in by_length.values():
            yield name, pd.DataFrame(single | vectors)
    elif isinstance(node, list):
        structs = [each if isinstance(each, dict) else {} for each in node]
        if _holds_rows(structs, score):
            yield name, pd.DataFrame([outer | struct for struct in structs])
        else:
            for number, each in enumerate(node, 1):
                yield from _tables(each, f"{name}({number})", outer, score)
    elif isinstance(node, np.ndarray) and node.ndim > 1 and node.size:
        yield name, node
