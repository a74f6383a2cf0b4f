"""Keep one compile command for each of the given C files, so that clang-tidy reads it once.

Usage: select_commands.py BUILD_FOLDER OUTPUT_FOLDER FILE...

Prints each file that the build compiles, a tab, and its object file.
"""

from __future__ import annotations

import json
import sys
from pathlib import Path

DATABASE = "compile_commands.json"


def main() -> None:
    build, output, *files = map(Path, sys.argv[1:])
    commands = {
        Path(command["directory"], command["file"]).resolve(): command
        for command in json.loads((build / DATABASE).read_text())
    }
    selected = {file: commands[file.resolve()] for file in files if file.resolve() in commands}
    (output / DATABASE).write_text(json.dumps(list(selected.values())))
    for file, command in selected.items():
        print(file, command["output"], sep="\t")


if __name__ == "__main__":
    main()
