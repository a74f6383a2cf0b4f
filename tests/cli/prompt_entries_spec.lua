local shell = require "tests.support.shell"

describe("the prompt with piped input", function()
  local folder = shell.scratch_folder()

  local function session(input, command)
    folder:write("input", input)
    local run = shell.expect(folder:run((command or "wick") .. " -i <input"), { status = 0 })
    return run.out:match "^[^\n]*\n(.*)", run.err
  end

  --- Raises unless the lines print this, without the prompts.
  local function prints(input, expected, expected_errors)
    local out, err = session("_PROMPT, _PROMPT2 = '', ''\n" .. input .. "\n")
    shell.expect(
      { out = out, err = err },
      { out = "> " .. expected .. "\n\n", err = expected_errors or "" }
    )
  end

  it("prompts, prints expressions, and reads on until an entry is complete", function()
    assert(session "x = 2\nx + 1, nil\n" == "> > 3\tnil\n> \n")
    assert(session "for i = 1, 2 do\nprint(i)\nend\n1 +\n2\n" == "> >> >> 1\n2\n> >> 3\n> \n")
  end)

  it("goes on after an error", function()
    local out, err = session 'error "no"\nx = = 1\n5\n'
    assert(out == "> > > 5\n> \n")
    assert(err == "stdin:1: no\nstdin:1: unexpected symbol near '='\n")
  end)

  it("prints what lua prints", function()
    local input = [==[
1, 2.5, -0.0, 2^53, "a\tb\27", nil, true
=7
return 1, 2;
x = 1; type(x)
("a"):rep(2);

-- a comment
s = [[a
b]] s = s .. "c"
s
select("#", ...)
setmetatable({}, {__tostring = function() return "mine" end})
_PROMPT = 5
exit, help
if x then
]==]
    -- A lua that has readline echoes its input.
    local expected = session(input, "lua5.4")
    for line in input:gmatch "[^\n]*\n" do
      local _, last = expected:find("[>5] ?" .. line:gsub("%p", "%%%0"))
      if last then expected = expected:sub(1, last - #line) .. expected:sub(last + 1) end
    end
    shell.expect({ out = session(input), err = "" }, { out = expected })
  end)

  describe("keeps a local", function()
    it(
      "of every form, and out of _G",
      function()
        prints(
          [[local a, b <const>, c = 1, 2
local function fact(n) return n < 2 and 1 or n * fact(n - 1) end
do local a = 9 end local d; local e = a + b -- both
a, b, c, d, e, fact(4)
_G.a, _G.fact, load "return e"()
b = 3]],
          "1\t2\tnil\tnil\t3\t24\nnil\tnil\tnil",
          "stdin:1: attempt to assign to const variable 'b'\n"
        )
      end
    )

    it(
      "that closures share until it is declared anew",
      function()
        prints(
          "local n = 1\nfunction bump() n = n + 1 return n end\nn = 10\nbump(), n\nlocal n = n * 2\nbump(), n",
          "11\t11\n12\t22"
        )
      end
    )

    it(
      "that came before an error",
      function() prints('local a = 1 error "no" local b = 2\na, b', "1\tnil", "stdin:1: no\n") end
    )

    it("past Lua's limit of 200", function()
      local lines = {}
      for i = 1, 300 do
        lines[i] = ("local v%d = %d\n"):format(i, i)
      end
      prints(table.concat(lines) .. "v1 + v300", "301")
    end)

    it(
      "but lets go of its value when it is replaced",
      function()
        prints(
          "local x = wick.ones(1000)\nlocal x\nlocal _ENV = {}\ncollectgarbage(), wick.memory_stats().live_bytes",
          "0\t0"
        )
      end
    )
  end)

  it(
    "has the last result in _",
    function()
      prints("6, 1\nx = 1\nnil\n_ * 7\nlocal _, i = 1, 2\n5\n_, _G._", "6\t1\nnil\n42\n5\n5\tnil")
    end
  )

  describe("shows", function()
    it(
      "tables as they are typed, with sorted keys",
      function()
        prints(
          [[wick.ones(2, 3).shape, {}, {"a\n\27", true}
{7, b = {{}}, a = 1, [0] = 2, ["end"] = 3, [true] = 4}
t = {}; t.me, t.twice = t, {arg, arg}; arg[0], arg[1] = nil; t]],
          [[{2, 3}	{}	{"a\n\x1b", true}
{7, [0] = 2, a = 1, b = {{}}, ["end"] = 3, [true] = 4}
{me = <cycle>, twice = {{}, {}}}]]
        )
      end
    )

    it(
      "small tensors in a table, and the type of large ones",
      function()
        prints(
          "{bias = wick.ones(2), weight = wick.ones(30, 20), net = wick.nn.Sequential(wick.nn.ReLU())}",
          [[{
  bias = tensor({1., 1.}, float32 [2]),
  net = Sequential(
    (0): ReLU()
  ),
  weight = tensor(float32 [30, 20]),
}]]
        )
      end
    )

    it("a bounded part of what is huge or deep", function()
      local out = session [[
list, map, deep, wide = {}, {}, {}, {}
for i = 1, 1e4 do list[i], map["k" .. i], deep = i, i, {deep} end
for _ = 1, 9 do local next = {} for i = 1, 50 do next[i] = wide end wide = next end
list, map, deep, {("x"):rep(1e6)}, wide
]]
      assert(out:find("100, ... 9,900 more,\n}\n{\n  k1 = 1,\n  k10 = 10,", 1, true), out)
      assert(out:find("{{{{{{...}}}}}}", 1, true) and out:find '"%.%.%. %(1,000,000 bytes%)')
      assert(#out < 20000)
    end)

    it("functions, and the objects of wick", function()
      local out = session [[
function(a, ...) end
wick.relu
wick.compile(wick.nn.Linear(2, 3))
wick.optim.SGD({wick.nn.Parameter(wick.ones(1))}, {lr = 0.5})
wick.static.trace(function(a) return a:neg() end, {wick.spec("a", {2})})
]]
      assert(
        out:find "^> function%(a, %.%.%.%) at stdin:1\n> function wick%.[%w.]*relu%(input",
        out
      )
      assert(
        out:find "compiled Linear%(2, 3%)\n> SGD%(.*lr = 0%.5.*> program%(a: float32 %[2%]%)",
        out
      )
    end)

    it(
      "the rest of a table in which a __tostring fails",
      function()
        prints(
          'bad = setmetatable({}, {__tostring = function() error("no", 0) end})\nbad\n{bad, 1}',
          "{<__tostring failed: no>, 1}",
          "no\n"
        )
      end
    )
  end)

  it("gives help for a name or for what it holds #help", function()
    local expected = folder:run("wick -e 'wick.help(wick.nn.Linear)'").out:gsub("\n$", "")
    assert(expected:find "in_features")
    for _, entry in ipairs { "?nn.Linear", "wick.nn.Linear?", "local L = wick.nn.Linear\n? L" } do
      prints(entry, expected)
    end
    assert(session("local t = wick.ones(1)\n?t:sum\n"):find "wick%.sum%(")
    assert(session("?\n"):find "%%timeit CODE")
    prints("t = {1}\n?t", "t has no entry in the reference. Its value is:\n{1}")
  end)

  it("times code", function()
    local out, err = session "%time local n = 0\n%time n + 1\n%timeit n = n + 1\nn > 7\n%tim 1\n"
    local once, often = "time: [%d.]+ %a?s %(CPU [%d.]+ %a?s%)\n", "[%d.]+ %a?s a run %b()\n"
    assert(out:find(("^> %s> 1\n%s> %s> true\n"):format(once, once, often)), out)
    assert(err == "the commands are %time CODE and %timeit CODE; ? tells more\n")
  end)
end)
