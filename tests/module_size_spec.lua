local shell = require "tests.support.shell"

-- The C library may come in parts, and its loader gives thread-local storage.
local ALLOWED =
  { "libc", "libm", "libpthread", "libdl", "librt", "libz", "libjansson", "ld%-[%w_-]+" }

describe("the Lua module", function()
  local folder = shell.scratch_folder()
  local module = shell.quote(shell.build .. "/wick.so")
  before_each(function()
    if shell.sanitizer() then pending "a sanitizer adds code and libraries" end
  end)

  it("is under 5 MB when stripped", function()
    shell.output("strip -o stripped.so " .. module, folder.path)
    local size = #folder:read "stripped.so"
    assert(size < 5000000, size .. " bytes")
  end)

  it("needs only the C library, zlib and jansson", function()
    local needed = {}
    for name in shell.output("readelf -d " .. module):gmatch "%(NEEDED%)[^[]*%[(.-)%.so" do
      needed[name] = false
      for _, pattern in ipairs(ALLOWED) do
        needed[name] = needed[name] or name:find("^" .. pattern .. "$") ~= nil
      end
      assert(needed[name], "it needs " .. name)
    end
    assert(needed.libc and needed.libz and needed.libjansson)
  end)
end)
