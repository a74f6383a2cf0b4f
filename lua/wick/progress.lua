--- A progress bar with the rate and the time left.
local arguments = require "wick.arguments"
local core = require "wick.core"
local terminal = require "wick.display.terminal"

local REDRAW_SECONDS = 0.1
local WIDEST_BAR, NARROWEST_BAR = 30, 5
local EIGHTHS = { "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█" }
local CHARACTER = "[^\128-\191][\128-\191]*"

--- The bar that a loop over `wick.progress` gets.
---@class wick.ProgressBar
---@field package total number
---@field package done integer
---@field package label string?
---@field package unit string
---@field package values table<string, string>
---@field package started number?
---@field package drawn number? when it was last drawn on a terminal
---@field package closed boolean?
local Bar = {}
Bar.__index = Bar

---@param seconds number
---@return string
local function format_time(seconds)
  local whole = math.floor(math.min(seconds, 1e9) + 0.5)
  local hours, minutes = math.floor(whole / 3600), math.floor(whole / 60) % 60
  return (hours > 0 and hours .. ":" or "") .. ("%02d:%02d"):format(minutes, whole % 60)
end

---@param rate number steps a second
---@param unit string
---@return string
local function format_rate(rate, unit)
  if rate < 1 then return ("%.1f s/%s"):format(1 / rate, unit) end
  return (rate < 100 and "%.1f %s/s" or "%.0f %s/s"):format(rate, unit)
end

---@param value any
---@return string
local function format_value(value)
  if type(value) == "userdata" and value.item then value = value:item() end
  if type(value) ~= "number" then return tostring(value) end
  return (value % 1 == 0 and math.abs(value) < 1e15 and "%.0f" or "%.4g"):format(value)
end

---@param fraction number
---@param width integer
---@return string
local function format_gauge(fraction, width)
  local full, part = math.floor(fraction * width), math.floor(fraction * width * 8) % 8
  if not terminal.reads_utf8() then return ("#"):rep(full) .. (" "):rep(width - full) end
  return EIGHTHS[8]:rep(full)
    .. (EIGHTHS[part] or "")
    .. (" "):rep(width - full - math.min(part, 1))
end

--- The text after the gauge: steps, times, rate and the user's values.
---@param bar wick.ProgressBar
---@param elapsed number
---@return string
local function format_figures(bar, elapsed)
  local timing = format_time(elapsed)
  if bar.done > 0 and elapsed > 0 then
    local rate = bar.done / elapsed
    if not bar.closed then timing = timing .. "<" .. format_time((bar.total - bar.done) / rate) end
    timing = timing .. ", " .. format_rate(rate, bar.unit)
  end
  local values = {}
  for name, text in pairs(bar.values) do
    values[#values + 1] = " " .. name .. "=" .. text
  end
  table.sort(values)
  return ("%.0f/%.0f [%s]%s"):format(bar.done, bar.total, timing, table.concat(values))
end

---@param bar wick.ProgressBar
---@param now number
---@param columns integer? the terminal's width; without one there is no gauge
---@return string
local function format_line(bar, now, columns)
  local fraction = bar.total > 0 and bar.done / bar.total or 1
  local percent = bar.total > 0 and math.floor(100 * bar.done / bar.total) or 100
  local left = ("%s%3d%% "):format(bar.label and bar.label .. " " or "", percent)
  local right = format_figures(bar, now - bar.started)
  if columns then
    local _, used = (left .. "|| " .. right):gsub(CHARACTER, "")
    local width = math.min(columns - 1 - used, WIDEST_BAR)
    if width >= NARROWEST_BAR then left = left .. "|" .. format_gauge(fraction, width) .. "| " end
  end
  -- A line that wraps or breaks could not be drawn over.
  local room = columns or math.huge
  return (
    (left .. right):gsub("%c", " "):gsub(CHARACTER, function()
      room = room - 1
      return room <= 0 and ""
    end)
  )
end

---@param bar wick.ProgressBar
---@param now number
local function redraw(bar, now)
  bar.drawn = now
  io.stderr:write("\r" .. format_line(bar, now, (terminal.size "stderr")) .. "\27[K")
end

--- Lua 5.4 also calls this when `break` or an error leaves the loop.
---@param bar wick.ProgressBar
---@param problem any
local function close(bar, problem)
  if bar.closed or not bar.started then return end
  bar.closed = true
  if bar.drawn then
    redraw(bar, core.clock())
    io.stderr:write "\n"
  elseif problem == nil then
    io.stderr:write(format_line(bar, core.clock()) .. "\n")
  end
end
Bar.__close = close

---@param bar wick.ProgressBar
---@param done integer
---@return integer? step
---@return wick.ProgressBar? bar
local function advance(bar, done)
  bar.done = done
  if not bar.started then
    bar.started = core.clock()
    if terminal.size "stderr" then redraw(bar, bar.started) end
  end
  if done >= bar.total then return close(bar) end
  local now = bar.drawn and core.clock()
  if now and now - bar.drawn >= REDRAW_SECONDS then redraw(bar, now) end
  return done + 1, bar
end

--- Shows named values, such as the loss, after the bar. Each stays until it is set again.
---@param values table<string, any> numbers, strings or one-element tensors
function Bar:set(values)
  if getmetatable(self) ~= Bar then arguments.needs_colon("set", "bar") end
  if type(values) ~= "table" then
    error("progress: set expects a table of named values, got " .. type(values), 2)
  end
  for name, value in pairs(values) do
    self.values[tostring(name)] = format_value(value)
  end
end

--- Counts from 1 to `total` in a `for` loop, behind a bar on stderr; the loop also gets the bar.
--- When stderr is not a terminal, only a last line is written.
---@param total integer
---@param options {label: string?, unit: string?}? `unit` is what the rate calls a step
---@return fun(bar: wick.ProgressBar, done: integer): integer?, wick.ProgressBar
---@return wick.ProgressBar
---@return integer
---@return wick.ProgressBar
local function progress(total, options)
  if type(total) ~= "number" or total < 0 or total % 1 ~= 0 then
    local got = type(total) == "number" and tostring(total) or type(total)
    error("progress: total must be a whole number that is not negative, got " .. got, 2)
  end
  if options ~= nil and type(options) ~= "table" then
    error("progress: options must be a table, got " .. type(options), 2)
  end
  local bar = setmetatable({ total = total, done = 0, unit = "it", values = {} }, Bar)
  for name, value in pairs(options or {}) do
    if name ~= "label" and name ~= "unit" then
      core.unknown_option("progress", tostring(name), { "label", "unit" })
    end
    bar[name] = tostring(value)
  end
  return advance, bar, 0, bar
end

return progress
