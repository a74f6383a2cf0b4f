--- Turns a network that Torch7 saved into our layers.
local arguments = require "wick.arguments"
local core = require "wick.core"
local saved = require "wick.nn.torch7.saved"
local sources = require "wick.io.source"

local NAME = "from_torch7"
local MOST_LEVELS = 100

---@type wick.Torch7Converters
local CONVERTERS = {}
for _, part in ipairs { "containers", "plain", "shapes", "weighted" } do
  for name, converter in pairs(require("wick.nn.torch7." .. part)) do
    CONVERTERS["nn." .. name], CONVERTERS["cudnn." .. name] = converter, converter
  end
end

---@param value any
---@param what string
---@param expected string
local function expect_object(value, what, expected)
  local is_object = arguments.is_plain(value) and type(value.__typename) == "string"
  if type(value) == "string" then value = sources.shown(value) end -- it may be from a file
  arguments.expect(is_object, NAME, what, expected, value)
end

---@param object table
---@return any[]
local function children_of(object)
  return arguments.is_plain(object.modules) and object.modules or {}
end

--- Checks that the layers form a tree, in which one may come twice, and notes the unknown classes.
---@param object any
---@param level integer
---@param is_done table<any, boolean> false for those that it is inside
---@param unknown table<string, boolean>
local function survey(object, level, is_done, unknown)
  if level > MOST_LEVELS then
    arguments.fail(NAME, "containers nest over %d levels", MOST_LEVELS)
  end
  expect_object(object, "an item of a container", "a layer")
  if is_done[object] == false then arguments.fail(NAME, "a container holds itself") end
  if is_done[object] then return end
  is_done[object] = false
  if not CONVERTERS[object.__typename] then unknown[object.__typename] = true end
  for _, child in ipairs(children_of(object)) do
    survey(child, level + 1, is_done, unknown)
  end
  is_done[object] = true
end

---@param object table
---@param path string
---@param made table<any, wick.nn.Module>
---@param tied table<string, wick.Tensor>
---@return wick.nn.Module
local function convert(object, path, made, tied)
  if made[object] then return made[object] end
  local children = {}
  for i, child in ipairs(children_of(object)) do
    children[i] = convert(child, ("%s[%d]"):format(path, i), made, tied)
  end
  local ok, module = pcall(CONVERTERS[object.__typename], saved.new(object, children, tied))
  if not ok then
    local cause = sources.shown(sources.cause(module))
    arguments.fail(NAME, "%s (%s): %s", path, object.__typename, cause)
  end
  module.training = object.train ~= false
  made[object] = module
  return module
end

---@param model any
---@return wick.nn.Module
return function(model)
  expect_object(model, "model", "a layer from wick.io.read_t7")
  local unknown = {}
  survey(model, 1, {}, unknown)
  if next(unknown) then
    arguments.fail(NAME, "these layers are not supported: %s", sources.listed(unknown))
  end
  return core.untraced(convert, model, "model", {}, {})
end
