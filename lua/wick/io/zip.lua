--- Zip archives, stored or deflated, as NumPy and PyTorch write them.
local core = require "wick.core"
local elements = require "wick.io.elements"
local sources = require "wick.io.source"

---@class wick.ZipMember
---@field name string
---@field header integer the offset of its local header
---@field offset integer of its data
---@field packed_size integer
---@field size integer
---@field is_deflated boolean
---@field crc integer?

---@class wick.Zip
---@field source wick.Source
---@field request wick.LoadRequest
---@field fetch wick.Fetch
---@field members wick.ZipMember[] in the order of their data
---@field named table<string, wick.ZipMember>

local zip = { MOST_MEMBERS = 250000 }

local HEADER, ENTRY, END, END64, LOCATOR = "PK\3\4", "PK\1\2", "PK\5\6", "PK\6\6", "PK\6\7"
local HEADER_SIZE, ENTRY_SIZE, END_SIZE, END64_SIZE, LOCATOR_SIZE = 30, 46, 22, 56, 20
local FULL16, FULL32 = 65535, 4294967295 -- a full field sends the reader to its zip64 form
local STORED, DEFLATED = 0, 8
local ZIP64_TAG, ZIP64_VERSION, UTF8_NAMES, FIRST_DATE = 1, 45, 2048, 33
local BEST_RATIO = 1032 -- deflate spends at least two bits on a match of 258 bytes

---@param source wick.Source
---@param name string
---@param format string
---@param ... any
local function fail_member(source, name, format, ...)
  source:fail('member "%s": %s', sources.shown(name), format:format(...))
end

---@param source wick.Source
---@param offset integer
---@return integer
local function size64(source, offset)
  local size = source:number(offset, "<u8")
  if not elements.is_count(size) then source:fail "its zip directory has an impossible size" end
  return size
end

---@param source wick.Source
---@return integer count, integer offset
local function find_directory(source)
  local start = math.max(source:size() - END_SIZE - FULL16, 0)
  local found = source:read(start, source:size() - start):match("^.*()" .. END .. ("."):rep(18))
  if not found then source:fail "it is truncated: it has no zip directory at its end" end
  local at = start + found - 1
  if at < LOCATOR_SIZE or source:read(at - LOCATOR_SIZE, 4) ~= LOCATOR then
    return source:number(at + 10, "<u2"), source:number(at + 16, "<u4")
  end
  at = size64(source, at - LOCATOR_SIZE + 8)
  if source:read(at, 4) ~= END64 then source:fail "its zip directory is damaged" end
  return size64(source, at + 32), size64(source, at + 48)
end

---@param source wick.Source
---@param member table
---@param at integer the start of its extra fields
---@param stop integer
local function widen_sizes(source, member, at, stop)
  while at + 4 <= stop and source:number(at, "<u2") ~= ZIP64_TAG do
    at = at + 4 + source:number(at + 2, "<u2")
  end
  at = at + 4
  for _, field in ipairs { "size", "packed_size", "header" } do
    if member[field] == FULL32 and at + 8 <= stop then
      member[field], at = size64(source, at), at + 8
    end
  end
end

---@param source wick.Source
---@param at integer
---@return wick.ZipMember member, integer next
local function read_entry(source, at)
  if source:read(at, 4) ~= ENTRY then source:fail "its zip directory is damaged" end
  local name = source:read(at + ENTRY_SIZE, source:number(at + 28, "<u2"))
  local method = source:number(at + 10, "<u2")
  if source:number(at + 8, "<u2") % 2 == 1 then fail_member(source, name, "it is encrypted") end
  if method ~= STORED and method ~= DEFLATED then
    fail_member(source, name, "it is packed by method %d; only deflate is read", method)
  end
  local member = {
    name = name,
    is_deflated = method == DEFLATED,
    crc = source:number(at + 16, "<u4"),
    packed_size = source:number(at + 20, "<u4"),
    size = source:number(at + 24, "<u4"),
    header = source:number(at + 42, "<u4"),
  }
  local extra = at + ENTRY_SIZE + #name
  local comment = extra + source:number(at + 30, "<u2")
  widen_sizes(source, member, extra, comment)
  local size, packed = member.size, member.packed_size
  if size / BEST_RATIO > packed or method == STORED and size ~= packed then
    fail_member(source, name, "it claims %.0f bytes, which its %.0f cannot hold", size, packed)
  end
  return member, comment + source:number(at + 32, "<u2")
end

--- No byte may serve two members, or a small file could unpack to any size.
---@param source wick.Source
---@param members wick.ZipMember[]
---@param directory integer
local function place_members(source, members, directory)
  table.sort(members, function(a, b) return a.header < b.header end)
  for i, member in ipairs(members) do
    local at, following = member.header, members[i + 1]
    if source:read(at, 4) ~= HEADER then fail_member(source, member.name, "it has no header") end
    member.offset = at + HEADER_SIZE + source:number(at + 26, "<u2") + source:number(at + 28, "<u2")
    if member.offset + member.packed_size > (following and following.header or directory) then
      local other = following and "the next member" or "the zip directory"
      fail_member(source, member.name, "it overlaps %s", other)
    end
  end
end

--- Checks the whole directory, and reads no member.
---@param source wick.Source
---@param request wick.LoadRequest
---@return wick.Zip
function zip.open(source, request)
  local count, directory = find_directory(source)
  if count > zip.MOST_MEMBERS then
    source:fail("it has %.0f members; the limit is %d", count, zip.MOST_MEMBERS)
  end
  local members, named, at = {}, {}, directory
  for i = 1, count do
    members[i], at = read_entry(source, at)
    local name = members[i].name
    if named[name] then fail_member(source, name, "there are two of that name") end
    named[name] = members[i]
  end
  place_members(source, members, directory)
  local fetch = elements.fetcher(source, request.mmap)
  return { source = source, request = request, fetch = fetch, members = members, named = named }
end

--- A member's bytes as uint8 elements, and their offset in those. Mapped ones go unchecked, since
--- a checksum would read every page.
---@param archive wick.Zip
---@param member wick.ZipMember
---@return wick.Tensor raw, integer offset
function zip.read(archive, member)
  local raw, offset, problem
  if member.is_deflated then
    raw, problem = core.inflate(archive.source, member.offset, member.packed_size, member.size)
    if not raw then fail_member(archive.source, member.name, "%s", problem) end
  else
    raw, offset = archive.fetch(member.offset, member.size)
  end
  local is_checked = member.crc and raw:numel() == member.size
  if is_checked and core.crc32(archive.request.name, { raw }) ~= member.crc then
    fail_member(archive.source, member.name, "it is damaged: its checksum is wrong")
  end
  return raw, offset or 0
end

---@param archive wick.Zip
---@param member wick.ZipMember
---@return string
function zip.read_string(archive, member)
  local raw, offset = zip.read(archive, member)
  return elements.to_string(raw, offset, member.size)
end

--- Little-endian numbers, each as wide as its digit in `widths` says.
---@param widths string
---@param ... integer
---@return string
local function fields(widths, ...)
  local bytes = {}
  for i, number in ipairs { ... } do
    for _ = 1, tonumber(widths:sub(i, i)) do
      bytes[#bytes + 1], number = string.char(number % 256), math.floor(number / 256)
    end
  end
  return table.concat(bytes)
end

---@param pieces any[] strings and tensors
---@return integer
local function size_of(pieces)
  local size = 0
  for _, piece in ipairs(pieces) do
    size = size + (type(piece) == "string" and #piece or piece:numel() * piece:element_size())
  end
  return size
end

--- The pieces of an archive. All sizes are zip64, so that large files need no code of their own.
---@param name string the function that the user called
---@param members {name: string, pieces: (string|wick.Tensor)[]}[]
---@param compress boolean
---@return (string|wick.Tensor)[]
function zip.pack(name, members, compress)
  local file, entries, at = {}, {}, 0
  for i, member in ipairs(members) do
    local pieces, crc = member.pieces, core.crc32(name, member.pieces)
    if compress then pieces = { core.deflate(name, pieces) } end
    local method, sizes =
      compress and DEFLATED or STORED, { size_of(member.pieces), size_of(pieces) }
    local common = fields("22222", ZIP64_VERSION, UTF8_NAMES, method, 0, FIRST_DATE)
      .. fields("4442", crc, FULL32, FULL32, #member.name)
    local extra = fields("2288", ZIP64_TAG, 16, sizes[1], sizes[2])
    local header = HEADER .. common .. fields("2", #extra) .. member.name .. extra
    extra = fields("22888", ZIP64_TAG, 24, sizes[1], sizes[2], at)
    local place = fields("222244", #extra, 0, 0, 0, 0, FULL32)
    entries[i] = ENTRY .. fields("2", ZIP64_VERSION) .. common .. place .. member.name .. extra
    file[#file + 1], at = header, at + #header + sizes[2]
    for _, piece in ipairs(pieces) do
      file[#file + 1] = piece
    end
  end
  local directory, count = table.concat(entries), #members
  local short = math.min(count, FULL16)
  local size, start = math.min(#directory, FULL32), math.min(at, FULL32)
  -- An empty archive is known by the record that it starts with.
  if count > 0 then
    file[#file + 1] = directory
      .. (END64 .. fields("82244", END64_SIZE - 12, ZIP64_VERSION, ZIP64_VERSION, 0, 0))
      .. fields("8888", count, count, #directory, at)
      .. (LOCATOR .. fields("484", 0, at + #directory, 1))
  end
  file[#file + 1] = END .. fields("2222442", 0, 0, short, short, size, start, 0)
  return file
end

return zip
