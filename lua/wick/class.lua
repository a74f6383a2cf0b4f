--- Classes whose objects keep their fields where wick.watch sees them. Modules and optimizers are such.
local arguments = require "wick.arguments"

local class = {}

--- The private keys under which an object has its table of fields and its class, and a class its name.
class.FIELDS, class.CLASS, class.NAME = {}, {}, {}
local FIELDS, CLASS, NAME = class.FIELDS, class.CLASS, class.NAME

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

--- The name of an object's class.
---@param object table
---@return string
function class.name_of(object) return object[CLASS][NAME] end

return class
