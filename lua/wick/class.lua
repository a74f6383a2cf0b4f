--- Classes whose objects keep their fields where wick.watch sees them. Modules and optimizers are such.
local arguments = require "wick.arguments"

local class = {}

--- The private keys under which an object has its table of fields and its class, and a class its name.
class.FIELDS, class.CLASS, class.NAME = {}, {}, {}
local FIELDS, CLASS, NAME = class.FIELDS, class.CLASS, class.NAME
local METATABLE = {}

---@param value any
---@return boolean
function class.is_class(value) return type(value) == "table" and rawget(value, NAME) ~= nil end

--- A class at the top of a family. Calling it, or one that `extend` makes, gives an object.
---@param name string
---@param metatable table of the family's objects
---@param first_fields fun(): table what an object has before `init`
---@return table
function class.root(name, metatable, first_fields)
  local function construct(of, ...)
    local object = setmetatable({ [FIELDS] = first_fields(), [CLASS] = of }, metatable)
    of.init(object, ...)
    return object
  end

  -- What overrides a guarded method is guarded; other functions need not be methods at all.
  local function define(of, key, value)
    if key == "__init__" or key == "__init" then
      arguments.fail(of[NAME], "the constructor is called init, not %s", key)
    elseif type(value) == "function" and arguments.unguarded[of[key]] then
      value = arguments.guard(value, key, name:lower(), metatable)
    end
    rawset(of, key, value)
  end

  local function derive(parent, child_name)
    return setmetatable({ [NAME] = child_name }, {
      __index = parent,
      __newindex = define,
      __call = construct,
      __tostring = function() return "class " .. child_name end,
    })
  end

  local root = derive(nil, name)

  function root.extend(parent, child_name)
    if not class.is_class(parent) then
      arguments.fail("extend", 'call it on a class, with a colon: %s:extend("Name")', name)
    end
    arguments.expect(type(child_name) == "string", "extend", "the name", "a string", child_name)
    return derive(parent, child_name)
  end

  return root
end

--- A root whose objects hold their fields themselves, where no compiled function watches them.
---@param name string
---@return any
function class.plain_root(name)
  local metatable = { __index = function(self, key) return self[CLASS][key] end }
  local root = class.root(name, metatable, function() return {} end)
  root[METATABLE] = metatable
  return root
end

--- Guards the methods that such a root has so far, and those that override them.
---@param root any
---@param object string what to call an object
function class.guard_methods(root, object) arguments.guard_all(root, object, root[METATABLE]) end

--- Whether a value is an object of a class, or of one that extends it.
---@param value any
---@param wanted any
---@return boolean
function class.is_a(value, wanted)
  local of = type(value) == "table" and rawget(value, CLASS)
  while of and of ~= wanted do
    of = getmetatable(of).__index
  end
  return of == wanted
end

--- The name of an object's class.
---@param object table
---@return string
function class.name_of(object) return object[CLASS][NAME] end

return class
