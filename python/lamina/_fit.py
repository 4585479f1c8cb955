import contextlib
import os
import tempfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from lamina import _core
from lamina._data import assignments, table_path
from lamina._display import display_for
from lamina._errors import Error
from lamina._model import Model


def fit(
    table: Any,
    target: Any = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    verbose: bool | None = None,
    **flags: Any,
) -> Model:
    """Choose, train and score a model, as `lamina fit` does. It writes no file without `workspace`.

    Args:
        table: A pandas, Polars or Arrow table, a dict of columns, or the path of a table or of a
            folder of images.
        target: The column to predict, or a list of them.
        overrides: Fields of the job that it writes, as for `--set`.
        verbose: Whether to show progress. The default is to do so in a terminal or a notebook.
        **flags: The command's flags, with underscores: `effort="quick"`, `test_share=0.1`,
            `drop=["id"]`, `column={"zip": "category"}`, `test=other_table`. `--from` is `from_`.
    """
    if getattr(target, "shape", ())[:1] == getattr(table, "shape", [None])[:1]:
        raise Error("target is the name of one of the table's columns, and not its values")
    overrides = flags.pop("set", overrides)
    keywords = {name.rstrip("_"): value for name, value in flags.items() if value is not None}
    with contextlib.ExitStack() as stack:
        path, texts = stack.enter_context(table_path(table))
        if "test" in keywords:
            keywords["test"], _ = stack.enter_context(table_path(keywords["test"]))
        words = {name: _words(value) for name, value in keywords.items()}
        words |= {"target": [] if target is None else _words(target), "set": assignments(overrides)}
        if "threads" in words:
            stack.callback(_core.set_threads, _core.threads())
        core, report, scores = _core.fit(
            path,
            words,
            lambda: stack.enter_context(tempfile.TemporaryDirectory(prefix="lamina-")),
            display_for(verbose),
        )
    return Model(core, scores, report, texts)


def _words(value: Any) -> list[str]:
    if isinstance(value, Mapping):
        return assignments(value)
    if isinstance(value, bool | np.bool_):
        return ["yes" if value else "no"]
    if isinstance(value, str | os.PathLike):
        return [os.fspath(value)]
    return [str(each) for each in value] if np.iterable(value) else [str(value)]
