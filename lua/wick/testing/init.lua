--- Checks for tensors, gradients and ops.
local arguments = require "wick.arguments"
local compare = require "wick.testing.compare"
local core = require "wick.core"
local derivatives = require "wick.testing.derivatives"
local modes = require "wick.testing.modes"
local values = require "wick.testing.values"

local testing = {}

--- Reads a table of options, and checks those that several functions share.
---@param name string
---@param signature wick.Signature
---@param options any
---@return table<string, any>
local function read_options(name, signature, options)
  arguments.expect(
    options == nil or arguments.is_plain(options),
    name,
    "options",
    "a table",
    options
  )
  local given = arguments.parse(name, signature, options)
  for _, key in ipairs { "rtol", "atol", "eps" } do
    local value = given[key]
    local valid = value == nil or (type(value) == "number" and value >= 0)
    arguments.expect(valid, name, key, "a number that is not negative", value)
  end
  for _, key in ipairs { "order", "grad" } do
    local value = given[key]
    local valid = value == nil or (type(value) == "number" and value >= 1 and value % 1 == 0)
    arguments.expect(valid, name, key, "a whole number from 1", value)
  end
  return given
end

local ASSERT_CLOSE = { "*", "rtol", "atol", "equal_nan", "check_dtype", "msg" }

--- Raises unless `|actual - expected| <= atol + rtol * |expected|` everywhere, with equal shapes and
--- dtypes. Each may be a tensor, a number or nested tables of them. The tolerances default to
--- PyTorch's for the dtype; `msg` starts the message.
---@param actual any
---@param expected any
---@param options? {rtol?: number, atol?: number, equal_nan?: boolean, check_dtype?: boolean, msg?: string}
function testing.assert_close(actual, expected, options)
  local given = read_options("assert_close", ASSERT_CLOSE, options)
  local problem = compare(actual, expected, given)
  if not problem then return end
  arguments.fail("assert_close", "%s%s", given.msg and tostring(given.msg) .. ": " or "", problem)
end

local GRADCHECK = {
  "*",
  "eps",
  "atol",
  "rtol",
  "order",
  "fast_mode",
  defaults = { eps = 1e-6, atol = 1e-5, rtol = 1e-3, order = 1 },
}

--- Raises unless the gradients of `fn(inputs...)`, up to `order`, match central differences in
--- float64. It varies the inputs that require gradients or, if none does, all float tensors.
--- `fast_mode` tries one direction in each tensor instead of every element.
---@param fn function|table
---@param inputs wick.Tensor|table
---@param options? {eps?: number, atol?: number, rtol?: number, order?: integer, fast_mode?: boolean}
---@return true
function testing.gradcheck(fn, inputs, options)
  arguments.expect(arguments.is_callable(fn), "gradcheck", "fn", "a function", fn)
  local list = core.is_tensor(inputs) and { inputs } or inputs
  arguments.expect(arguments.is_plain(list), "gradcheck", "inputs", "a tensor or a list", inputs)
  local problem = derivatives(fn, list, read_options("gradcheck", GRADCHECK, options))
  if problem then arguments.fail("gradcheck", "%s", problem) end
  return true
end

local CHECK =
  { "*", "inputs", "reference", "expected", "grad", "rtol", "atol", "equal_nan", "inplace" }

---@param what string
---@param lists any
local function expect_lists(what, lists)
  local valid = arguments.is_plain(lists) and #lists > 0
  for _, list in ipairs(valid and lists or {}) do
    valid = valid and arguments.is_plain(list)
  end
  arguments.expect(valid, "check", what, "a list of lists, as in {{a, b}}", lists)
end

---@param fn function|table
---@param given table<string, any>
---@param index integer
---@return wick.testing.Case
local function make_case(fn, given, index)
  local args, rewind = given.inputs[index], values.random_bookmark()
  local results = given.expected and given.expected[index]
    or { (given.reference or fn)(values.unpack(modes.copy(args))) }
  local afterwards = args
  if given.inplace then
    afterwards = modes.copy(args)
    rewind()
    fn(values.unpack(afterwards))
  end
  return {
    args = args,
    results = values.freeze(results),
    afterwards = values.freeze(afterwards),
    rewind = rewind,
  }
end

--- Runs `fn` on each argument list in `inputs`: eagerly, then compiled with and without passes and
--- planning. Raises if a result differs from what `reference` gives or `expected` lists (or, with
--- neither, from the eager one), if an input changes without `inplace`, if memory leaks, or if a
--- derivative up to order `grad` is wrong. Every run of an argument list draws the same random numbers.
---@param fn function|table
---@param options {inputs: table[], reference?: function, expected?: table[], grad?: integer, rtol?: number, atol?: number, equal_nan?: boolean, inplace?: boolean}
function testing.check(fn, options)
  arguments.expect(arguments.is_callable(fn), "check", "fn", "a function", fn)
  local given, cases = read_options("check", CHECK, options), {}
  expect_lists("inputs", given.inputs)
  if given.reference ~= nil then
    local reference = given.reference
    arguments.expect(
      arguments.is_callable(reference),
      "check",
      "reference",
      "a function",
      reference
    )
    if given.expected then arguments.fail("check", "give reference or expected, not both") end
  elseif given.expected ~= nil then
    expect_lists("expected", given.expected)
    if #given.expected ~= #given.inputs then
      arguments.fail("check", "there are %d inputs but %d expected", #given.inputs, #given.expected)
    end
  end
  for index = 1, #given.inputs do
    cases[index] = make_case(fn, given, index)
  end
  local resume = values.random_bookmark()
  local problem = modes.check(fn, cases, given)
  resume()
  if problem then arguments.fail("check", "%s", problem) end
  for index, args in ipairs(given.grad and given.inputs or {}) do
    problem = derivatives(fn, args, read_options("check", GRADCHECK, { order = given.grad }))
    if problem then arguments.fail("check", "eager, inputs %d: %s", index, problem) end
  end
end

return testing
