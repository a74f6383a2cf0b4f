-- The forms that a function can take, for specs of control flow.
local core = require "wick.core"
local testing = require "wick.testing"
local wick = require "wick"

local unpack = table.unpack or unpack

local forms = {}

local OPTIONS = {
  {},
  { passes = false, reuse_memory = false, plan_memory = false },
  { reuse_memory = false },
  { release_arena = true },
}

function forms.leaf(data) return wick.tensor(data, { requires_grad = true }) end
function forms.long(data) return wick.tensor(data, { dtype = "int64" }) end
function forms.reloaded(program) return wick.io.loads(wick.io.dumps(program)) end

--- How many plans the body of a program's first loop has had.
function forms.plans_of_body(program)
  for _, node in ipairs(program.nodes) do
    if node.arguments.body then return core.program_stats(node.arguments.body.source).plans end
  end
end

--- Functions that make each form of `fn`: as it is, compiled with each of the options, traced,
--- saved and loaded, and cloned.
function forms.makers(specs)
  local makers = { function(fn) return fn end }
  for _, options in ipairs(OPTIONS) do
    makers[#makers + 1] = function(fn) return wick.compile(fn, options) end
  end
  makers[#makers + 1] = function(fn) return wick.static.trace(fn, specs) end
  makers[#makers + 1] = function(fn) return forms.reloaded(wick.static.trace(fn, specs)) end
  makers[#makers + 1] = function(fn) return wick.static.trace(fn, specs):clone() end
  return makers
end

--- Calls `check` with each form.
function forms.each(fn, specs, check)
  for _, make in ipairs(forms.makers(specs)) do
    check(make(fn))
  end
end

local function gradients_of(...)
  local gradients = {}
  for i, input in ipairs { ... } do
    gradients[i] = input.grad or wick.zeros_like(input)
  end
  return gradients
end

--- Holds the one result of `fn` and its gradients against those of `reference`, which is eager code:
--- in each form, with reused outputs, and with `backward` inside a compiled function.
function forms.agree(fn, reference, specs, cases)
  local function with_gradients(form, ...)
    local result = form(...)
    result:sin():sum():backward()
    return { result:detach(), gradients_of(...) }
  end
  local function check(run)
    for _, case in ipairs(cases) do
      local function fresh()
        local inputs = {}
        for i, input in ipairs(case) do
          inputs[i] = input:clone():requires_grad_(input:is_floating_point())
        end
        return unpack(inputs)
      end
      testing.assert_close(run(fresh()), with_gradients(reference, fresh()))
    end
  end
  forms.each(fn, specs, function(form)
    check(function(...) return with_gradients(form, ...) end)
  end)
  local reusing = wick.compile(fn, { reuse_outputs = true })
  for turn = 1, 2 * #cases do
    local case = cases[turn % #cases + 1]
    testing.assert_close(reusing(unpack(case)), reference(unpack(case)))
  end
  local whole = wick.compile(function(...)
    local result = fn(...)
    result:sin():sum():backward()
    return result:detach()
  end)
  check(function(...) return { whole(...), gradients_of(...) } end)
end

return forms
