--- Lets a compiled function notice when a field that it read while tracing has changed.
---
--- A watched object keeps its fields in a plain table and goes through `get` and `set`. Nothing
--- reports an edit inside a plain table that a field holds, so those are compared with copies.
local arguments = require "wick.arguments"

local watch = {}

local changes = 0

--- A field as it was at some time.
---@class wick.Reading
---@field fields table
---@field key any
---@field value any
---@field copies {original: table, items: table, numeric: table, count: integer}[] of its plain tables
---@field was_set? boolean before anything read it, so that the old value did not matter

---@type table<table, table<any, wick.Reading|{was_set: true}>>?
local touched

--- 1 and 1.0 promote differently, 0.0 and -0.0 divide differently, and NaN is like itself.
---@param a any
---@param b any
---@return boolean
function watch.is_same(a, b)
  if type(a) ~= "number" or type(b) ~= "number" then return rawequal(a, b) end
  if a ~= b then return a ~= a and b ~= b end
  return a == b and arguments.is_integer(a) == arguments.is_integer(b) and 1 / a == 1 / b
end
local is_same = watch.is_same

---@param fields table
---@param key any
---@return wick.Reading
local function read(fields, key)
  local copies, waiting, seen = {}, { fields[key] }, {}
  while #waiting > 0 do
    local value = table.remove(waiting)
    if arguments.is_plain(value) and not seen[value] then
      local copy = { original = value, items = {}, numeric = {}, count = 0 }
      seen[value], copies[#copies + 1] = true, copy
      for name, item in pairs(value) do
        copy.items[name], copy.count, waiting[#waiting + 1] = item, copy.count + 1, item
        copy.numeric[name] = type(item) == "number" or nil
      end
    end
  end
  return { fields = fields, key = key, value = fields[key], copies = copies }
end

---@param reading wick.Reading
---@return boolean
local function holds(reading)
  if not is_same(reading.fields[reading.key], reading.value) then return false end
  for i = 1, #reading.copies do
    local copy = reading.copies[i]
    local items, numeric, count = copy.items, copy.numeric, 0
    for name, item in next, copy.original do
      -- This runs on every call, so `~=` settles what it can.
      if (numeric[name] or item ~= items[name]) and not is_same(item, items[name]) then
        return false
      end
      count = count + 1
    end
    if count ~= copy.count then return false end
  end
  return true
end

---@param fields table
---@param key any
---@return any
function watch.get(fields, key)
  if touched then
    touched[fields] = touched[fields] or {}
    local known = touched[fields][key]
    if not (known and known.fields) then
      touched[fields][key] = read(fields, key)
      touched[fields][key].was_set = known ~= nil
    end
  end
  return fields[key]
end

---@param fields table
---@param key any
---@param value any
function watch.set(fields, key, value)
  if touched then
    touched[fields] = touched[fields] or {}
    touched[fields][key] = touched[fields][key] or { was_set = true }
  end
  if is_same(fields[key], value) then return end
  fields[key], changes = value, changes + 1
end

--- Puts a field, and the plain tables in it, back as they were.
---@param reading wick.Reading
function watch.restore(reading)
  watch.set(reading.fields, reading.key, reading.value)
  for _, copy in ipairs(reading.copies) do
    for name in pairs(copy.original) do
      copy.original[name] = nil
    end
    for name, item in pairs(copy.items) do
      copy.original[name] = item
    end
  end
end

---@class wick.Snapshot
---@field changes integer the count of changes at which it was last found to hold
---@field tables wick.Reading[] those with copies
---@field advanced wick.Reading[] the fields that the function read and then changed, as they were
---@field [integer] wick.Reading

---@param outer table?
---@param ok boolean
---@param ... any
---@return wick.Snapshot, any ...
local function finish(outer, ok, ...)
  local snapshot = { changes = changes, tables = {}, advanced = {} }
  for fields, readings in pairs(touched or {}) do
    for key, first in pairs(readings) do
      if first.fields then
        local last = read(fields, key)
        snapshot[#snapshot + 1] = last
        if last.copies[1] then table.insert(snapshot.tables, last) end
        -- A table as a key is the object's own count of its members.
        local matters = not first.was_set and type(key) ~= "table"
        if matters and not holds(first) then table.insert(snapshot.advanced, first) end
      end
    end
  end
  touched = outer
  if not ok then error((...), 0) end
  return snapshot, ...
end

--- Calls `fn(...)`. Gives the fields that it read as they are afterwards, then its results.
---@param fn function
---@param ... any
---@return wick.Snapshot, any ...
function watch.record(fn, ...)
  local outer = touched
  touched = {}
  return finish(outer, pcall(fn, ...))
end

--- Counts the fields of a snapshot as read, for a `record` that is under way.
---@param snapshot wick.Snapshot
function watch.pass_on(snapshot)
  for i = 1, touched and #snapshot or 0 do
    watch.get(snapshot[i].fields, snapshot[i].key)
  end
end

---@param swapped wick.Reading[]
---@param ok boolean
---@param ... any
---@return any ...
local function swap_back(swapped, ok, ...)
  for _, reading in ipairs(swapped) do
    watch.set(reading.fields, reading.key, reading.value)
  end
  if not ok then error((...), 0) end
  return ...
end

--- Calls `fn(...)` while the named fields have the values of the snapshot.
---@param snapshot wick.Snapshot
---@param fn function
---@param ... any
---@return any ...
function watch.as_before(snapshot, fn, ...)
  local swapped = {}
  for _, reading in ipairs(snapshot) do
    local fields, key = reading.fields, reading.key
    if type(key) == "string" and not is_same(fields[key], reading.value) then
      swapped[#swapped + 1] = { fields = fields, key = key, value = fields[key] }
      watch.set(fields, key, reading.value)
    end
  end
  return swap_back(swapped, pcall(fn, ...))
end

--- The name of a field that differs from the snapshot or that the function itself changes, or nil.
---@param snapshot wick.Snapshot
---@return any
function watch.changed_field(snapshot)
  if snapshot.advanced[1] then return snapshot.advanced[1].key end
  local suspects = snapshot.changes == changes and snapshot.tables or snapshot
  for i = 1, #suspects do
    if not holds(suspects[i]) then return suspects[i].key end
  end
  snapshot.changes = changes
  return nil
end

return watch
