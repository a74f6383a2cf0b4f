--- Makes any bytes safe to show, or to write into JSON and XML.
local core = require "wick.core"

local escape = {}

local REPLACEMENT = "\239\191\189"

-- Code points that move the cursor, start an escape sequence or reorder what is shown.
local CONTROLS = {
  { 0x80, 0x9f },
  { 0x61c, 0x61c },
  { 0x200e, 0x200f },
  { 0x2028, 0x202e },
  { 0x2066, 0x2069 },
}

local ENTITIES = { ["&"] = "&amp;", ["<"] = "&lt;", [">"] = "&gt;", ['"'] = "&quot;" }

---@param character string one valid character of several bytes
---@return integer
local function code_point(character)
  local code = character:byte() % math.floor(2 ^ (7 - #character))
  for i = 2, #character do
    code = code * 64 + character:byte(i) % 64
  end
  return code
end

--- Changes what is outside ASCII. `change` gets each character with its code point, and bytes that
--- are not UTF-8 with none.
---@param raw string
---@param change fun(bytes: string, code: integer?): string
---@return string
local function map_wide(raw, change)
  return (
    raw:gsub("[\128-\255][\128-\191]*", function(run)
      local lead = run:byte()
      local first = run:sub(1, lead >= 0xf0 and 4 or lead >= 0xe0 and 3 or 2)
      if not core.is_utf8(first) then return change(run) end
      local rest = run:sub(#first + 1)
      return change(first, code_point(first)) .. (rest ~= "" and change(rest) or "")
    end)
  )
end

---@param byte string
---@return string
local function hex(byte) return ("\\x%02x"):format(byte:byte()) end

---@param bytes string
---@param code integer?
---@return string
local function hex_unless_printable(bytes, code)
  local is_printable = code ~= nil
  for _, range in ipairs(CONTROLS) do
    is_printable = is_printable and (code < range[1] or code > range[2])
  end
  return is_printable and bytes or (bytes:gsub(".", hex))
end

--- One line for a terminal, with `\xNN` for the bytes of controls and of what is not UTF-8.
---@param raw string
---@return string
function escape.line(raw) return map_wide(raw:gsub("[%z\1-\31\127]", hex), hex_unless_printable) end

--- The same, but it keeps line breaks and tabs.
---@param raw string
---@return string
function escape.lines(raw) return (raw:gsub("[^\n\t]+", escape.line)) end

--- A JSON string with its quotes. Each byte that is not UTF-8 becomes U+FFFD.
---@param raw string
---@return string
function escape.json(raw)
  local text = map_wide(raw, function(bytes, code) return code and bytes or REPLACEMENT:rep(#bytes) end)
    :gsub('["\\]', "\\%0")
    :gsub("[%z\1-\31]", function(byte) return ("\\u%04x"):format(byte:byte()) end)
  return '"' .. text .. '"'
end

--- Text for XML, in an element or between double quotes. What XML cannot hold becomes `\xNN`.
---@param raw string
---@return string
function escape.xml(raw)
  local text = map_wide(
    raw,
    function(bytes, code)
      return code and code ~= 0xfffe and code ~= 0xffff and bytes or (bytes:gsub(".", hex))
    end
  )
  return (
    text
      :gsub('[&<>"]', ENTITIES)
      :gsub("[\t\n\r]", function(byte) return ("&#%d;"):format(byte:byte()) end)
      :gsub("[%z\1-\31]", hex)
  )
end

return escape
