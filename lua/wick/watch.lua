--- Lets a compiled function notice when a field that it read while tracing has changed.
---
--- A watched object keeps its fields in a plain table and goes through `get` and `set`.
local watch = {}

local changes = 0

---@type table<table, table<any, boolean>>?
local reads

---@param fields table
---@param key any
---@return any
function watch.get(fields, key)
  if reads then
    reads[fields] = reads[fields] or {}
    reads[fields][key] = true
  end
  return fields[key]
end

---@param fields table
---@param key any
---@param value any
function watch.set(fields, key, value)
  if rawequal(fields[key], value) then return end
  fields[key], changes = value, changes + 1
end

---@class wick.Snapshot
---@field changes integer the count of changes at which it was last found to hold
---@field [integer] {fields: table, key: any, value: any}

---@param outer table?
---@param ok boolean
---@param ... any
---@return wick.Snapshot, any ...
local function finish(outer, ok, ...)
  local snapshot = { changes = changes }
  for fields, keys in pairs(reads or {}) do
    for key in pairs(keys) do
      snapshot[#snapshot + 1] = { fields = fields, key = key, value = fields[key] }
    end
  end
  reads = outer
  if not ok then error((...), 0) end
  return snapshot, ...
end

--- Calls `fn(...)`. Gives the fields that it read as they are afterwards, then its results.
---@param fn function
---@param ... any
---@return wick.Snapshot, any ...
function watch.record(fn, ...)
  local outer = reads
  reads = {}
  return finish(outer, pcall(fn, ...))
end

--- The name of a field that differs from the snapshot, or nil.
---@param snapshot wick.Snapshot
---@return any
function watch.changed_field(snapshot)
  if snapshot.changes == changes then return nil end
  for _, read in ipairs(snapshot) do
    if not rawequal(read.fields[read.key], read.value) then return read.key end
  end
  snapshot.changes = changes
  return nil
end

return watch
