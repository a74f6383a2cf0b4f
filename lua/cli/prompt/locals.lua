--- The locals that entries have declared. Each is held as the one upvalue of a function, so that
--- later entries can join it, and closures that were made earlier see the same variable.
local locals = {}

---@type table<string, {read: function, is_constant: boolean?}>
locals.declared = {}

---@param value any
---@return fun(): any
local function cell(value)
  return function() return value end
end

--- An entry calls this after each of its declarations, so an error later on loses none.
---@param name string
---@param read fun(): any
---@param is_constant boolean?
function locals.keep(name, read, is_constant)
  -- Lua may have folded a constant away, and left no upvalue.
  locals.declared[name] = { read = is_constant and cell(read()) or read, is_constant = is_constant }
end

--- Sets `_`.
---@param value any
function locals.set_last_result(value) locals.keep("_", cell(value)) end

--- Code that declares those of the locals which the tokens may name.
---@param list wick.cli.Token[]
---@return string
function locals.declarations(list)
  local parts, seen = {}, {}
  for _, token in ipairs(list) do
    local known = locals.declared[token.text]
    if known and not seen[known] then
      parts[#parts + 1] = "local " .. token.text .. (known.is_constant and " <const> = ...;" or ";")
      seen[known] = true
    end
  end
  return table.concat(parts)
end

--- Makes the function's upvalues the locals of their names.
---@param fn function
function locals.join(fn)
  for i = 1, debug.getinfo(fn, "u").nups do
    local known = locals.declared[debug.getupvalue(fn, i)]
    if known then debug.upvaluejoin(fn, i, known.read, 1) end
  end
end

return locals
