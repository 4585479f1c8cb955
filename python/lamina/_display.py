"""Where progress is shown."""

import shutil
import sys


class Display:
    """Takes the engine's lines, and the progress bar below them."""

    def __init__(self) -> None:
        # Jupyter shows standard error as if something were wrong.
        self._stream = sys.stdout if _in_notebook() else sys.stderr
        self.width = shutil.get_terminal_size().columns if _is_watched() else 0
        self._shown = 0

    def line(self, text: str) -> None:
        print(text, file=self._stream, flush=True)

    def status(self, text: str) -> None:
        print(
            "\r" + text.ljust(self._shown), end="" if text else "\r", file=self._stream, flush=True
        )
        self._shown = len(text)


def display_for(verbose: bool | None) -> Display | None:
    """By default, progress is shown only in a terminal or a notebook."""
    return Display() if (_is_watched() if verbose is None else verbose) else None


def _in_notebook() -> bool:
    return type(sys.stdout).__module__.startswith("ipykernel")


def _is_watched() -> bool:
    return _in_notebook() or (sys.stderr is not None and sys.stderr.isatty())
