import os
import tempfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from lamina import _core
from lamina._data import (
    Array,
    as_array,
    as_frame,
    as_texts,
    assignments,
    column_names,
    in_order,
    is_table,
)
from lamina._display import display_for
from lamina._errors import Error, Interrupted
from lamina._model import Model, Scores
from lamina._process import PathLike, memory_file

_Inputs = dict[str, tuple[Array | None, Array | None]]


def is_job_text(job: PathLike) -> bool:
    return isinstance(job, str) and "{" in job and not os.path.exists(job)


def read_job(job: PathLike, overrides: Mapping[str, Any] | None) -> _core.Job:
    path, text = (None, str(job)) if is_job_text(job) else (job, "")
    return _core.Job.read(path, text, assignments(overrides))


def _pair(given: Any, phase: _core.Phase) -> tuple[Any, Any]:
    if isinstance(given, float):
        raise Error(
            f"the {phase.name} data must be (x, y) or a table; "
            "to hold rows out, override validation_split"
        )
    return (given[0], given[1]) if isinstance(given, tuple) and len(given) == 2 else (given, None)


class _JobAndData:
    """A job, with the arrays and the tables that stand in for its files."""

    def __init__(
        self,
        job: PathLike,
        overrides: Mapping[str, Any] | None,
        x: Any,
        y: Any,
        validation: Any,
        test: Any,
    ) -> None:
        self.job = read_job(job, overrides)
        self.arrays: dict[_core.Phase, _Inputs] = {}
        self.text_labels: list[str] = []
        self.columns: list[str] = []
        self._frames: list[_core.Frame] = []  # The job names them, so they must last.
        self._class_names: list[str] = []
        if x is None and y is not None:
            raise Error("y was given without x")
        for phase, given in zip(
            _core.Phase, (None if x is None else (x, y), validation, test), strict=True
        ):
            if given is not None:
                self._add(phase, *_pair(given, phase))
        if (
            _core.Phase.train in self.arrays
            and test is None
            and "test_steps" not in (overrides or {})
        ):
            self.job.skip_test()  # The job's test files belong to other training rows.

    def model(self, path: PathLike, origin: str, scores: Scores, report: str = "") -> Model:
        core = _core.Model.load(path, origin, "cpu", "", [])
        return Model(core, scores, report, self.text_labels, self.columns)

    def _add(self, phase: _core.Phase, x: Any, y: Any) -> None:
        if is_table(x) and self.job.reads_tables:
            if y is not None:
                raise Error("the job reads a table, which holds its own target; leave y out")
            self._frames.append(frame := as_frame(x))
            self.job.read_table_from(phase, frame.path)
            self.text_labels += frame.names_of_texts
            return
        if phase == _core.Phase.train:
            self.columns = column_names(x)
        else:
            self.job.include_inputs(phase)
        features = x if isinstance(x, Mapping) else {"": in_order(x, self.columns)}
        labels = (
            y
            if isinstance(y, Mapping)
            else {}
            if y is None
            else {next(iter(features), ""): self._numbered(y)}
        )
        self.arrays[phase] = {
            name: (
                as_array(features[name]) if name in features else None,
                as_array(labels[name]) if name in labels else None,
            )
            for name in {**features, **labels}
        }

    def _numbered(self, y: Any) -> Array:
        """Labels that are texts become the numbers of named classes."""
        labels = np.asarray(y)
        if labels.dtype.kind not in "UO" or not as_texts(labels.ravel(), "labels"):
            return labels
        if not self._class_names:
            self._class_names = sorted(set(labels.flat))
            self.job.name_classes(self._class_names)
            self.text_labels.append("")
        if unknown := set(labels.flat).difference(self._class_names):
            raise Error(f'the label "{min(unknown)}" is not among those of the training rows')
        return np.searchsorted(self._class_names, labels.astype(str))


class Trainer:
    """Trains a job step by step, and writes nothing. Its arguments are those of `train`.

    It may share the arrays' memory, so do not change them. After Ctrl-C it can go on.
    """

    __module__ = "lamina"

    def __init__(
        self,
        job: PathLike,
        x: Any = None,
        y: Any = None,
        *,
        validation: Any = None,
        test: Any = None,
        overrides: Mapping[str, Any] | None = None,
        device: str = "",
        verbose: bool | None = False,
    ) -> None:
        self._start(_JobAndData(job, overrides, x, y, validation, test), device, verbose)

    def _start(self, given: _JobAndData, device: str, verbose: bool | None) -> "Trainer":
        self._given = given
        self._core = _core.Trainer(given.job, given.arrays, device, display_for(verbose))
        self._scores: Scores = {}
        return self

    def step(self, count: int = 1) -> int:
        """Train on `count` batches, or fewer if the job ends, and return how many."""
        return self._core.step(count)

    def run(self) -> Model:
        """Take the remaining steps, score the validation and test data, and return the model."""
        self._scores = self._core.run()
        return self.model()

    @property
    def steps_done(self) -> int:
        """The number of updates so far."""
        return self._core.steps_done()

    @property
    def total_steps(self) -> int:
        """From the job's `epochs` or `train_steps`."""
        return self._core.total_steps()

    @property
    def finished(self) -> bool:
        """Whether the last step was taken, or early stopping has ended the job."""
        return self._core.finished()

    def scores(self, phase: str = "train") -> dict[str, float]:
        """Score the "val" or "test" data. For "train", it gives the means since the last report."""
        if phase not in _core.Phase.__members__:
            raise Error(f'the phase is "{phase}", and must be train, val or test')
        return self._core.scores(_core.Phase[phase])

    def params(self) -> dict[str, Array]:
        """Copies of the params, by name."""
        return self._core.params()

    def set_params(self, values: Mapping[str, Any]) -> None:
        """Overwrite the named params. If any is refused, none changes."""
        self._core.set_params({name: as_array(array) for name, array in values.items()})

    def state(self) -> dict[str, dict[str, Array]]:
        """Copies of the optimizer state, by buffer and then by param."""
        return {name: self._core.state(name) for name in self._core.state_names()}

    def set_state(self, state: Mapping[str, Mapping[str, Any]], updates: int) -> None:
        """Take over the optimizer state of a trainer that has made that many updates."""
        self._core.set_state(
            {name: {param: as_array(a) for param, a in own.items()} for name, own in state.items()},
            updates,
        )

    def scale_learning_rate(self, factor: float) -> None:
        """From the next step on, make the rate `factor` times the one that the job schedules."""
        self._core.scale_learning_rate(factor)

    def model(self) -> Model:
        """A model of the current params."""
        with memory_file() as path:
            self._core.save(path)
            return self._given.model(path, "the model", self._scores)


def train(
    job: PathLike,
    x: Any = None,
    y: Any = None,
    *,
    validation: Any = None,
    test: Any = None,
    overrides: Mapping[str, Any] | None = None,
    device: str = "",
    workspace: PathLike | None = None,
    resume: bool = False,
    verbose: bool | None = None,
) -> Model:
    """Train a job, and return its model.

    Args:
        job: The path of a job file, or its text.
        x: The training rows, in place of the job's files: an array, a dict of arrays by input
            layer, or a table for a kTableInput.
        y: Their labels: integers or texts for classes, and floats for values.
        validation: `(x, y)` or a table, to score during training.
        test: The same, to score at the end.
        overrides: Fields of the job, as for `--set`: `{"epochs": 5}`.
        device: "cpu", "gpu", "gpu:N" or "auto". The default is the job's, or else "auto".
        workspace: A folder for checkpoints, the model and the report. Without it, none is written.
        resume: Go on from the workspace's newest checkpoint.
        verbose: Whether to show progress. The default is to do so in a terminal or a notebook.

    Raises:
        Interrupted: At Ctrl-C, with the model so far. A workspace gets a checkpoint in its place.
    """
    if resume and workspace is None:
        raise Error("resume needs the workspace to go on from")
    given = _JobAndData(job, overrides, x, y, validation, test)
    if workspace is not None:
        return _train_in(workspace, given, device, resume, verbose)
    if given.job.is_ensemble:
        with tempfile.TemporaryDirectory(prefix="lamina-") as folder:
            return _train_in(folder, given, device, False, verbose)
    trainer = Trainer.__new__(Trainer)._start(given, device, verbose)
    try:
        return trainer.run()
    except KeyboardInterrupt:
        raise Interrupted(trainer.model()) from None


def _train_in(
    folder: PathLike, given: _JobAndData, device: str, resume: bool, verbose: bool | None
) -> Model:
    path, scores = _core.train_in_workspace(
        given.job, given.arrays, folder, device, resume, display_for(verbose)
    )
    report = (path.parent / "report.html").read_text(errors="replace")
    return given.model(path, "", scores, report)
