--- Takes the expected results of `check` from files, and records them there.
local arguments = require "wick.arguments"
local check_path = require("wick.io.path").check
local compare = require "wick.testing.compare"
local core = require "wick.core"
local files = require "wick.io"
local settings = require "wick.testing.settings"
local sources = require "wick.io.source"
local values = require "wick.testing.values"

--- One result, or one item in a table that is a result.
---@class wick.testing.Slot
---@field holder table
---@field key any
---@field name string as it is recorded
---@field field string? the keys that lead to it within its result
---@field value wick.testing.Record what eager mode gave

---@param path string
---@param format string
---@param ... any
local function fail(path, format, ...) arguments.fail("check", "%s: %s", path, format:format(...)) end

local DEEPEST = 100

--- Calls `visit` on all that nested tables hold, with its keys joined by dots.
---@param holder table
---@param visit fun(holder: table, key: any, name: string)
---@param prefix string?
---@param depth integer?
local function walk(holder, visit, prefix, depth)
  for _, key in ipairs(values.keys(holder)) do
    local name = (prefix or "") .. tostring(key)
    if arguments.is_plain(holder[key]) and depth ~= DEEPEST then
      walk(holder[key], visit, name .. ".", (depth or 0) + 1)
    else
      visit(holder, key, name)
    end
  end
end

---@param path string
---@param cases wick.testing.Case[]
---@return wick.testing.Slot[]
local function slots_of(path, cases)
  local slots = {}
  for index, case in ipairs(cases) do
    walk(case.results, function(holder, key, name)
      local value = values.to_record(holder[key])
      if not value then
        fail(path, "result %s is a %s, which an array cannot hold", name, type(holder[key]))
      end
      slots[#slots + 1] = {
        holder = holder,
        key = key,
        name = (#cases > 1 and ("inputs%d.result"):format(index) or "result") .. name,
        field = name:match "%.(.*)",
        value = value,
      }
    end)
  end
  if #slots == 0 then fail(path, "the function has no result") end
  return slots
end

---@param path string
---@return table<string, any>
local function read_arrays(path)
  local ok, loaded = pcall(files.load, path)
  if not ok then arguments.fail("check", "%s", (sources.cause(loaded):gsub("^load: ", ""))) end
  local arrays = {}
  walk(arguments.is_plain(loaded) and loaded or { loaded }, function(holder, key, name)
    if core.is_tensor(holder[key]) or values.to_record(holder[key]) then
      arrays[name] = holder[key]
    end
  end)
  return arrays
end

--- Each gives the names of the arrays for the slots, in their order, where the file leaves no doubt.
---@type (fun(slots: wick.testing.Slot[], arrays: table<string, any>, path: string): string[]?)[]
local PAIRINGS = {}

for _, label in ipairs { "name", "field" } do
  PAIRINGS[#PAIRINGS + 1] = function(slots, arrays)
    local names, used = {}, {}
    for i, slot in ipairs(slots) do
      if arrays[slot[label] or false] == nil or used[slot[label]] then return nil end
      names[i], used[slot[label]] = slot[label], true
    end
    -- Other arrays may be inputs, but a result that is gone must be noticed.
    for name in pairs(arrays) do
      local is_result = name:find "^result%d" or name:find "^inputs%d+%.result%d"
      if is_result and not used[name] then return nil end
    end
    return names
  end
end

--- arr_0, arr_1, ..., or the one array.
PAIRINGS[#PAIRINGS + 1] = function(_, arrays)
  local names = values.keys(arrays)
  for _, name in ipairs(names) do
    if name:gsub("%d+", "0") ~= names[1]:gsub("%d+", "0") then return nil end
  end
  local function padded(name)
    return (name:gsub("%d+", function(digits) return ("0"):rep(20 - #digits) .. digits end))
  end
  table.sort(names, function(a, b) return padded(a) < padded(b) end)
  return names
end

--- By dtype and shape.
PAIRINGS[#PAIRINGS + 1] = function(slots, arrays)
  local function type_of(item) return tostring(item.dtype) .. table.concat(item.shape, ",") end
  local by_type, names = {}, {}
  for name, array in pairs(arrays) do
    if not core.is_tensor(array) or by_type[type_of(array)] then return nil end
    by_type[type_of(array)] = name
  end
  for i, slot in ipairs(slots) do
    names[i], by_type[type_of(slot.value)] = by_type[type_of(slot.value)], nil
    if not names[i] then return nil end
  end
  return next(by_type) == nil and names or nil
end

--- In the order of the arguments of `numpy.savez`.
PAIRINGS[#PAIRINGS + 1] = function(_, arrays, path)
  if not path:find "%.npz$" then return nil end
  local request, names = { name = "check", path = path }, {}
  for _, member in
    ipairs(sources.read("check", path, nil, require("wick.io.zip").open, request).members)
  do
    local name = member.name:gsub("%.npy$", "")
    names[#names + 1] = arrays[name] and name
  end
  return names
end

---@param path string
---@param slots wick.testing.Slot[]
---@param arrays table<string, any>
---@return string[]?
local function pair_up(path, slots, arrays)
  for _, pairing in ipairs(PAIRINGS) do
    local names = pairing(slots, arrays, path)
    if names and #names == #slots then return names end
  end
  return nil
end

--- What a file expects in each slot.
---@param path string
---@param slots wick.testing.Slot[]
---@param given table<string, any>
---@return any[]
local function read_expected(path, slots, given)
  if not core.path_kind(path) then
    fail(path, "no such file; to record it, run wick test --record or give record = true")
  end
  local arrays, expected = read_arrays(path), {}
  local has = sources.listed(arrays)
  local names = given.names or pair_up(path, slots, arrays)
  if not names then
    local problem = "cannot tell which of its arrays (%s) are the results, of which there are %d"
    fail(path, problem .. "; list them in order with names = {...}", has, #slots)
  end
  for i, name in ipairs(names) do
    if arrays[name] == nil then fail(path, 'it has no array "%s", only: %s', name, has) end
    expected[i] = values.freeze(arrays[name])
    local got, due = slots[i].value.dtype, core.is_tensor(arrays[name]) and arrays[name].dtype
    if got and due and got ~= due and given.check_dtype ~= false then
      local problem = "%s is %s, but the file has %s; check_dtype = false allows that"
      fail(path, problem, slots[i].name, got, due)
    end
  end
  return expected
end

---@param path string
---@param slots wick.testing.Slot[]
---@param names string[]?
local function write(path, slots, names)
  -- Names pick among arrays, and the others may be the inputs.
  local tensors = names and core.path_kind(path) and read_arrays(path) or {}
  for i, slot in ipairs(slots) do
    local value = slot.value
    local dtype = value.dtype or type(value.elements[1]) == "boolean" and "bool" or "float64"
    tensors[names and names[i] or slot.name] = values.to_tensor(value, dtype)
  end
  if path:find "%.npy$" then
    if #slots > 1 then fail(path, "a .npy file holds one array, not %d; use .npz", #slots) end
    files.write_npy(path, tensors[names and names[1] or slots[1].name])
  elseif path:find "%.npz$" then
    files.write_npz(path, tensors)
  elseif path:find "%.safetensors$" then
    files.write_safetensors(path, tensors)
  else
    fail(path, "to be recorded, a file must be named *.npy, *.npz or *.safetensors")
  end
  arguments.warn("check", "recorded %s", path)
end

---@param names any
---@param count integer
local function check_names(names, count)
  local valid, seen = arguments.is_plain(names) and #names == count, {}
  for i = 1, valid and count or 0 do
    valid = valid and type(names[i]) == "string" and not seen[names[i]]
    seen[names[i] or ""] = true
  end
  local expected = ("a list of %d different names, one for each result"):format(count)
  arguments.expect(valid, "check", "names", expected, names)
end

--- Puts what the files hold in place of the cases' eager results. When recording, a file that is
--- missing or differs leaves them there instead, and the function that this returns writes it.
---@param cases wick.testing.Case[]
---@param given table<string, any>
---@return function
return function(cases, given)
  local is_one_file, stale = type(given.expected) == "string", {}
  local is_boolean = given.record == nil or type(given.record) == "boolean"
  arguments.expect(is_boolean, "check", "record", "true or false", given.record)
  local is_recording = given.record or given.record == nil and settings.record
  for index, path in ipairs(is_one_file and { given.expected } or given.expected) do
    local slots =
      slots_of(check_path("check", "expected", path), is_one_file and cases or { cases[index] })
    if given.names ~= nil then check_names(given.names, #slots) end
    local is_current, expected = pcall(read_expected, path, slots, given)
    if not is_current and not is_recording then error(expected, 0) end
    for i, slot in ipairs(is_recording and slots or {}) do
      is_current = is_current and not compare(slot.value, expected[i], given)
    end
    for i, slot in ipairs(is_current and slots or {}) do
      slot.holder[slot.key] = expected[i]
    end
    if not is_current then stale[#stale + 1] = { path, slots } end
  end
  return function()
    for _, file in ipairs(stale) do
      write(file[1], file[2], given.names)
    end
  end
end
