from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lamina._model import Model


class Error(ValueError):
    """The job, the data, a model or an argument is wrong. The message names the place."""

    __module__ = "lamina"


class RunError(Error, RuntimeError):
    """The request was sound and the run failed: it diverged, or the disk or the device failed."""

    __module__ = "lamina"


class LaminaWarning(UserWarning):
    """Something in the job or the data is probably a mistake."""

    __module__ = "lamina"


class Interrupted(KeyboardInterrupt):
    """Ctrl-C has stopped `train`. `model` has the params as they were then."""

    __module__ = "lamina"

    def __init__(self, model: "Model") -> None:
        super().__init__("training was stopped; this exception's `model` has the params so far")
        self.model = model
