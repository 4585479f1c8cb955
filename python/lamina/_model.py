import html
import json
import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from lamina import _core
from lamina._data import Array, as_array, as_texts, assignments, in_order, is_table, table_path
from lamina._errors import Error
from lamina._process import PathLike, memory_file, run_command

Scores = dict[str, dict[str, float]]

_FRAME_STYLE = 'width="100%" height="720" style="border: 0"'

# A model's classes are names. This note lists the targets whose labels stay text, though they may
# look like numbers.
_TEXT_LABELS = "lamina.text_labels"
_COLUMNS = "lamina.columns"  # Of the data frame that stood for an array in training.


class Model:
    """A trained net, from `fit`, `train` or `load`. It pickles, and any thread may use it.

    Rows are given as an array, a table, a list of texts, a dict of arrays by input, or the path of
    anything that `lamina predict` reads.

    Attributes:
        scores: The last scores of training, by phase ("train", "val", "test") and then by name.
        report: The HTML report of `fit`, a sweep or a run with a workspace. Otherwise it is empty.
    """

    __module__ = "lamina"

    def __init__(
        self,
        core: _core.Model,
        scores: Scores | None = None,
        report: str = "",
        text_labels: Iterable[str] = (),
        columns: list[str] | None = None,
    ) -> None:
        self.scores = scores or {}
        self.report = report
        self._core = core
        self._outputs = core.outputs
        self._takes_table, self._takes_texts = core.takes_table, core.takes_texts
        if own := sorted(
            {output.target for output in self._outputs if output.classes}.intersection(text_labels)
        ):
            core.set_note(_TEXT_LABELS, json.dumps(own))
        if columns:
            core.set_note(_COLUMNS, json.dumps(columns))
        self._columns: list[str] = json.loads(core.note(_COLUMNS) or "[]")
        as_text = json.loads(core.note(_TEXT_LABELS) or "[]")
        self._classes = [
            _typed(output.classes, output.target in as_text) for output in self._outputs
        ]
        self._targets = [
            i for i, output in enumerate(self._outputs) if output.target and not output.is_quantiles
        ] or [0]

    @property
    def classes(self) -> Array | None:
        """The labels, in the order of `predict_proba`'s columns. None unless it classifies."""
        classes = self._classes[self._targets[0]]
        return classes.copy() if len(classes) else None

    @property
    def device(self) -> str:
        """Where it predicts."""
        return self._core.device

    @property
    def params(self) -> dict[str, Array]:
        """Copies of the params, by name."""
        return self._core.params()

    def predict(self, rows: Any) -> Array:
        """A label or a value for each row. With several targets, there is a column for each."""
        outputs = self._run(rows)
        columns = [self._decide(i, outputs[i]) for i in self._targets]
        if len(columns) == 1:
            return columns[0]
        mixed = len({column.dtype.kind for column in columns}) > 1
        return np.stack([column.astype(object) if mixed else column for column in columns], axis=1)

    def predict_proba(self, rows: Any) -> Array:
        """For each row, the probability of each of `classes`."""
        output = self._outputs[self._targets[0]]
        if output.is_values:
            raise Error("the model predicts values, and has no probabilities; use predict")
        scores = self._run(rows)[self._targets[0]]
        return np.exp(scores) if output.is_logarithms else scores

    def outputs(self, rows: Any) -> dict[str, Array]:
        """All that the net gives, by name, such as each target's probabilities, or quantiles."""
        return {
            output.name: array for output, array in zip(self._outputs, self._run(rows), strict=True)
        }

    def generate(
        self,
        prompt: str = "",
        *,
        length: int = 500,
        temperature: float = 1.0,
        top_k: int = 0,
        top_p: float = 1.0,
        context: int = 0,
        seed: int = 0,
        stream: bool = False,
    ) -> str:
        """The prompt, and up to `length` tokens more, as `lamina generate` draws them.

        With `stream`, the text is also printed as it comes.
        """

        def write(text: str) -> None:
            print(text, end="", file=sys.stdout, flush=True)

        with memory_file() as path:
            self.save(path)
            return _core.generate(
                path,
                self.device,
                prompt,
                length,
                temperature,
                top_k,
                top_p,
                context,
                seed,
                write if stream else None,
            )

    def save(self, path: PathLike) -> None:
        """Write a model file, which `load` and the commands read."""
        self._core.save(path)

    def export(self, path: PathLike, *, format: str = "onnx", layer: str | None = None) -> Path:
        """Write it as ONNX, or with format="huggingface" as a folder for `transformers`."""
        with memory_file() as own:
            self.save(own)
            run_command(
                [
                    "export",
                    own,
                    f"--output={os.fspath(path)}",
                    f"--format={format}",
                    *([f"--layer={layer}"] if layer else []),
                ],
                memory=own,
            )
        return Path(path)

    def to(self, device: str) -> "Model":
        """A copy that predicts on another device: "cpu", "gpu", "gpu:N" or "auto"."""
        return _from_bytes(self._bytes(), self.scores, self.report, device)

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_bytes, (self._bytes(), self.scores, self.report, "cpu")

    def __repr__(self) -> str:
        classes = self.classes
        task = "values" if classes is None else f"{len(classes)} classes"
        return f"<lamina.Model that predicts {task}, on {self.device}>"

    def _repr_html_(self) -> str:
        if self.report:  # In a frame, its styles do not reach the notebook.
            return f'<iframe srcdoc="{html.escape(self.report)}" {_FRAME_STYLE}></iframe>'
        rows = "".join(
            f"<tr><th>{phase} {html.escape(name)}</th><td>{value:.4g}</td></tr>"
            for phase, scores in self.scores.items()
            for name, value in scores.items()
        )
        return f"<p>{html.escape(repr(self))}</p><table>{rows}</table>"

    def _bytes(self) -> bytes:
        with memory_file() as path:
            self.save(path)
            return path.read_bytes()

    def _run(self, rows: Any) -> list[Array]:
        if isinstance(rows, str | os.PathLike):
            return self._run_table(rows)
        if self._takes_table:
            if _is_numbers(rows) and not self._core.has_text_columns:
                return self._core.run_arrays([as_array(rows)])
            return self._run_table(rows)
        if type(rows) is np.ndarray and rows.dtype.kind in "fiu":
            return self._core.run_arrays([as_array(rows)])
        if self._takes_texts and is_table(rows):
            return self._run_table(rows)
        if self._takes_texts and (texts := as_texts(rows, "rows")):
            return self._core.run_texts(texts)
        return self._run_inputs(rows)

    def _run_table(self, table: Any) -> list[Array]:
        with table_path(table) as (path, _):
            return _joined(self._core.run_files([path]))

    def _run_inputs(self, rows: Any) -> list[Array]:
        core = self._core
        if isinstance(rows, Mapping):
            if set(rows) != set(core.inputs):
                raise Error(f"the model's inputs are {core.inputs}, and it was given {list(rows)}")
            return core.run_arrays([as_array(rows[name]) for name in core.inputs])
        if _is_paths(rows):
            return _joined(core.run_files([os.fspath(row) for row in rows]))
        return core.run_arrays([as_array(in_order(rows, self._columns))])

    def _decide(self, index: int, scores: Array) -> Array:
        output, classes = self._outputs[index], self._classes[index]
        if not len(classes) or output.is_each_label:
            values = (scores > 0.5).astype(np.int64) if output.is_each_label else scores
            return values[:, 0] if values.shape[1:] == (1,) else values
        best = output.decide(scores)
        # A row that was skipped has no label.
        labels: Array = (np.array([*classes.tolist(), None]) if -1 in best.tolist() else classes)[
            best
        ]
        return labels


def load(
    path: PathLike,
    *,
    device: str = "cpu",
    layer: str = "",
    overrides: Mapping[str, Any] | None = None,
) -> Model:
    """Open a model or a checkpoint. With `layer`, it gives that layer's output."""
    return Model(_core.Model.load(path, "", device, layer, assignments(overrides)))


def predict(model: Model | PathLike, rows: Any) -> Array:
    """As `Model.predict`, for a model or its file."""
    return _opened(model).predict(rows)


def generate(
    model: Model | PathLike, prompt: str = "", *, device: str = "auto", **options: Any
) -> str:
    """As `Model.generate`, for a model, or for its file, which then runs on `device`."""
    return _opened(model, device).generate(prompt, **options)


def export(model: Model | PathLike, path: PathLike, **options: Any) -> Path:
    """As `Model.export`, for a model or its file."""
    return _opened(model).export(path, **options)


def _opened(model: Model | PathLike, device: str = "cpu") -> Model:
    return model if isinstance(model, Model) else load(model, device=device)


def _from_bytes(content: bytes, scores: Scores, report: str, device: str) -> Model:
    with memory_file(content) as path:
        return Model(_core.Model.load(path, "the model", device, "", []), scores, report)


def _is_numbers(rows: Any) -> bool:
    is_plain = isinstance(rows, np.ndarray | list) and not is_table(rows)
    return is_plain and np.asarray(rows).dtype.kind in "fiu"


def _is_paths(rows: Any) -> bool:
    is_list = isinstance(rows, list) and len(rows) > 0
    return is_list and all(isinstance(row, str | os.PathLike) for row in rows)


def _joined(parts: list[list[Array]]) -> list[Array]:
    if not parts:
        raise Error("there are no rows to predict")
    return [np.concatenate(output) for output in zip(*parts, strict=True)]


def _typed(names: list[str], as_text: bool) -> Array:
    """The labels as booleans or numbers, if all are written as such."""
    if not as_text and names and set(names) <= {"True", "False"}:
        return np.array([name == "True" for name in names])
    for number in () if as_text else (int, float):
        try:
            values = [number(name) for name in names]
        except ValueError:
            continue
        if all(
            name in (str(value), str(value).removesuffix(".0"))
            for name, value in zip(names, values, strict=True)
        ):
            return np.array(values)
    return np.array(names, dtype=object)
