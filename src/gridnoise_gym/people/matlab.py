"""Finding the tables among the variables of a MATLAB file."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy

_MATRIX = "_matrix"  # stands for the unnamed columns of a matrix
# Given some column names, this says how many of them the reader knows.
Score = Callable[[Iterable[object]], float]


def tables_in(
    variables: dict[str, Any], header: Sequence[str], score: Score
) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the name and the contents of each table among the variables of a MATLAB file.

    A matrix counts as a table only if `header` has a name for each of its columns.
    """

    def score_with_header(names: Iterable[object]) -> float:
        given = list(names)
        return score([*given, *header] if _MATRIX in given else given)

    for name, table in _tables(_data_of(variables), "", {}, score_with_header):
        if isinstance(table, pd.DataFrame):
            yield name, table.astype(object).map(_cell)
        elif table.ndim == 2 and table.shape[1] == len(header):
            yield name, pd.DataFrame(table, columns=list(header)).astype(object).map(_cell)


def matrices_in(variables: dict[str, Any]) -> list[str]:
    """List the matrices of a MATLAB file by name and size, as in "data (200 x 5)"."""
    return [
        f"{name} ({' x '.join(map(str, table.shape))})"
        for name, table in _tables(_data_of(variables), "", {}, lambda _: 0)
        if isinstance(table, np.ndarray)
    ]


def _data_of(node: Any) -> Any:
    """Convert a value that SciPy loaded from a MATLAB file into dicts, lists and arrays.

    A struct becomes a dict, and a collection of structs or matrices becomes a list. Anything that
    is not data, such as a function handle, becomes None.
    """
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


def _cell(value: object) -> object:
    if value is None or (isinstance(value, np.ndarray) and not value.size):
        return ""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _names_in(node: object) -> set[str]:
    """Return the names of all fields in a MATLAB value, including those of nested structs."""
    if isinstance(node, dict):
        return set(node).union(*map(_names_in, node.values()))
    if isinstance(node, list):
        return set().union(*map(_names_in, node))
    return {_MATRIX} if isinstance(node, np.ndarray) and node.ndim > 1 else set()


def _holds_rows(structs: list[dict[str, Any]], score: Score) -> bool:
    """Tell whether a list of MATLAB structs is one table, with a struct for each row.

    Otherwise each struct holds a table of its own. The structs are rows if more known column names
    are among their scalar fields than among their array fields.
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
    """Yield each matrix and each table inside a MATLAB value, with its name.

    The vectors of a struct that have the same length form one table. The scalars of that struct,
    and those of the structs around it (`outer`), become constant columns.
    """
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
