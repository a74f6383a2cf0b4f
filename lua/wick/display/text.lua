--- Names, amounts and tables as text for a terminal. A name may come out of a stranger's file.
local arguments = require "wick.arguments"
local escape = require "wick.display.escape"

local text = {}

local LONGEST_NAME = 120
local CHARACTER = "[^\128-\191][\128-\191]*"

--- How many characters a line of UTF-8 has.
---@param line string
---@return integer
function text.length(line) return select(2, line:gsub(CHARACTER, "")) end

--- A name on one safe line, without its middle if it has more than `longest` characters.
---@param raw any
---@param longest integer?
---@return string
function text.name(raw, longest)
  local name = escape.line(tostring(raw))
  local length, kept = text.length(name), longest or LONGEST_NAME
  if length <= kept then return name end
  local half, at = math.floor(kept / 2), 0
  return (
    name:gsub(CHARACTER, function(character)
      at = at + 1
      return at == half + 1 and "..." or (at <= half or at > length - half) and character or ""
    end)
  )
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
  return arguments.number_text(amount, "%." .. decimals .. "f ") .. units[unit]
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

--- Rows of safe text as lines with aligned columns. `alignment` has "l" or "r" for each.
---@param alignment string
---@param rows string[][]
---@return string[]
function text.columns(alignment, rows)
  local widths, lines = {}, {}
  for _, row in ipairs(rows) do
    for i, cell in ipairs(row) do
      widths[i] = math.max(widths[i] or 0, text.length(cell))
    end
  end
  for at, row in ipairs(rows) do
    local cells = {}
    for i, cell in ipairs(row) do
      local gap = (" "):rep(widths[i] - text.length(cell))
      cells[i] = alignment:sub(i, i) == "r" and gap .. cell or i < #row and cell .. gap or cell
    end
    lines[at] = table.concat(cells, "  ")
  end
  return lines
end

--- Prints a heading, and indented columns under it.
---@param heading string
---@param alignment string
---@param rows string[][]
function text.print_section(heading, alignment, rows)
  io.stdout:write(heading, "\n")
  for _, line in ipairs(text.columns(alignment, rows)) do
    io.stdout:write("  ", line, "\n")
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
