-- Calls every public op with arguments drawn from a fixed seed. Most calls are wrong; each must give
-- a result or an error that names the op, never a crash or a leak.
local core = require "wick.core"
local modes = require "wick.testing.modes"
local values = require "wick.testing.values"
local wick = require "wick"

local CALLS = tonumber(os.getenv "WICK_FUZZ_CALLS") or 100

local function pick(list) return list[math.random(#list)] end

local SIZES = { 0, 1, 1, 2, 2, 2, 3, 3 }
local INTEGERS = { 0, 1, 1, 1, 1, 2, 2, 2, 3, -1, -1, -2, 9, 2 ^ 31, 2 ^ 59, -2 ^ 59, -2 ^ 62 }
local REALS = { 0, 0.5, 0.5, 1, 2, -1.5, 1e-30, 1e300, math.huge, -math.huge, 0 / 0 }
local DTYPES = { "float32", "float64", "float16", "bfloat16", "int64", "int8", "uint8", "bool" }

local function tensor(usual_dtype, usual_shape)
  local shape, dtype = {}, math.random(6) == 1 and pick(DTYPES) or usual_dtype
  for i = 1, math.random(0, 4) do
    shape[i] = pick(SIZES)
  end
  if usual_shape and math.random(2) == 1 then shape = usual_shape end
  local x = wick.full(shape, pick { 1, 1, 1, 2, 2, 0, -1, 100, 0 / 0 }):to(dtype)
  if math.random(4) == 1 then x = x:transpose(1, -1) end
  if math.random(12) == 1 then x = x:unsqueeze(1):expand(2, values.unpack(x.shape)) end
  return x:is_floating_point() and math.random(2) == 1 and x:detach():requires_grad_() or x
end

local function argument(kind, shape)
  local item = kind:match "^(.-)%??%[%d*%]" or kind:match "^(.-)%.%.%."
  if item then
    local list = {}
    for i = 1, pick { 0, 1, 1, 2, 2, 2, 3, 4, 9 } do
      list[i] = argument(item, shape)
    end
    return list
  end
  if kind:find "^Tensor" then return tensor("float32", shape) end
  if kind:find "^Index" then return tensor("int64", shape) end
  if kind:find "^bool" then return pick { true, false } end
  if kind:find "^Dtype" then return pick(DTYPES) end
  if kind:find "^Device" then return "cpu" end
  if kind:find "^float" or kind:find "^Scalar" then return pick(REALS) end
  local words = {}
  for word in (kind:match "{(.*)}" or ""):gmatch "[^|]+" do
    words[#words + 1] = word
  end
  return pick(#words > 0 and words or INTEGERS)
end

local function arguments_for(op)
  local given, shape = {}, tensor("bool").shape
  for parameter in op.signature:match("^%((.*)%) %->"):gmatch "[^,]+" do
    local kind, name, default = parameter:match "(%S+) ([%w_]+)(.*)"
    local is_optional = kind and (default ~= "" or kind:find "%?$")
    if kind and not (is_optional and math.random(3) > 1) then
      given[name] = argument(kind, shape)
    end
  end
  return given
end

local function call(op)
  local given = arguments_for(op)
  local results = { pcall(core[op.home][op.name], given) }
  if not results[1] then return assert(results[2]:find(op.name .. ": ", 1, true), results[2]) end
  for _, result in ipairs(values.collect(results, core.is_tensor)) do
    if result.requires_grad and result:numel() < 1000 then
      pcall(result.backward, result, wick.ones_like(result), true)
    end
  end
end

describe("wrong arguments do no harm to", function()
  before_each(function() wick.set_memory_limit(2 ^ 22) end)
  after_each(function() wick.set_memory_limit(nil) end)

  for _, op in ipairs(core.list_ops()) do
    if op.home ~= "internal" then
      it(op.name, function()
        local before = modes.settled_bytes()
        for _ = 1, CALLS do
          call(op)
        end
        assert(modes.settled_bytes() == before, "memory leaked")
      end)
    end
  end
end)
