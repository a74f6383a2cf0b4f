-- wick.help, and the look-up that the prompt shares with it.
local core = require "wick.core"
local entries = require "wick.help.entries"
local shell = require "tests.support.shell"
local wick = require "wick"

local nn = wick.nn

local function name_of(subject) return (entries.find(subject) or {}).name end

local function options_of(subject) return table.concat(entries.find(subject).options, " ") end

describe("the entry for a name", function()
  it("is found however the name is spelled", function()
    for name, expected in pairs {
      sum = "wick.sum",
      ["wick.sum()"] = "wick.sum",
      ["x:sum"] = "wick.sum",
      ["Tensor.sum"] = "wick.sum",
      ["x:add_"] = "wick.add",
      add_ = "wick.add",
      ["nn.relu_"] = "wick.nn.relu",
      item = "x:item",
      where = "wick.where",
      ["x:where"] = "x:where",
      ["x.grad"] = "wick.Tensor",
      Linear = "wick.nn.Linear",
      ["nn.Linear"] = "wick.nn.Linear",
      ["nn.Linear:train"] = "module:train",
      ["Sequential.append"] = "ModuleList:append",
      ["wick.linalg.inv"] = "wick.linalg.inv",
      inv = "wick.linalg.inv",
      ["program:save"] = "program:save",
      ["static.Program.save"] = "program:save",
      ["wick.Generator"] = "wick.random.Generator",
      lr_scheduler = "wick.optim.lr_scheduler",
      float32 = "wick.float32",
    } do
      assert(name_of(name) == expected, name .. " gives " .. tostring(name_of(name)))
    end
  end)

  it("is nil for what is unknown, ambiguous or no name", function()
    for _, name in ipairs { "", ".", "x:", "nn.", "sum_", "step", "%", "a b", ("a."):rep(1e5) } do
      assert(entries.find(name) == nil, name)
    end
  end)
end)

describe("the entry for a value", function()
  it("is found for functions, methods, classes, objects and submodules", function()
    local x, layer, program = wick.ones(2), nn.Linear(1, 1), wick.static.Program()
    local tok = wick.text.Tokenizer(shell.root .. "/tests/fixtures/tokenizers/wordpiece.json")
    for _, case in ipairs {
      { x.sum, "wick.sum" },
      { x.add_, "wick.add" },
      { x.size, "x:size" },
      { x, "wick.Tensor" },
      { nn.relu, "wick.nn.relu" },
      { nn.Linear, "wick.nn.Linear" },
      { layer, "wick.nn.Linear" },
      { layer.parameters, "module:parameters" },
      { nn.Module:extend "Mine"(), "wick.nn.Module" },
      { nn.init, "wick.nn.init" },
      { program, "wick.static.Program" },
      { program.prune, "program:prune" },
      { wick.compile(layer), "wick.Compiled" },
      { wick.spec("x", { 1 }).batch, "spec:batch" },
      { wick.optim.EMA(layer).apply, "average:apply" },
      { tok, "wick.Tokenizer" },
      { tok.decode, "tok:decode" },
      { wick, "wick" },
    } do
      assert(name_of(case[1]) == case[2], case[2] .. " gives " .. tostring(name_of(case[1])))
    end
  end)

  it("is nil for the user's own values, whatever their metatables do", function()
    local touchy = setmetatable({}, { __index = error, __eq = error, __pairs = error })
    for _, value in ipairs { print, function() end, {}, touchy, 1, true, io.stdout, _G } do
      assert(entries.find(value) == nil)
    end
    assert(entries.find(nil) == nil)
  end)
end)

describe("the options of an entry", function()
  it("are PyTorch's for ops, functions in Lua and layers", function()
    assert(options_of "sum" == "input dim keepdim dtype out")
    assert(options_of "x:add_" == "input other alpha")
    assert(options_of "tensor" == "dtype device requires_grad")
    assert(
      options_of(nn.Conv2d):find "kernel_size stride padding dilation groups bias padding_mode"
    )
    assert(options_of "manual_seed" == "")
  end)

  it("are those of `forward` for a layer that is made already", function()
    assert(options_of(nn.Conv2d(1, 1, 1)) == "")
    assert(options_of(nn.MultiheadAttention(2, 1)):find "need_weights attn_mask")
  end)

  it("are those that every op and layer names when it refuses another", function()
    local callables, compared = {}, 0
    for _, op in ipairs(core.list_ops()) do
      if op.home ~= "internal" then callables[#callables + 1] = core[op.home][op.name] end
    end
    for name, value in pairs(nn) do
      if name:find "^%u" then callables[#callables + 1] = value end
    end
    for _, callable in ipairs(callables) do
      local taken = tostring(select(2, pcall(callable, { zzzzzz = 1 }))):match "it takes (.*)"
      if taken and entries.find(callable) then
        assert(options_of(callable) == taken:gsub(",", ""), name_of(callable) .. " takes " .. taken)
        compared = compared + 1
      end
    end
    assert(compared > 500, compared)
  end)
end)

describe("wick.help", function()
  local folder = shell.scratch_folder()

  local function help(argument)
    local line = "wick -e " .. shell.quote("wick.help(" .. argument .. ")")
    return shell.expect(folder:run(line), { status = 0, err = "" }).out
  end

  local function expect(text, ...)
    for _, part in ipairs { ... } do
      assert(text:find(part, 1, true), ("%q is not in\n%s"):format(part, text))
    end
  end

  it("prints the signature, the summary and an example of a function or a class #help", function()
    expect(
      help "wick.topk",
      "wick.topk(input: Tensor, k: integer,",
      "\n\n  The `k` largest",
      "topk(2)"
    )
    expect(
      help "wick.nn.Linear",
      "wick.nn.Linear(in_features",
      "to the last dim",
      "Example\n  local"
    )
    expect(help '"program:save"', "program:save(path: string", "Stores the program", ':save("')
  end)

  it("has a summary and an example that fit 80 columns for every entry #help", function()
    local code = 'for _, e in ipairs(require("wick.help.pages").entries) do wick.help(e.name) end'
    local out = shell.expect(folder:run("wick -e " .. shell.quote(code)), { status = 0 }).out
    local entries_count = #require("wick.help.pages").entries
    assert(entries_count > 1000 and select(2, out:gsub("\nExample\n", "")) == entries_count)
    assert(not out:find "No entry is" and not out:find "<!%-%-" and not out:find "[\1\27]")
    for line in out:gmatch "[^\n]+" do
      local is_code = line:find "%-%->" or line:find "[=(]" and not line:find "`"
      assert(utf8.len(line) <= (is_code and 100 or 80), line)
    end
  end)

  it("shows the form in place, and the methods that a class inherits", function()
    expect(help '"x:add_"', "wick.add_(input: Tensor, other: Tensor, {alpha: number = 1})")
    expect(help '"Adam"', "Methods of wick.optim.Optimizer\n", "zero_grad")
  end)

  it("prints an example that can be pasted", function()
    folder:write("pasted.lua", help("wick.nn.Conv2d"):match "\nExample\n(.*)")
    shell.expect(folder:run "wick pasted.lua", { status = 0, out = "2\t6\t4\t4\n" })
  end)

  it("gives an overview, and the names in a submodule", function()
    expect(help "", "class labels count", "\n  linalg: Linear algebra")
    expect(help "wick.linalg", "cholesky, cholesky_ex,")
    expect(help '"wick"', "\nReductions\n", "argmax", "\nSubmodules\n")
  end)

  it("offers near names and mentions for an unknown one", function()
    expect(help '"nn.Lienar"', 'No entry is called "nn.Lienar"', "Nearest names\n  wick.nn.Linear")
    expect(help '"swish"', "Mentioned in", "wick.silu")
    expect(help '"step"', "Several entries", "optimizer:step", "scheduler:step")
    expect(help '"%[\\27"', [["%[\x1b"]])
    expect(help "wick.misspelled", "no entry for nil")
    assert(#help '("long"):rep(1e6)' < 200)
  end)

  it("fits a terminal and has colour there, unless that is refused", function()
    local line = "stty cols 40; TERM=xterm NO_COLOR=%s wick -e 'wick.help \"nn.interpolate\"'"
    expect(folder:run_on_terminal(line:format "").out, "\27[1mwick.nn.interpolate\27[0m(")
    local plain = folder:run_on_terminal(line:format "1").out:match "^(.*)Example"
    assert(not plain:find "\27")
    for shown in plain:gmatch "[^\r\n]+" do
      assert(utf8.len(shown) <= 40, shown)
    end
  end)

  it("works while tracing, and leaves no tensor memory in use", function()
    local code = [[
      wick.compile(function(x) wick.help(x) return x end)(wick.ones(1))
      collectgarbage()
      print(wick.memory_stats().live_bytes < 1000)]]
    expect(shell.output(shell.wick .. " -e " .. shell.quote(code)), "wick.Tensor\n", "\ntrue\n")
  end)

  it("works from the module alone, which loads none of it before", function()
    if shell.output("ldd wick.so", shell.build):find "libasan" then
      pending "stock Lua cannot load a sanitized module"
    end
    folder:write(
      "ask.lua",
      [[
      local wick = require "wick"
      assert(not package.loaded["wick.help.packed"])
      wick.help(wick.sum)
      assert(not package.loaded["wick.nn"])]]
    )
    local line = "cp %s/wick.so . && LUA_PATH= LUA_CPATH='./?.so' lua5.4 ask.lua"
    local run = shell.expect(folder:run(line:format(shell.quote(shell.build))), { status = 0 })
    expect(run.out, "wick.sum(input", "\nExample\n")
  end)
end)
