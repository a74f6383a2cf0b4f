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
    for _, name in ipairs((samples.index(family))) do
      local module = name:match "^(%a+)%."
      sampled[core[module] and core[module][name] and name or name:match "[^.:]+$"] = true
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

  it("that users can call has samples, or a spec of its own", function()
    local sampled, missing = sampled_names(), {}
    for _, op in ipairs(core.list_ops()) do
      local spec = ELSEWHERE[op.name]
      -- The samples of an op also go through its in-place form.
      local tested = sampled[op.name] or sampled[op.name:gsub("_$", "")]
      if spec then tested = shell.read(shell.root .. "/tests/" .. spec):find(op.name, 1, true) end
      if op.home ~= "internal" and not tested then missing[#missing + 1] = op.name end
    end
    assert(#missing == 0, "see tests/reference/README.md for: " .. table.concat(missing, " "))
  end)
end)
