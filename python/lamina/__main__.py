"""The `lamina` program, which the package includes."""

import os
import sys

from lamina._process import PROGRAM


def main() -> None:
    os.execv(PROGRAM, [PROGRAM, *sys.argv[1:]])


if __name__ == "__main__":
    main()
