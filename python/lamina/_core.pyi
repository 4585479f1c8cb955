"""The engine, as src/python binds it."""

import enum
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from numpy.typing import NDArray

from lamina._display import Display

_Path: TypeAlias = str | os.PathLike[str]
_Array: TypeAlias = NDArray[Any]
_Data: TypeAlias = Mapping[Phase, Mapping[str, tuple[_Array | None, _Array | None]]]
_Scores: TypeAlias = dict[str, dict[str, float]]

version: str

def set_threads(count: int, /) -> None: ...
def threads() -> int: ...
def load_plugin(path: _Path, /) -> None: ...

class ColumnType(enum.Enum):
    NUMBER = 0
    TEXT = 1
    OTHER = 2

class Frame:
    path: str
    rows: int
    names: list[str]
    names_of_texts: list[str]

class FrameBuilder:
    def add_stream(self, capsule: object, /) -> None: ...
    def add_numbers(self, names: Sequence[str], numbers: _Array, /) -> None: ...
    def add_texts(
        self, name: str, texts: Sequence[str], type: ColumnType, categorical: bool, /
    ) -> None: ...
    def finish(self) -> Frame: ...

class Output:
    name: str
    classes: list[str]
    target: str
    is_quantiles: bool
    is_values: bool
    is_logarithms: bool
    is_each_label: bool
    def decide(self, scores: _Array, /) -> _Array: ...

class Model:
    device: str
    inputs: list[str]
    outputs: list[Output]
    takes_table: bool
    takes_texts: bool
    has_words: bool
    @staticmethod
    def load(
        path: _Path, origin: str, device: str, layer: str, overrides: Sequence[str], /
    ) -> Model: ...
    def note(self, key: str, /) -> str: ...
    def set_note(self, key: str, text: str, /) -> None: ...
    def params(self) -> dict[str, _Array]: ...
    def save(self, path: _Path, /) -> None: ...
    def run_arrays(self, inputs: Sequence[_Array], /) -> list[_Array]: ...
    def run_texts(self, texts: Sequence[str], /) -> list[_Array]: ...
    def run_files(self, paths: Sequence[str], /) -> list[list[_Array]]: ...

def generate(
    path: _Path,
    device: str,
    prompt: str,
    length: int,
    temperature: float,
    top_k: int,
    top_p: float,
    context: int,
    seed: int,
    write: Callable[[str], None] | None,
    /,
) -> str: ...

class Phase(enum.Enum):
    train = 0
    val = 1
    test = 2

class Job:
    is_ensemble: bool
    reads_tables: bool
    input_name: str
    @staticmethod
    def read(path: _Path | None, text: str, overrides: Sequence[str], /) -> Job: ...
    def include_inputs(self, phase: Phase, /) -> None: ...
    def skip_test(self) -> None: ...
    def name_classes(self, names: Sequence[str], /) -> None: ...
    def read_table_from(self, phase: Phase, path: str, /) -> None: ...

class Trainer:
    def __init__(self, job: Job, data: _Data, device: str, display: Display | None, /) -> None: ...
    def step(self, count: int, /) -> int: ...
    def run(self) -> _Scores: ...
    def steps_done(self) -> int: ...
    def total_steps(self) -> int: ...
    def finished(self) -> bool: ...
    def scores(self, phase: Phase, /) -> dict[str, float]: ...
    def params(self) -> dict[str, _Array]: ...
    def set_params(self, values: Mapping[str, _Array], /) -> None: ...
    def state_names(self) -> list[str]: ...
    def state(self, name: str, /) -> dict[str, _Array]: ...
    def set_state(self, state: Mapping[str, Mapping[str, _Array]], updates: int, /) -> None: ...
    def scale_learning_rate(self, factor: float, /) -> None: ...
    def save(self, path: _Path, /) -> None: ...

def train_in_workspace(
    job: Job, data: _Data, folder: _Path, device: str, resume: bool, display: Display | None, /
) -> tuple[Path, _Scores]: ...
def fit(
    path: str,
    keywords: Mapping[str, Sequence[str]],
    scratch: Callable[[], str],
    display: Display | None,
    /,
) -> tuple[Model, str, str]: ...
