import dataclasses
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from lamina._data import as_array, assignments
from lamina._display import display_for
from lamina._errors import Error
from lamina._model import Model, load
from lamina._process import PathLike, run_command
from lamina._train import is_job_text, read_job


@dataclasses.dataclass
class SweepResult:
    """The best model of a sweep, and all that `lamina sweep --json` prints."""

    model: Model
    summary: dict[str, Any]

    def _repr_html_(self) -> str:
        return self.model._repr_html_()


def sweep(
    job: PathLike,
    x: Any = None,
    y: Any = None,
    *,
    vary: Mapping[str, Any] | None = None,
    overrides: Mapping[str, Any] | None = None,
    workspace: PathLike | None = None,
    resume: bool = False,
    verbose: bool | None = None,
    **flags: Any,
) -> SweepResult:
    """Search a job's settings, as `lamina sweep` does.

    It runs that command. The arrays, and the trials unless `workspace` is given, go to a temporary
    folder, which is removed.

    Args:
        job: The path of a job file, or its text.
        x: An array of training rows, in place of the job's file.
        y: Their labels.
        vary: For each field, a list of values, or a range such as "log:1e-4..1e-1".
        overrides: Fields of the job, as for `--set`.
        workspace: A folder in which to keep the trials.
        resume: Keep the trials that the workspace has already.
        verbose: Whether to show progress. The default is to do so in a terminal or a notebook.
        **flags: The command's other flags: trials, seeds, folds, halving, metric, device and seed.
    """
    if x is None and y is not None:
        raise Error("y was given without x")
    settings = dict(overrides or {})
    with tempfile.TemporaryDirectory(prefix="lamina-") as name:
        folder = Path(name)
        for field, values in {"path": x, "label_path": y}.items():
            if values is not None:
                store = f"layer.{read_job(job, overrides).input_name}@train.store_conf"
                settings[f"{store}.{field}"] = folder / f"{field}.npy"
                np.save(folder / f"{field}.npy", as_array(values))
        if is_job_text(job):
            (folder / "job.conf").write_text(str(job))
            job = folder / "job.conf"
        runs = Path(workspace or folder / "sweep")
        summary = run_command(
            [
                "sweep",
                os.path.abspath(job),
                f"--workspace={runs}",
                *(["--resume"] if resume else []),
                *(f"--vary={each}" for each in assignments(vary)),
                *(f"--set={each}" for each in assignments(settings)),
                *(
                    f"--{flag.replace('_', '-')}={value}"
                    for flag, value in flags.items()
                    if value is not None
                ),
            ],
            display_for(verbose),
        )
        model = load(summary["model"])
        model.report = (runs / "report.html").read_text(errors="replace")
    return SweepResult(model, summary)
