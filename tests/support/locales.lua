-- Runs every_format.lua under a locale, and holds what it writes against the C locale's.
local shell = require "tests.support.shell"

local locales = {}

local tests = shell.output("realpath tests", shell.root):match "[^\n]+"

--- `definition` is the arguments for localedef, which makes the locale in the folder.
function locales.expect_no_difference(folder, definition)
  if
    folder:run(("localedef -c %s ./xx_XX; test -f xx_XX/LC_NUMERIC"):format(definition)).status ~= 0
  then
    pending "localedef could not build a locale"
  end
  for locale, half in pairs { C = "0.5", xx_XX = jit and "0.5" or "0,5" } do -- LuaJIT formats by itself
    local line =
      "export LOCPATH=$PWD; mkdir in_%s && cd in_%s && wick %s/support/every_format.lua %s %s"
    local run =
      folder:run(line:format(locale, locale, shell.quote(tests), shell.quote(tests), locale))
    shell.expect(run, { status = 0, out = half .. "\n" })
  end
  local diff = folder:run "diff -ar in_C in_xx_XX"
  assert(diff.status == 0, diff.out:sub(1, 6000))
end

return locales
