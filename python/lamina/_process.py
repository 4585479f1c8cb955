"""What holds for the whole process, and the commands that run in a process of their own."""

import contextlib
import json
import os
import re
import signal
import subprocess
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from lamina import _core
from lamina._display import Display
from lamina._errors import Error, LaminaWarning, RunError

PathLike = str | os.PathLike[str]

PROGRAM = str(Path(__file__).parent / "bin" / "lamina")
_BAD_INPUT = 2  # The program's exit status.
_plugins: list[str] = []


def set_threads(count: int) -> None:
    """Set the number of CPU threads. With 0, the default, it is every usable core."""
    _core.set_threads(count)


def load_plugin(path: PathLike) -> None:
    """Load a plugin, as a model with layers of your own needs."""
    _core.load_plugin(path)
    _plugins.append(os.path.abspath(path))


@contextlib.contextmanager
def memory_file(content: bytes = b"") -> Iterator[Path]:
    """A path at which the engine can read or write a model that no disk holds."""
    with open(os.memfd_create("lamina"), "wb") as file:
        file.write(content)
        file.flush()
        path = f"/proc/self/fd/{file.fileno()}"
        try:
            yield Path(path)
        except Error as error:
            error.args = (re.sub(path + r"\b", "the model", str(error)),)
            raise


def run_command(
    words: Sequence[PathLike], display: Display | None = None, memory: Path | None = None
) -> dict[str, Any]:
    """Run the program, with its log relayed, and return its JSON. It may read the `memory` file."""
    command = [PROGRAM, *words, "--json", *(f"--plugin={path}" for path in _plugins)]
    failure: list[str] = []
    with (
        open(os.memfd_create("output"), "w+") as result,
        subprocess.Popen(
            command,
            stdout=result,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            pass_fds=[int(memory.name)] if memory else [],
        ) as process,
    ):
        assert process.stderr is not None
        try:
            for line in process.stderr:
                if failure or line.startswith("error: "):
                    failure.append(line)
                elif line.startswith("warning: "):
                    warnings.warn(
                        line.removeprefix("warning: ").rstrip(), LaminaWarning, stacklevel=3
                    )
                elif display:
                    display.line(line.rstrip())
        except BaseException:
            process.send_signal(signal.SIGINT)
            process.communicate()
            raise
        if process.wait() == 0:
            result.seek(0)
            answer: dict[str, Any] = json.load(result)
            return answer
    message = "".join(failure).removeprefix("error: ").rstrip()
    kind = Error if process.returncode == _BAD_INPUT else RunError
    raise kind(message or f"lamina {words[0]} ended with the status {process.returncode}")
