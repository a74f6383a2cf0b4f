rockspec_format = "3.0"
package = "wick"
version = "scm-1"

-- `luarocks make` ignores this. To install from git, put the address of your repository here.
source = { url = "git+file:///path/to/wick" }

description = {
  summary = "Tensors and neural networks for Lua",
  detailed = "PyTorch's names and automatic gradients, and compiled programs that run in C.",
  license = "MIT",
  labels = { "machine-learning", "math" },
}
supported_platforms = { "linux" }

-- Of the Luas that count as 5.1, only LuaJIT will do.
dependencies = { "lua >= 5.1, < 5.5" }

build = {
  type = "command",
  build_command = 'bash scripts/support/rock.sh build "$(LUA)" "$(LUA_INCDIR)"',
  install_command = 'bash scripts/support/rock.sh install "$(LUA)" "$(LIBDIR)" "$(BINDIR)" "$(PREFIX)"',
}
