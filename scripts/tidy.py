"""Run clang-tidy on the project's C++ files in a build, but not again on one that passed as it is.

tidy.py BUILD_FOLDER CACHE_FOLDER
"""

import functools
import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
Entry = dict[str, str]  # Of compile_commands.json.


@functools.cache
def digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


def fingerprint(entry: Entry) -> str:
    """Hash all that the verdict depends on: the flags, the checks, and every file included."""
    words = shlex.split(entry["command"])
    output = words.index("-o")
    del words[output : output + 2]
    rule = subprocess.check_output([*words, "-M"], cwd=entry["directory"], text=True)
    files = [Path(entry["directory"], name) for name in shlex.split(rule.replace("\\\n", ""))[1:]]
    files += [p for folder in Path(entry["file"]).parents if (p := folder / ".clang-tidy").exists()]
    files.append(ROOT / "scripts/lint-requirements.txt")
    flags = entry["command"].replace(str(ROOT), "").encode()
    return hashlib.sha256(flags + b"".join(map(digest, files))).hexdigest()


def passes(entry: Entry, build: Path, cache: Path) -> bool:
    stamp = cache / fingerprint(entry)
    if stamp.exists():
        return True
    # Warnings are for the build's own compiler to give. It also has omp.h.
    compiler = shlex.split(entry["command"])[0]
    headers = subprocess.check_output([compiler, "-print-file-name=include"], text=True).strip()
    flags = [f"--extra-arg=-idirafter{headers}", "--extra-arg=-w", "--extra-arg=-Wno-error"]
    command = ["clang-tidy", "--quiet", *flags, "-p", str(build), entry["file"]]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
        return False
    stamp.touch()
    return True


def main() -> int:
    build, cache = (Path(argument).resolve() for argument in sys.argv[1:])
    cache.mkdir(parents=True, exist_ok=True)
    entries: list[Entry] = json.loads((build / "compile_commands.json").read_text())
    ours = [entry for entry in entries if entry["file"].endswith(".cc")]
    ours = [entry for entry in ours if not entry["file"].endswith(".pb.cc")]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        verdicts = list(pool.map(lambda entry: passes(entry, build, cache), ours))
    print(f"clang-tidy: {sum(verdicts)} of {len(verdicts)} files are clean")
    return 0 if verdicts and all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
