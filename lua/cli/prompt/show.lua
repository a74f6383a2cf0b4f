--- Results as text: tables as they would be typed, within limits of depth and size.
local arguments = require "wick.arguments"
local class = require "wick.class"
local core = require "wick.core"
local escape = require "wick.display.escape"
local locals = require "wick.cli.prompt.locals"
local terminal = require "wick.display.terminal"
local text = require "wick.display.text"
local tokens = require "wick.cli.prompt.tokens"

local show = {}

local MOST_DEPTH, MOST_VALUES = 5, 400
local MOST_ITEMS, MOST_INNER_ITEMS = 100, 20 -- of a list, and as many other keys
local MOST_INNER_LINES, MOST_INNER_ELEMENTS, LONGEST_INNER_STRING = 12, 16, 200
local USUAL_COLUMNS = 80

local STYLES = { number = "cyan", boolean = "yellow", ["nil"] = "dim" }
local ESCAPES = { ["\n"] = "\\n", ["\t"] = "\\t", ["\r"] = "\\r", ['"'] = '\\"', ["\\"] = "\\\\" }
local KEY_ORDER = { number = 1, string = 2, boolean = 3 }

--- The state of showing one result.
---@class wick.cli.Showing
---@field paint wick.display.Painter
---@field columns integer
---@field values_left integer
---@field open table<table, true> the tables that are being shown

---@param painted string
---@return integer
local function width_of(painted) return text.length((painted:gsub("\27%[%d+m", ""))) end

---@param raw string
---@return string
local function quoted(raw)
  local head = raw:sub(1, LONGEST_INNER_STRING)
  if #head < #raw then head = head:gsub("[\192-\255][\128-\191]*$", "") end
  local literal = '"' .. escape.line((head:gsub('[\n\t\r"\\]', ESCAPES))) .. '"'
  return #head == #raw and literal or ("%s... (%s bytes)"):format(literal, text.count(#raw))
end

---@param fn function
---@param is_inner boolean
---@return string
local function function_text(fn, is_inner)
  local inside = arguments.unguarded[fn] or fn
  local info, parameters = debug.getinfo(inside, "Su"), {}
  local is_ours = info.what == "C" or info.source:find "^=%[wick%]/"
  local entry = is_ours and not is_inner and require("wick.help.entries").find(fn)
  if entry and entry.kind ~= "class" and entry.signature then
    return "function " .. entry.signature
  end
  for i = 1, info.nparams do
    parameters[i] = debug.getlocal(inside, i) or "?"
  end
  if info.isvararg then parameters[#parameters + 1] = "..." end
  local source = text.name((info.short_src:gsub("^stdin#%d+$", "stdin")))
  local place = is_ours and "" or (" at %s:%d"):format(source, info.linedefined)
  return ("function(%s)%s"):format(table.concat(parameters, ", "), place)
end

---@param tensor wick.Tensor
---@param columns integer
---@param is_inner boolean
---@return string
local function tensor_text(tensor, columns, is_inner)
  local summary, has_data = core.describe(tensor)
  if is_inner and has_data and tensor:numel() > MOST_INNER_ELEMENTS then
    return ("tensor(%s%s)"):format(summary, tensor.requires_grad and ", requires_grad" or "")
  end
  local full = require("wick.printing").format(tensor, columns)
  local one_line = is_inner and full:gsub("%s+", " "):gsub("{ ", "{")
  return one_line and #one_line <= columns and one_line or full
end

--- What a value's `__tostring` gives. In a table it is cut short, and its failure spoils no more.
---@param value any
---@param is_inner boolean
---@return string
local function own_text(value, is_inner)
  if not is_inner then return escape.lines(tostring(value)) end
  local ok, own = pcall(tostring, value)
  if not ok and tostring(own):find "interrupted" then error(own, 0) end
  if not ok then return ("<__tostring failed: %s>"):format(text.name(own)) end
  local head = own:match("^" .. ("[^\n]*\n"):rep(MOST_INNER_LINES))
  return escape.lines(head and head .. "..." or own)
end

---@param a any
---@param b any
---@return boolean
local function comes_before(a, b)
  local rank_a, rank_b = KEY_ORDER[type(a)] or 4, KEY_ORDER[type(b)] or 4
  if rank_a ~= rank_b then return rank_a < rank_b end
  if rank_a <= KEY_ORDER.string then return a < b end
  return a == false and b == true
end

--- The first keys outside the list, in order, and how many there are in all.
---@param t table
---@param length integer of the list
---@param most integer
---@return any[]
---@return integer
local function first_keys(t, length, most)
  local keys, count = {}, 0
  for key in next, t do
    local is_listed = math.type(key) == "integer" and key >= 1 and key <= length
    if not is_listed and not rawequal(key, class.CLASS) and not rawequal(key, class.FIELDS) then
      local at = #keys + 1
      while at > 1 and comes_before(key, keys[at - 1]) do
        at = at - 1
      end
      table.insert(keys, at, key)
      keys[most + 1], count = nil, count + 1
    end
  end
  return keys, count
end

--- A line for each item, or full lines for a list of plain ones.
---@param items string[]
---@param columns integer
---@param is_list boolean
---@return string
local function in_lines(items, columns, is_list)
  local lines, fills = {}, is_list and not table.concat(items):find "[{\n]"
  for _, item in ipairs(items) do
    local longer = fills and #lines > 0 and lines[#lines] .. " " .. item .. ","
    if longer and width_of(longer) + 2 <= columns then
      lines[#lines] = longer
    else
      lines[#lines + 1] = item .. ","
    end
  end
  return "{\n  " .. table.concat(lines, "\n"):gsub("\n", "\n  ") .. "\n}"
end

local value_text

---@param t table
---@param showing wick.cli.Showing
---@param depth integer
---@param taken integer columns of its first line
---@return string
local function table_text(t, showing, depth, taken)
  local paint, most = showing.paint, depth == 0 and MOST_ITEMS or MOST_INNER_ITEMS
  if showing.open[t] then return paint("dim", "<cycle>") end
  if next(t) == nil then return "{}" end
  if depth >= MOST_DEPTH or showing.values_left <= 0 then return paint("dim", "{...}") end
  showing.open[t] = true
  local length = 0
  while rawget(t, length + 1) ~= nil do
    length = length + 1
  end

  local items, keys, key_count = {}, first_keys(t, length, most)
  local function add(count, item_text)
    local shown = 0
    while shown < math.min(count, most) and (showing.values_left > 0 or depth == 0) do
      shown = shown + 1
      items[#items + 1] = item_text(shown)
    end
    if shown == count then return end
    items[#items + 1] = paint("dim", ("... %s more"):format(text.count(count - shown)))
  end
  add(length, function(i) return value_text(rawget(t, i), showing, depth + 1, 0) end)
  add(key_count, function(i)
    local key = keys[i]
    local is_name = type(key) == "string" and key:find "^[%a_][%w_]*$" and not tokens.KEYWORDS[key]
    local label = is_name and text.name(key)
      or "[" .. value_text(key, showing, MOST_DEPTH, 0) .. "]"
    return label .. " = " .. value_text(rawget(t, key), showing, depth + 1, width_of(label) + 3)
  end)
  showing.open[t] = nil
  local flat, columns = "{" .. table.concat(items, ", ") .. "}", showing.columns - 2 * depth
  local fits = not flat:find "\n" and taken + width_of(flat) < columns
  return fits and flat or in_lines(items, columns, key_count == 0)
end

---@param value any
---@param showing wick.cli.Showing
---@param depth integer
---@param taken integer columns of its first line
---@return string
function value_text(value, showing, depth, taken)
  local kind, meta, paint = type(value), debug.getmetatable(value) or {}, showing.paint
  showing.values_left = showing.values_left - 1
  if kind == "string" then return paint("green", quoted(value)) end
  if STYLES[kind] then return paint(STYLES[kind], tostring(value)) end
  if kind == "function" then return paint("magenta", function_text(value, depth > 0)) end
  if core.is_tensor(value) then
    local rows = tensor_text(value, showing.columns - 2 * depth - taken, depth > 0)
    return (rows:gsub("\n ", "\n " .. (" "):rep(taken)))
  end
  if kind ~= "table" or rawget(meta, "__tostring") then return own_text(value, depth > 0) end

  local name = rawget(value, class.CLASS) and class.name_of(value) or rawget(meta, "__name")
  if name == "wick.compile" then
    return "compiled " .. value_text(rawget(value, "_fn"), showing, depth, taken)
  end
  local label = type(name) == "string" and text.name(name) .. " " or ""
  return label .. table_text(value, showing, depth, taken + #label)
end

--- A value as the prompt shows it, with a string in quotes.
---@param value any
---@return string
function show.text_of(value)
  local paint, columns = terminal.painter "stdout", terminal.size "stdout" or USUAL_COLUMNS
  return value_text(
    value,
    { paint = paint, columns = columns, values_left = MOST_VALUES, open = {} },
    0,
    0
  )
end

--- Prints an entry's results, and makes the first of them `_`. Strings are bare, as in `lua`.
---@param ... any
function show.results(...)
  local texts = table.pack(...)
  if texts.n == 0 then return end
  if texts[1] ~= nil then locals.set_last_result(texts[1]) end
  local is_tall = false
  for i = 1, texts.n do
    local value = texts[i]
    if type(value) ~= "string" then
      texts[i] = show.text_of(value)
      is_tall = is_tall or texts[i]:find "\n" ~= nil
    elseif terminal.size "stdout" then
      texts[i] = escape.lines(value)
    end
  end
  local write_line = rawget(_G, "print") -- as in lua, the user may replace it
  if type(write_line) ~= "function" then write_line = print end
  write_line(table.concat(texts, is_tall and "\n" or "\t"))
end

return show
