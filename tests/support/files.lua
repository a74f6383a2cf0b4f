-- For tests of files: making them by hand, and judging what comes back.
local core = require "wick.core"
local shell = require "tests.support.shell"
local wick = require "wick"

local files = { fixtures = shell.root .. "/tests/fixtures/" }

local function little_endian(number, width)
  local bytes = {}
  for i = 1, width do
    bytes[i] = string.char(number % 256)
    number = math.floor(number / 256)
  end
  return table.concat(bytes)
end

files.little_endian = little_endian

function files.safetensors(header, data, stated_size)
  return little_endian(stated_size or #header, 8) .. header .. (data or "")
end

--- A file of ours with that JSON under "wick.KEY", and perhaps tensors.
function files.structured(key, json, tensors, data)
  local quoted = json:gsub('[\\"]', "\\%0"):gsub("\n", " ")
  local header = '{"__metadata__":{"wick.format":"1","wick.%s":"%s"}%s}'
  return files.safetensors(header:format(key, quoted, tensors and "," .. tensors or ""), data)
end

--- A zip archive of strings, given as a name and then its contents.
function files.zip(list, compress)
  local members = {}
  for i = 1, #list, 2 do
    members[#members + 1] = { name = list[i], pieces = { list[i + 1] } }
  end
  return core.write_file("zip", nil, require("wick.io.zip").pack("zip", members, compress))
end

function files.idx(code, shape, data)
  local parts = { string.char(0, 0, code, #shape) }
  for i, size in ipairs(shape) do
    parts[i + 1] = little_endian(size, 4):reverse()
  end
  return table.concat(parts) .. data
end

--- Calls `fn`, which must raise one line that holds each of the texts.
function files.refused(texts, fn, ...)
  local ok, message = pcall(fn, ...)
  if ok then error("it did not raise", 2) end
  for _, text in ipairs(type(texts) == "table" and texts or { texts }) do
    if not message:find(text, 1, true) then error(("no %q in: %s"):format(text, message), 2) end
  end
  if message:find "%c" then error("not one line: " .. message, 2) end
end

--- Raises unless two values are the same to the bit.
function files.same(actual, expected, place)
  place = place or "value"
  assert(type(actual) == type(expected), place .. " is a " .. type(actual))
  if core.is_tensor(expected) then
    assert(core.describe(actual) == core.describe(expected), place .. ": " .. core.describe(actual))
    assert(actual:tobytes() == expected:tobytes(), place .. " has other elements")
  elseif type(expected) == "table" then
    for key in pairs(actual) do
      assert(expected[key] ~= nil, place .. " has a stray " .. tostring(key))
    end
    for key, item in pairs(expected) do
      files.same(actual[key], item, place .. "." .. tostring(key))
    end
  elseif expected ~= expected then
    assert(actual ~= actual, place .. " is not NaN")
  else
    assert(actual == expected and tostring(actual) == tostring(expected), place .. " differs")
  end
end

local settled_bytes = require("wick.testing.modes").settled_bytes

--- What `fn` gives, and the bytes of tensor data that this holds.
function files.measured(fn, ...)
  settled_bytes()
  local before = wick.memory_stats().live_bytes
  local value = fn(...)
  settled_bytes()
  return value, wick.memory_stats().live_bytes - before
end

--- Fails each allocation of `fn` in turn. It must raise or succeed, and leak nothing.
function files.survives_failed_allocations(fn)
  fn()
  local before, raised = settled_bytes(), 0
  for nth = 1, math.huge do
    core.fail_allocation(nth)
    local ok, message = pcall(function() fn() end)
    if core.fail_allocation(0) > 0 then break end
    assert(ok or message:find "out of memory", message)
    raised = raised + (ok and 0 or 1)
  end
  assert(raised > 0, "no failure was reported")
  assert(settled_bytes() == before, "memory leaked")
end

return files
