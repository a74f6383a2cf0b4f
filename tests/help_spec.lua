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
