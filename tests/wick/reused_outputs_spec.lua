local expect = require "tests.support.expect"
local wick = require "wick"

local equal, REUSING = expect.equal, { reuse_outputs = true }

local FORMS = {
  program = function(fn) return wick.static.trace(fn, { wick.spec("x", { "n", 3 }) }, REUSING) end,
  ["compiled function"] = function(fn) return wick.compile(fn, REUSING) end,
}

local function bytes_made_by(fast, x)
  local function count_after(calls)
    for _ = 1, calls do
      fast(x)
    end
    return collectgarbage "count"
  end
  -- LuaJIT's compiler makes objects of its own.
  local jit = package.loaded.jit
  if jit then jit.off() end
  collectgarbage "stop"
  local before = count_after(5)
  local after = count_after(1000)
  collectgarbage "restart"
  if jit then jit.on() end
  return (after - before) * 1024
end

for form, make in pairs(FORMS) do
  describe("with reuse_outputs, a " .. form, function()
    it("makes no Lua garbage", function()
      local function several(x) return x * 2, x:sum(), (x + 1):t() end
      for _, fn in ipairs { wick.neg, several, wick.nn.Linear(3, 2) } do
        equal(wick.no_grad(bytes_made_by, make(fn), wick.ones(2, 3)), 0)
      end
    end)

    it("refills the result for a shape, and leaves that for another alone", function()
      local fast = make(wick.neg)
      local one, two = fast(wick.ones(1, 3)), fast(wick.ones(2, 3))
      equal({ fast(wick.full({ 1, 3 }, 5)), one }, { { { -5, -5, -5 } }, { { -5, -5, -5 } } })
      equal(two, wick.full({ 2, 3 }, -1))
    end)

    it("does not bring back a result that was freed", function()
      local fast, x = make(wick.neg), wick.ones(1, 3)
      local freed = fast(x)
      freed:free()
      equal({ fast(x), tostring(freed) }, { { { -1, -1, -1 } }, "tensor(freed)" })
    end)

    it("lets its results go when it goes", function()
      local settled_bytes = require("wick.testing.modes").settled_bytes
      local function use() make(wick.neg)(wick.ones(1000, 3)) end
      use()
      local before = settled_bytes()
      use()
      equal(settled_bytes(), before)
    end)
  end)
end
