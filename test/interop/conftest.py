import os
import subprocess
from pathlib import Path

import pytest

BUILD = Path(os.environ["LAMINA_BUILD"])


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def root():
    return Path(__file__).resolve().parents[2]


@pytest.fixture
def build():
    return BUILD


@pytest.fixture
def lamina():
    def run(*arguments, **settings):
        overrides = [f"--set={name.replace('__', '.')}={value}" for name, value in settings.items()]
        command = [BUILD / "lamina", *map(str, arguments), *overrides]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture
def customers(root):
    path = Path("customers.csv")
    path.write_bytes(subprocess.check_output([root / "examples/table/make_table.sh", "300"]))
    return path
