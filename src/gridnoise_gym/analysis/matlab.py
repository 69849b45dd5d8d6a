"""Finding the tables among the variables of a MATLAB file."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy


def tables_in(variables: dict[str, Any], header: Sequence[str]) -> Iterator[tuple[str, Any]]:
    """Yield each table with its name. A matrix is one if `header` names all of its columns."""
    for name, table in _tables(_data_of(variables), "", {}):
        if isinstance(table, pd.DataFrame):
            yield name, table.astype(object).map(_cell)
        elif table.ndim == 2 and table.shape[1] == len(header):
            yield name, pd.DataFrame(table, columns=list(header)).astype(object).map(_cell)


def matrices_in(variables: dict[str, Any]) -> list[str]:
    """Return the name and the size of each matrix, in words."""
    return [
        f"{name} ({' x '.join(map(str, table.shape))})"
        for name, table in _tables(_data_of(variables), "", {})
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


def _tables(node: Any, name: str, outer: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield matrices, and tables of vectors of one length with the single values around them."""
    if isinstance(node, dict):
        single = outer | {key: value for key, value in node.items() if np.isscalar(value)}
        by_length: dict[int, dict[str, Any]] = {}
        for key, value in node.items():
            if isinstance(value, np.ndarray) and value.ndim == 1:
                by_length.setdefault(len(value), {})[key] = value
            else:
                yield from _tables(value, f"{name}.{key}".lstrip("."), single)
        for vectors in by_length.values():
            yield name, pd.DataFrame(single | vectors)
    elif isinstance(node, list):
        structs = [each if isinstance(each, dict) else {} for each in node]
        values = (value for struct in structs for value in struct.values())
        if any(structs) and all(np.isscalar(_cell(value)) for value in values):
            yield name, pd.DataFrame([outer | struct for struct in structs])  # each is a row
        else:
            for number, each in enumerate(node, 1):
                yield from _tables(each, f"{name}({number})", outer)
    elif isinstance(node, np.ndarray) and node.ndim > 1 and node.size:
        yield name, node
