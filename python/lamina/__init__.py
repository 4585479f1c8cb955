"""Train neural nets on tables, arrays, images and text, with Lamina's C++ engine.

    model = lamina.fit(frame, target="churned")
    model.predict(new_rows)

`fit` chooses a net for a table, `train` runs a job, and `Trainer` steps through one by hand.
`lamina.sklearn` has estimators for scikit-learn.
"""

from lamina import _core
from lamina._errors import Error, Interrupted, LaminaWarning, RunError
from lamina._fit import fit
from lamina._model import Model, export, generate, load, predict
from lamina._process import load_plugin, set_threads
from lamina._sweep import SweepResult, sweep
from lamina._train import Trainer, train

__version__ = _core.version
__all__ = [
    "Error",
    "Interrupted",
    "LaminaWarning",
    "Model",
    "RunError",
    "SweepResult",
    "Trainer",
    "export",
    "fit",
    "generate",
    "load",
    "load_plugin",
    "predict",
    "set_threads",
    "sweep",
    "train",
]
