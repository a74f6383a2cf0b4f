--- Reads MXNet's parameter files: a list of arrays, and then none or all of their names.
local DTYPES = require("wick.io.mxnet.attributes").DTYPES
local sources = require "wick.io.source"

local mxnet = {}

local LIST_MAGIC = 0x112
-- An array of the oldest kind starts with its number of dims instead.
local VERSIONS = { [0xF993FAC8] = 1, [0xF993FAC9] = 2, [0xF993FACA] = 3 }
local SPARSE = { "row_sparse", "csr" }
local MOST_DIMS, MOST_ARRAYS = 8, 250000

---@param source wick.Source
---@param take fun(format: string): any the next number
---@param position integer
---@return integer[]? nil for an array that was never set, of which nothing follows
local function read_shape(source, take, position)
  local first = take "<u4"
  local version = VERSIONS[first] or 0
  local storage = version >= 2 and take "<i4" or 0
  if SPARSE[storage] then
    local message = 'array %d is sparse (%s); save it after tostype("default")'
    source:fail(message, position, SPARSE[storage])
  end
  if storage > 0 then source:fail("array %d has the unknown storage type %d", position, storage) end
  local ndim, shape = version > 0 and take "<i4" or first, {}
  if ndim == (version == 3 and -1 or 0) then return nil end
  if ndim < 0 or ndim > MOST_DIMS then
    source:fail("array %d has %d dims; the limit is %d", position, ndim, MOST_DIMS)
  end
  for dim = 1, ndim do
    shape[dim] = take(version > 0 and "<i8" or "<u4")
  end
  return shape
end

--- The arrays by name, or as a list if they have none.
---@param source wick.Source
---@return table<any, wick.Tensor>
function mxnet.load(source)
  if source:size() < 8 or source:number(0, "<i8") ~= LIST_MAGIC then
    sources.mistaken(source, "an MXNet parameter file")
  end
  local at = 16
  local function take(format)
    local number = source:number(at, format)
    at = at + tonumber(format:sub(3))
    return number
  end
  local count, arrays = take "<i8", {}
  if count < 0 or count > MOST_ARRAYS then
    source:fail("it claims %d arrays; the limit is %d", count, MOST_ARRAYS)
  end
  for i = 1, count do
    local shape, code = read_shape(source, take, i), 0
    if shape then
      at = at + 8 -- the device that it was on
      code = take "<i4"
    end
    if not DTYPES[code] then source:fail("array %d has the unknown dtype %d", i, code) end
    arrays[i] = source:tensor(at, DTYPES[code], shape or { 0 })
    at = at + arrays[i]:numel() * arrays[i]:element_size()
  end
  local name_count, named = take "<i8", {}
  if name_count == 0 then return arrays end
  if name_count ~= count then source:fail("it has %d arrays and %d names", count, name_count) end
  for _, array in ipairs(arrays) do
    local length = take "<i8"
    local full = source:read(at, length)
    local name = full:match "^arg:(.*)" or full:match "^aux:(.*)" or full
    if named[name] then source:fail('two arrays are named "%s"', sources.shown(name)) end
    named[name], at = array, at + length
  end
  return named
end

return mxnet
