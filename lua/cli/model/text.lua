--- Text for a terminal, which may hold names out of a stranger's file.
local text = {}

local LONGEST_NAME = 120

-- Code points that move the cursor, start an escape sequence or reorder what is shown.
local CONTROLS = {
  { 0, 0x1f },
  { 0x7f, 0x9f },
  { 0x61c, 0x61c },
  { 0x200e, 0x200f },
  { 0x2028, 0x202e },
  { 0x2066, 0x2069 },
}

---@param byte string
---@return string
local function escape(byte) return ("\\x%02x"):format(byte:byte()) end

---@param character string
---@return string?
local function escape_control(character)
  local is_control = utf8.len(character) ~= 1
  local code = not is_control and utf8.codepoint(character)
  for _, range in ipairs(code and CONTROLS or {}) do
    is_control = is_control or (code >= range[1] and code <= range[2])
  end
  return is_control and character:gsub(".", escape) or nil
end

--- One line, with `\xNN` for the bytes of controls and of what is not UTF-8.
---@param raw string
---@return string
function text.line(raw)
  return (raw:gsub("[%z\1-\31\127]", escape):gsub("[\128-\255][\128-\191]*", escape_control))
end

--- The same for a name, which loses its middle if it is very long.
---@param raw any
---@return string
function text.name(raw)
  local name = text.line(tostring(raw))
  if utf8.len(name) <= LONGEST_NAME then return name end
  local half = LONGEST_NAME / 2
  return name:sub(1, utf8.offset(name, half + 1) - 1) .. "..." .. name:sub(utf8.offset(name, -half))
end

return text
