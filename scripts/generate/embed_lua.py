"""Compile Lua sources into C, so that a host ships one file.

Usage: embed_lua.py OUTPUT TABLE_NAME SOURCE...
"""

from __future__ import annotations

import sys
from pathlib import Path

LUA_ROOT = Path(__file__).resolve().parents[2] / "lua"
BYTES_PER_LINE = 32


def module_name(path: Path) -> str:
    parts = list(path.with_suffix("").parts)
    if parts[-1] == "init":
        parts.pop()
    return ".".join(parts if parts[0] == "wick" else ["wick", *parts])


def byte_array(name: str, data: bytes) -> str:
    lines = (
        ",".join(map(str, data[start : start + BYTES_PER_LINE]))
        for start in range(0, len(data), BYTES_PER_LINE)
    )
    return f"static const unsigned char {name}[] = {{\n" + ",\n".join(lines) + "};"


def opener(module: str) -> str:
    """Lua looks for this symbol when a submodule is required before wick itself."""
    symbol = "luaopen_" + module.replace(".", "_")
    return f'WK_API int {symbol}(lua_State *L) {{ return wk_open_submodule(L, "{module}"); }}'


def main() -> None:
    output, table, *sources = sys.argv[1:]
    parts, rows = ['#include "lua/bind/embedded.h"'], []
    for number, source in enumerate(sources):
        path = Path(source).resolve().relative_to(LUA_ROOT)
        module, array = module_name(path), f"source_{number}"
        parts.append(byte_array(array, Path(source).read_bytes()))
        rows.append(f'  {{"{module}", WK_CHUNK_PREFIX "{path}", {array}, sizeof {array}}},')
        if path.parts[0] == "wick" and module != "wick":
            parts.append(opener(module))
    parts += [f"const wk_embedded {table}[] = {{", *rows, "  {NULL, NULL, NULL, 0},", "};", ""]
    Path(output).write_text("\n".join(parts))


if __name__ == "__main__":
    main()
