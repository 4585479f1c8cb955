"""Check the rules of the source tree that the compiler cannot: see docs/architecture.md."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent / "src"

# A folder may include only itself and those before it.
ORDER = [
    "proto", "base", "runtime", "formula", "ops", "job", "interop/singa", "data", "table",
    "formats", "persistent", "layers", "backends", "net", "optim", "dist", "model", "report",
    "train", "sweep", "interop/huggingface", "fit", "interop/onnx", "capi", "cli", "python",
]  # fmt: skip

# Folders, a pattern that their code may not have, and why.
FORBIDDEN = [
    (
        ["layers"],
        r"\b(cpu|cuda)::|\bDeclaration\b|runtime/declaration\.h",
        "a layer uses SetupContext, Pass and ops, and no back end",
    ),
    (
        [
            "net",
            "dist",
            "interop/onnx",
            "model/model_runner",
            "model/loaded_net",
            "model/fold_layers",
            "model/prediction",
            "report",
            "train/job_checks",
            "train/train",
        ],
        r"(conf\.|conf\(\)\.|spec->|layer\.)type(\(\))? *[!=]=|"
        r"switch \(.*\btype\b|\btype *[!=]= *\"?k[A-Z]",
        "a pass, exporter or runner does not test a layer's type; let the layer declare a trait",
    ),
    (
        ["report"],
        r"lamina/(driver|trainer)\.h|\bTrainResult\b",
        "train calls report, so report may not use the training API either",
    ),
    (
        ["fit", "sweep"],
        r"train/(worker|training_loop)\.h",
        "there is one training loop; use Trainer or MemberGroup",
    ),
    (
        ORDER,
        r"\b[kK]ind *[<>]=? |static_cast<int>\(k\w+\) *[-+]|Kind\(k\w+ *[-+]|type\(\) - ",
        "dispatch may not rely on the order of an enum; use a switch or DispatchEnum",
    ),
]


def rank(path: str) -> int | None:
    return next((i for i, folder in enumerate(ORDER) if path.startswith(folder + "/")), None)


def faults(path: str, text: str) -> Iterator[str]:
    own = rank(path)
    if own is None:
        yield f"src/{path}: its folder has no place in the order of includes"
        return
    for number, line in enumerate(text.splitlines(), 1):
        code = line.split("//")[0]
        included = re.match(r'#include ["<](?:\.\./)*(.*)[">]', code)
        if included and (rank(included[1]) or 0) > own:
            yield f"src/{path}:{number}: {ORDER[own]} may not include {included[1]}"
        for folders, pattern, reason in FORBIDDEN:
            if path.startswith(tuple(folders)) and re.search(pattern, code):
                yield f"src/{path}:{number}: {reason}"


def main() -> int:
    files = sorted(p for p in SOURCE.rglob("*") if p.suffix in {".cc", ".h", ".cu", ".cuh"})
    found = [f for p in files for f in faults(p.relative_to(SOURCE).as_posix(), p.read_text())]
    print("\n".join(found) or f"structure: {len(files)} files keep the rules")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
