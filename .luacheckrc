-- What Lua 5.4 and LuaJIT share, and the two spellings of unpack.
std = "min"
read_globals = {
  "unpack",
  "jit",
  table = { fields = { "unpack", "move" } },
  math = { fields = { "type", "maxinteger" } }, -- absent in LuaJIT, so tested before use
  package = { fields = { "searchpath" } },
  coroutine = { fields = { "isyieldable" } },
}
self = false
max_line_length = false -- StyLua wraps what can be wrapped

files["lua/cli"] = { std = "lua54" }
files["scripts"] = { std = "max", read_globals = { "wick" } }
files["tests"] = { std = "max+busted", read_globals = { "wick" } }
