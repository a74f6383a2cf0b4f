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

--- A whole number with commas.
---@param number number
---@return string
function text.count(number)
  return (("%.0f"):format(number):reverse():gsub("%d%d%d", "%0,"):reverse():gsub("^,", ""))
end

---@param amount number
---@param step number from one unit to the next
---@param units string[]
---@return string
local function in_units(amount, step, units)
  local unit = 1
  while amount >= 999.5 and units[unit + 1] do
    amount, unit = amount / step, unit + 1
  end
  local decimals = (unit == 1 or amount >= 99.95) and 0 or amount >= 9.995 and 1 or 2
  return ("%." .. decimals .. "f %s"):format(amount, units[unit])
end

---@param bytes number
---@return string
function text.bytes(bytes) return in_units(bytes, 1024, { "B", "KiB", "MiB", "GiB", "TiB" }) end

---@param seconds number
---@return string
function text.time(seconds) return in_units(seconds * 1e9, 1000, { "ns", "us", "ms", "s" }) end

---@param item {dtype: string, shape: (integer|string)[]}
---@return string
function text.type_of(item)
  local sizes = {}
  for i, size in ipairs(item.shape) do
    sizes[i] = text.name(size)
  end
  return ("%s [%s]"):format(item.dtype, table.concat(sizes, ", "))
end

--- Prints a heading, and rows of safe text in columns. `alignment` has "l" or "r" for each.
---@param heading string
---@param alignment string
---@param rows string[][]
function text.print_section(heading, alignment, rows)
  local widths = {}
  for _, row in ipairs(rows) do
    for i, cell in ipairs(row) do
      widths[i] = math.max(widths[i] or 0, utf8.len(cell) or #cell)
    end
  end
  io.stdout:write(heading, "\n")
  for _, row in ipairs(rows) do
    local cells = {}
    for i, cell in ipairs(row) do
      local gap = (" "):rep(widths[i] - (utf8.len(cell) or #cell))
      cells[i] = alignment:sub(i, i) == "r" and gap .. cell or i < #row and cell .. gap or cell
    end
    io.stdout:write("  ", table.concat(cells, "  "), "\n")
  end
end

--- Prints the names and types of inputs or outputs.
---@param heading string
---@param ports wick.Port[]
function text.print_ports(heading, ports)
  local rows = {}
  for i, port in ipairs(ports) do
    rows[i] = { text.name(port.name), text.type_of(port) }
  end
  text.print_section(#rows > 0 and heading or heading .. ": none", "ll", rows)
end

return text
