"""Python's arrays and tables, in the forms that the engine takes."""

import contextlib
import math
import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamina import _core
from lamina._errors import Error

Array = NDArray[Any]

_ENGINE_TYPES = frozenset(
    map(np.dtype, ["float16", "float32", "float64", "int32", "int64", "uint8"])
)


def as_array(values: Any) -> Array:
    """The same memory, if it is in C order and of a type that the engine has."""
    array = np.asarray(values.toarray() if hasattr(values, "toarray") else values)
    if isinstance(values, np.ma.MaskedArray):
        array = np.ma.filled(values.astype(np.float64), np.nan)
    if array.dtype in _ENGINE_TYPES and array.flags.c_contiguous and array.flags.aligned:
        return array
    kind, size = array.dtype.kind, array.dtype.itemsize
    if kind not in "biufO":
        raise Error(f"the array has the type {array.dtype}, and must hold real numbers")
    if array.dtype in _ENGINE_TYPES:
        return array.copy(order="C")
    dtype = (
        "uint8" if kind == "b" else "float64" if kind in "fO" else "int32" if size < 4 else "int64"
    )
    try:
        return array.astype(dtype, order="C")
    except (TypeError, ValueError) as error:
        raise Error(f"the array must hold real numbers: {error}") from None


def is_table(value: Any) -> bool:
    if hasattr(value, "toarray"):  # One of SciPy's sparse formats is a dict.
        return False
    if hasattr(value, "collect_schema") and not hasattr(value, "shape"):
        raise Error("the table is lazy; pass what its collect() gives")
    if isinstance(value, list):
        return bool(value) and isinstance(value[0], Mapping)
    return isinstance(value, Mapping) or hasattr(value, "columns") or hasattr(value, "schema")


def column_names(table: Any) -> list[str]:
    """Empty unless it is a data frame whose columns are named by texts."""
    names = list(getattr(table, "column_names", getattr(table, "columns", [])))
    return names if all(isinstance(name, str) for name in names) else []


def in_order(rows: Any, names: list[str]) -> Any:
    """For a net that takes an array: a data frame's columns, as it had them in training."""
    given = column_names(rows)
    if not names or not given or given == names:
        return rows
    if lacking := [name for name in names if name not in given]:
        raise Error(f'the rows lack the column "{lacking[0]}", which the training rows had')
    return np.column_stack([np.asarray(rows[name]) for name in names])


def as_texts(values: Any, what: str) -> list[str] | None:
    """None if there is no text among the values. Raises Error if only some are texts."""
    if not np.iterable(values) or not any(isinstance(value, str) for value in values):
        return None
    for row, value in enumerate(values, 1):
        if not isinstance(value, str):
            raise Error(f"the {what} are texts, but that of row {row} is {value!r}")
    return [_text_of(value) for value in values]


def as_frame(*tables: Any) -> _core.Frame:
    """One frame, with the columns of all the tables side by side."""
    builder = _core.FrameBuilder()
    for table in tables:
        _add_table(builder, table)
    return builder.finish()


@contextlib.contextmanager
def table_path(table: Any) -> Iterator[tuple[str, list[str]]]:
    """A path at which the engine finds the table, and the columns whose type is text."""
    if isinstance(table, str | os.PathLike):
        yield os.fspath(table), []
    else:
        frame = table if isinstance(table, _core.Frame) else as_frame(table)
        yield frame.path, frame.names_of_texts


def _add_table(builder: _core.FrameBuilder, table: Any) -> None:
    if hasattr(table, "iloc") and hasattr(table, "columns"):
        _add_pandas(builder, table)
    elif hasattr(table, "iloc") and all(isinstance(name, str) for name in table.index):
        _add_table(builder, table.to_frame().T)  # A Series that is one row.
    elif is_table(table) and hasattr(table, "__arrow_c_stream__"):
        builder.add_stream(table.__arrow_c_stream__())
    elif isinstance(table, Mapping):
        for name, values in table.items():
            _add_column(builder, str(name), values)
    elif isinstance(table, list) and is_table(table):
        names = dict.fromkeys(name for row in table for name in row)
        _add_table(builder, {name: [row.get(name) for row in table] for name in names})
    elif (array := np.asarray(table)).dtype.names:
        _add_table(builder, {name: array[name] for name in array.dtype.names})
    elif array.ndim != 2:
        raise Error(
            "a table must be a path, a data frame, a dict of columns or an array of two axes; "
            f"this {type(table).__name__} has the shape {array.shape}"
        )
    elif array.dtype.kind in "iuf":
        builder.add_numbers([""] * array.shape[1], as_array(array.astype(np.float64, copy=False)))
    else:
        for column in array.T:
            _add_column(builder, "", column)


def _add_pandas(builder: _core.FrameBuilder, frame: Any) -> None:
    # An index of its own would become a column.
    frame = frame.reset_index(drop=True).set_axis([str(name) for name in frame.columns], axis=1)
    for c, dtype in enumerate(frame.dtypes):
        if dtype.name == "category" and dtype.categories.dtype.name.startswith("interval"):
            frame.isetitem(c, frame.iloc[:, c].cat.rename_categories(str))
    try:
        stream = frame.__arrow_c_stream__()
    except (ImportError, AttributeError, TypeError, ValueError, NotImplementedError):
        # pandas needs pyarrow for that, and pyarrow takes no column of mixed types.
        for name, column in frame.items():
            plain = isinstance(column.dtype, np.dtype) and column.dtype != object
            values = (
                column.to_numpy() if plain else column.astype(object).where(column.notna(), None)
            )
            _add_column(builder, name, values, column.dtype.name == "category")
    else:
        builder.add_stream(stream)


def _add_column(
    builder: _core.FrameBuilder, name: str, values: Any, categorical: bool = False
) -> None:
    # A list stays as objects, since NumPy would write NaN among texts as a word.
    array = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
    if array.ndim > 1:
        raise Error(
            f'column "{name}" has the shape {array.shape}, and needs one value for each row'
        )
    array = array.reshape(-1)
    if array.dtype.kind == "f":
        builder.add_numbers([name], as_array(array.astype(np.float64, copy=False)[:, None]))
        return
    if array.dtype.kind in "mM":
        array = array.astype(f"{array.dtype.kind}8[s]")
    cells = [
        None if isinstance(c, float | np.floating) and math.isnan(c) else c for c in array.tolist()
    ]
    is_text = any(isinstance(cell, str) for cell in cells)
    builder.add_texts(name, [_text_of(cell) for cell in cells], is_text, categorical)


def _text_of(cell: Any) -> str:
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    return "" if cell is None else str(cell).encode(errors="replace").decode()


def assignments(overrides: Mapping[str, Any] | None) -> list[str]:
    """As `--set` takes them."""
    if not isinstance(overrides, Mapping | None):
        raise TypeError(
            f"overrides must be a dict of fields and values, and is a {type(overrides).__name__}"
        )
    return [f"{field}={setting_text(value)}" for field, value in (overrides or {}).items()]


def setting_text(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, list | tuple | range | np.ndarray):
        return ",".join(map(setting_text, value))
    return "" if value is None else str(value)
