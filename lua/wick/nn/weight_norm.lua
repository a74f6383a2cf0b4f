--- Turning a layer's parameter into a field that is computed from others whenever it is read.
local arguments = require "wick.arguments"
local class = require "wick.class"
local core = require "wick.core"
local hooks = require "wick.nn.module_hooks"
local layer = require "wick.nn.layer"
local tree = require "wick.nn.tree"
local wick = require "wick"

local FIELDS, DERIVED = class.FIELDS, tree.DERIVED

local nn = {}

local RULES = {
  module = layer.MODULE,
  name = { "a string", function(value) return type(value) == "string" end },
  dim = {
    "a whole number or false",
    function(value) return not value or layer.INTEGER[2](value) end,
  },
  n_power_iterations = {
    "a whole number from 1 to 10000",
    function(value) return layer.whole(1)[2](value) and value <= 10000 end,
  },
  eps = layer.NUMBER,
}

---@param caller string
---@param given table<string, any>
---@param suffixes string[] of the fields that will replace it
---@return wick.Tensor
local function parameter_of(caller, given, suffixes)
  local weight = given.module[FIELDS][given.name]
  arguments.expect(tree.parameters[weight], caller, given.name, "a parameter of the module", weight)
  tree.expect_sized(caller, given.name, weight)
  if given.dim and (given.dim == 0 or math.abs(given.dim) > weight.ndim) then
    arguments.fail(
      caller,
      "dim %s is out of range for %d dims; positions start at 1",
      given.dim,
      weight.ndim
    )
  end
  for _, suffix in ipairs(suffixes) do
    tree.expect_free_name(caller, given.module, given.name .. suffix)
  end
  return weight
end

---@param module wick.nn.Module
---@param name string
---@param derivation {by: string, read: function, suffixes: string[], hook: function?}
local function derive(module, name, derivation)
  local fields = module[FIELDS]
  module[name] = nil
  fields[DERIVED] = fields[DERIVED] or {}
  fields[DERIVED][name] = derivation
  if derivation.hook then hooks.add(module, "before", derivation.hook) end
end

local REMOVE = { "module", "name", required = 1, defaults = { name = "weight" }, rules = RULES }

---@param by string
---@param ... any
---@return wick.nn.Module
local function remove(by, ...)
  local given = layer.parse("remove_" .. by, REMOVE, ...)
  local module, name = given.module, given.name
  local fields = module[FIELDS]
  local derivation = fields[DERIVED] and fields[DERIVED][name]
  if not derivation or derivation.by ~= by then
    arguments.fail("remove_" .. by, "%s was not applied to %s", by, name)
  end
  local weight =
    layer.mark_parameter(module[name], module[name .. derivation.suffixes[1]].requires_grad)
  for _, suffix in ipairs(derivation.suffixes) do
    module[name .. suffix] = nil
    fields[tree.BUFFERS][name .. suffix] = nil
  end
  if derivation.hook then hooks.remove(module, "before", derivation.hook) end
  fields[DERIVED][name] = nil
  module[name] = weight
  return module
end

--- The length of each slice along `dim`, in a shape that broadcasts; with false, that of the whole.
---@param x wick.Tensor
---@param dim integer|false
---@return wick.Tensor
local function lengths_along(x, dim)
  if not dim then return x:norm() end
  local others = {}
  for other = 1, x.ndim do
    if other ~= dim and other ~= x.ndim + dim + 1 then others[#others + 1] = other end
  end
  return others[1] and x:norm(2, others, true) or x:abs()
end

local WEIGHT_NORM =
  { "module", "name", "dim", required = 1, defaults = { name = "weight", dim = 1 }, rules = RULES }

--- Replaces a parameter by a magnitude `NAME_g` and a direction `NAME_v`, from which the field is
--- computed. Each slice along `dim` has a magnitude; with `dim = false`, the whole tensor has one.
---@param ... any `module`, `name` ("weight"), `dim` (1)
---@return wick.nn.Module module
function nn.weight_norm(...)
  local given, suffixes = layer.parse("weight_norm", WEIGHT_NORM, ...), { "_v", "_g" }
  local module, name, dim = given.module, given.name, given.dim
  local weight = parameter_of("weight_norm", given, suffixes)
  module[name .. "_g"] =
    layer.mark_parameter(lengths_along(weight:detach(), dim), weight.requires_grad)
  module[name .. "_v"] = layer.mark_parameter(weight, weight.requires_grad)
  local function read(self)
    local direction = self[name .. "_v"]
    return direction * (self[name .. "_g"] / lengths_along(direction, dim))
  end
  derive(module, name, { by = "weight_norm", read = read, suffixes = suffixes })
  return module
end

--- Makes what `weight_norm` computes a plain parameter again.
---@param ... any `module`, `name` ("weight")
---@return wick.nn.Module module
function nn.remove_weight_norm(...) return remove("weight_norm", ...) end

--- A transposed convolution has its outputs along dim 2.
---@param of table? a class
---@return integer
local function output_dim(of)
  if not of then return 1 end
  return of[class.NAME]:find "^ConvTranspose" and 2 or output_dim(getmetatable(of).__index)
end

local SPECTRAL_NORM = {
  "module",
  "name",
  "n_power_iterations",
  "eps",
  "dim",
  required = 1,
  defaults = { name = "weight", n_power_iterations = 1, eps = 1e-12 },
  rules = RULES,
}

--- Divides a parameter, which becomes `NAME_orig`, by its largest singular value as a matrix whose
--- rows lie along `dim`. Each call of the module in training improves the estimate, whose vectors are
--- the buffers `NAME_u` and `NAME_v`. `dim` is 1, or 2 for a transposed convolution.
---@param ... any `module`, `name` ("weight"), `n_power_iterations` (1), `eps` (1e-12), `dim`
---@return wick.nn.Module module
function nn.spectral_norm(...)
  local given, suffixes = layer.parse("spectral_norm", SPECTRAL_NORM, ...), { "_orig", "_u", "_v" }
  local module, name = given.module, given.name
  given.dim = given.dim or output_dim(module[class.CLASS])
  local weight = parameter_of("spectral_norm", given, suffixes)
  local orig, u, v = name .. "_orig", name .. "_u", name .. "_v"
  local function matrix_of(x) return x:movedim(given.dim, 1):unsqueeze(-1):flatten(2) end
  local function unit(x) return core.nn.normalize(x, 2, 1, given.eps) end
  local shape, like = matrix_of(weight).shape, { dtype = weight.dtype, device = weight.device }
  local left = unit(wick.randn({ shape[1] }, like))
  local right = unit(wick.randn({ shape[2] }, like))
  module[orig] = weight
  module:register_buffer(u, left)
  module:register_buffer(v, right)

  local function iterate(self)
    local matrix = matrix_of(self[orig])
    for _ = 1, given.n_power_iterations do
      self[v]:copy_(unit(self[u]:matmul(matrix)))
      self[u]:copy_(unit(matrix:matmul(self[v])))
    end
  end
  local function hook(self)
    if self.training then layer.training_only(wick.no_grad, iterate, self) end
  end
  -- The vectors are copied, since the next call may change them before the backward pass.
  local function read(self)
    return self[orig] / self[u]:clone():dot(matrix_of(self[orig]):matmul(self[v]:clone()))
  end
  derive(module, name, { by = "spectral_norm", read = read, suffixes = suffixes, hook = hook })
  return module
end

--- Makes what `spectral_norm` computes a plain parameter again.
---@param ... any `module`, `name` ("weight")
---@return wick.nn.Module module
function nn.remove_spectral_norm(...) return remove("spectral_norm", ...) end

return nn
