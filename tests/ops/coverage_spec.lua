local core = require "wick.core"
local samples = require "tests.support.samples"
local shell = require "tests.support.shell"

-- Ops that no sample can state, under the spec that tests them instead.
local ELSEWHERE = {}
for spec, names in pairs {
  ["wick/gradients_spec.lua"] = "backward requires_grad_",
  ["ops/random_spec.lua"] = "bernoulli bernoulli_ dropout normal_ rand rand_like randn randn_like "
    .. "randperm uniform_",
  ["ops/sampling_spec.lua"] = "exponential_ multinomial normal poisson random_",
} do
  for name in names:gmatch "%S+" do
    ELSEWHERE[name] = spec
  end
end

local function sampled_names()
  local sampled = {}
  for family in shell.output("ls tests/reference/data", shell.root):gmatch "(%S+)%.txt" do
    local is_run = "grep -Eqrz 'describe[( [:space:]]+\"%s\"' tests"
    assert(shell.run(is_run:format(family), shell.root).status == 0, "no spec runs " .. family)
    for name, fields in samples.lines(family) do
      local module = name:match "^(%a+)%."
      local key = core[module] and core[module][name] and name or name:match "[^.:]+$"
      local facts = sampled[key] or {}
      facts.has_values = facts.has_values or fields:find "results={[^}]" ~= nil
      facts.has_gradients = facts.has_gradients or fields:find "grads={" ~= nil
      -- Such a result follows the dtype of a floating-point argument.
      facts.gives_floats = facts.gives_floats or fields:find 'results=.*T%("float"' ~= nil
      sampled[key] = facts
    end
  end
  return sampled
end

describe("every op", function()
  it("has a doc line", function()
    for _, op in ipairs(core.list_ops()) do
      assert(op.doc:find "^%S.*%.$", op.name .. " needs a sentence")
    end
  end)

  it("that users can call has samples with outside values, or a spec of its own", function()
    local sampled, missing = sampled_names(), {}
    for _, op in ipairs(core.list_ops()) do
      local spec = ELSEWHERE[op.name]
      -- The samples of an op also go through its in-place form.
      local facts = sampled[op.name] or sampled[op.name:gsub("_$", "")]
      local tested = facts and facts.has_values
      if spec then tested = shell.read(shell.root .. "/tests/" .. spec):find(op.name, 1, true) end
      if op.home ~= "internal" and not tested then missing[#missing + 1] = op.name end
    end
    assert(#missing == 0, "see tests/reference/README.md for: " .. table.concat(missing, " "))
  end)

  it("has a gradient that its samples check, unless it is marked as having none", function()
    local sampled, missing = sampled_names(), {}
    for _, op in ipairs(core.list_ops()) do
      local facts = op.home ~= "internal" and sampled[op.name]
      local is_due = facts and facts.gives_floats and not op.no_gradient
      if is_due and not (op.has_rule and facts.has_gradients) then
        missing[#missing + 1] = op.name
      end
    end
    assert(
      #missing == 0,
      "these need a gradient, or WK_OP_NO_GRADIENT: " .. table.concat(missing, " ")
    )
  end)
end)
