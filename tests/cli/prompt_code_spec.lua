-- How the prompt reads code, for running and for completing it.
local compile = require "wick.cli.prompt.compile"
local complete = require "wick.cli.prompt.complete"
local locals = require "wick.cli.prompt.locals"
local shell = require "tests.support.shell"

local function run(code) return assert(compile(code, "=entry"))() end

describe("completion", function()
  local folder = shell.scratch_folder()

  local function adds(code, expected)
    local addition = complete(code)
    assert(addition == expected, ("%s: expected %q, got %q"):format(code, expected, addition))
  end

  local function lists(code, expected)
    local names = table.concat(select(2, complete(code)), " ")
    assert(names == expected, ("%s: expected %q, got %q"):format(code, expected, names))
  end

  setup(
    function()
      run [[local nn, tensor, text = wick.nn, wick.ones(2, 2), "a"
      local Net = nn.Module:extend "Net"
      function Net:init() self.hidden = nn.Linear(2, 2) end
      function Net:predict() end
      local net = Net()
      local nest = { { alpha = 1, alps = 2, ["a b"] = 3, _own = 4 }, key = { tensor } }
      local opt = wick.optim.SGD(net:parameters(), { lr = 1 })
      local compiled = wick.compile(net)
      local program = wick.static.trace(function(a) return -a end, { wick.spec("a", { 1 }) })]]
    end
  )

  it("knows globals, locals, keywords and the entry's own names", function()
    adds("x = setmet", "atable")
    adds("1 + tens", "or")
    adds("whi", "le")
    adds("for position = 1, 2 do\nprint(posi", "tion")
    adds("?wick.nn.Line", "ar")
    adds("%timei", "t ")
    lists("1 -- pri", "")
  end)

  it("follows fields and indices", function()
    lists("nest[1].", "alpha alps")
    adds("nest[1]._", "own")
    adds('nest["key"][1].sha', "pe")
    adds("net.hid", "den")
    adds("net.hidden.weight.requires", "_grad")
    lists("opt.lr", "lr")
    adds("program.capt", "ures")
    lists("nothing.here.", "")
  end)

  it("offers methods after a colon", function()
    adds("tensor:unsq", "ueeze")
    adds("tensor[1].T:relu():unsq", "ueeze")
    adds("net(tensor):unsq", "ueeze")
    adds("text:upp", "er")
    adds('("a"):upp', "er")
    adds("io.stdout:setv", "buf")
    adds("net:pred", "ict")
    adds("compiled:pred", "ict")
    adds("nn.Linear(1, 2):named_par", "ameters")
    adds("Net:exte", "nd")
    adds("opt:zero", "_grad")
    adds("program:sav", "e")
    lists("net:hid", "")
  end)

  it("names submodules without loading them, and loads one to look inside", function()
    adds("wick.distrib", "utions")
    adds("wick.while_", "loop")
    assert(not package.loaded["wick.distributions"])
    adds("wick.distributions.Bernou", "lli")
  end)

  it("offers the options of a call", function()
    adds("tensor:sum{ke", "epdim = ")
    adds("unknown():sum(1, {ke", "epdim = ")
    adds("nn.Conv2d(1, f(2), {3, 3}, {str", "ide = ")
    adds("wick.optim.Adam(net:parameters(), {lr = 1,\n  weight_d", "ecay = ")
    lists("tensor:sum{dtype = 'int64', dim = {1}, out = y, ", "keepdim")
    adds("tensor:sum{dim = setmet", "atable")
    adds("wick.cat({tens", "or")
  end)

  it("offers modules and paths in strings", function()
    folder:write("data/first.npy", "")
    folder:write("data/日本.lua", "")
    folder:write("data/旧.lua", "")
    folder:write("data/helper.lua", "")
    adds('wick.load("' .. folder.path .. "/da", "ta/")
    adds("wick.load '" .. folder.path .. "/data/f", "irst.npy'")
    adds('require "wick.opt', "im")
    local path = package.path
    package.path = folder.path .. "/?.lua"
    local addition = complete 'require("data.h'
    package.path = path
    assert(addition == "elper")
    folder:run "rm data/first.npy data/helper.lua"
    adds('"' .. folder.path .. "/data/", "")
  end)

  it("runs none of the user's functions", function()
    run [[local calls = 0
      local function count() calls = calls + 1 end
      local trap = setmetatable({}, { __index = count, __pairs = count, __call = count, __len = count })
      local heir, ring = setmetatable({}, { __index = trap }), {}
      local wrapped = wick.compile(trap)
      setmetatable(ring, { __index = ring })]]
    for _, name in ipairs { "trap", "heir", "count", "ring", "wrapped" } do
      for _, rest in ipairs { ".", ":", ".a.", "[1].", "().", "():", "{", ":a{", "(1, {" } do
        complete(name .. rest)
      end
    end
    assert(run "calls" == 0)
  end)
end)

describe("an entry", function()
  it("gives the value of its last line", function()
    assert(run "local a = 2\nlocal b = a\n  * 3\nmath.max(a, b) -- six" == 6)
    assert(run "for _ = 1, 2 do end; 7" == 7)
    assert(select("#", run "local a = 1 math.abs(a)") == 0)
  end)

  it("finds the locals among strings, comments and blocks", function()
    run [==[local s1 = "local no1 \" end" --[[ local no2 ]] local s2 = [=[ ]] do ]=]
      repeat local no3 = 1 until no3 == 1 local s3 = 1e+2
      while (function() local no4 end)() do local no5 end
      goto on ::on:: local s4 <const> = 0x1p-1 if s4 then local no6 else end local s5]==]
    for i = 1, 6 do
      assert(not locals.declared["no" .. i] and (i == 6 or locals.declared["s" .. i]))
    end
    assert(run "s2 .. s3 + s4" == " ]] do 100.5")
  end)

  it("can be any file of the library", function()
    for path in shell.output("ls lua/wick/*.lua lua/cli/*/*.lua", shell.root):gmatch "[^\n]+" do
      assert(compile(shell.read(shell.root .. "/" .. path), "=" .. path))
    end
  end)

  it("is taken if Lua takes it, and random text raises nothing", function()
    local words = {}
    for word in
      ([==[local local a a b wick nn ones 1 "s" " ' [[ ]] -- \ = = , . : ; ( ) ( ) { } [ ]
      function do end if then while for in repeat until return goto :: < const > + .. ... % ?]==]):gmatch "%S+"
    do
      words[#words + 1] = word
    end
    local valid = 0
    for _ = 1, 2000 do
      local code = ""
      for _ = 1, math.random(7) do
        code = code .. words[math.random(#words)] .. ({ " ", " ", "\n", "" })[math.random(4)]
      end
      complete(code)
      local chunk, problem = compile(code, "=entry")
      assert(chunk or type(problem) == "string")
      if load(code) then
        valid = valid + 1
        assert(chunk, code)
      end
    end
    assert(valid > 20)
  end)
end)
