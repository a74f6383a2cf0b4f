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
---@field package total number? unknown for some iterators
---@field package done integer
---@field package label string?
---@field package unit string
---@field package values table<string, string>
---@field package started number?
---@field package drawn number? when it was last drawn on a terminal
---@field package closed boolean?
---@field package inner any what a loop over the wrapped iterator would have closed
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
    if bar.total and not bar.closed then
      timing = timing .. "<" .. format_time((bar.total - bar.done) / rate)
    end
    timing = timing .. ", " .. format_rate(rate, bar.unit)
  end
  local values = {}
  for name, text in pairs(bar.values) do
    values[#values + 1] = " " .. name .. "=" .. text
  end
  table.sort(values)
  local steps = ("%.0f"):format(bar.done) .. (bar.total and ("/%.0f"):format(bar.total) or "")
  return ("%s [%s]%s"):format(steps, timing, table.concat(values))
end

---@param bar wick.ProgressBar
---@param now number
---@param columns integer? the terminal's width; without one there is no gauge
---@return string
local function format_line(bar, now, columns)
  local total = bar.total or 0
  local fraction = total > 0 and bar.done / total or 1
  local percent = total > 0 and math.floor(100 * bar.done / total) or 100
  local left = (bar.label and bar.label .. " " or "")
    .. (bar.total and ("%3d%% "):format(percent) or "")
  local right = format_figures(bar, now - bar.started)
  if columns and bar.total then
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
  local inner = bar.inner
  bar.inner = nil
  if inner then getmetatable(inner).__close(inner, problem) end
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
local function start(bar)
  bar.started = core.clock()
  if terminal.size "stderr" then redraw(bar, bar.started) end
end

---@param bar wick.ProgressBar
local function refresh(bar)
  local now = bar.drawn and core.clock()
  if now and now - bar.drawn >= REDRAW_SECONDS then redraw(bar, now) end
end

---@param bar wick.ProgressBar
---@param done integer
---@return integer? step
---@return wick.ProgressBar? bar
local function advance(bar, done)
  bar.done = done
  if not bar.started then start(bar) end
  if done >= bar.total then return close(bar) end
  refresh(bar)
  return done + 1, bar
end

--- An iterator that gives what another does, and then the bar.
---@param bar wick.ProgressBar
---@param step function
---@param state any
---@param control any
---@param inner any
---@return function
local function follow(bar, step, state, control, inner)
  bar.inner = inner and (getmetatable(inner) or {}).__close and inner or nil
  local function pass_on(...)
    control = ...
    if control == nil then return close(bar) end
    if bar.total and bar.done >= bar.total then bar.total = nil end -- it was too low
    refresh(bar)
    local given, count = { ... }, select("#", ...) + 1
    given[count] = bar
    return (table.unpack or unpack)(given, 1, count)
  end
  return function()
    if bar.started then
      bar.done = bar.done + 1
    else
      start(bar)
    end
    return pass_on(step(state, control))
  end
end

--- Does what `print` does, above the bar rather than over it.
---@param ... any
function Bar:print(...)
  if getmetatable(self) ~= Bar then arguments.needs_colon("print", "bar") end
  local is_shown = self.drawn and not self.closed
  if is_shown then io.stderr:write "\r\27[K" end
  print(...)
  io.stdout:flush()
  if is_shown then redraw(self, core.clock()) end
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

---@param total any
local function expect_total(total)
  if type(total) == "number" and total >= 0 and total % 1 == 0 then return end
  local got = type(total) == "number" and tostring(total) or type(total)
  arguments.fail("progress", "total must be a whole number that is not negative, got %s", got)
end

---@param total number?
---@param options any
---@return wick.ProgressBar
local function new_bar(total, options)
  if options ~= nil and type(options) ~= "table" then
    arguments.fail("progress", "options must be a table, got %s", type(options))
  end
  local bar = setmetatable({ total = total, done = 0, unit = "it", values = {} }, Bar)
  for name, value in pairs(options or {}) do
    if name == "total" then
      expect_total(value)
      bar.total = value
    elseif name == "label" or name == "unit" then
      bar[name] = tostring(value)
    else
      core.unknown_option("progress", tostring(name), { "label", "unit", "total" })
    end
  end
  return bar
end

--- Shows a bar on stderr during a `for` loop: from 1 to a number, over a list as `ipairs` does, over
--- a tensor or another object with `iter`, or over an iterator. The loop gets the bar after its own
--- values. When stderr is not a terminal, only a last line is written.
---@param steps integer|table|wick.Tensor|function
---@param ... any by name a `label`; `unit`, which is what the rate calls a step; and an iterator's `total`
---@return function
---@return wick.ProgressBar
---@return integer
---@return wick.ProgressBar
local function progress(steps, ...)
  ---@cast steps any
  local step = advance ---@type function
  local bar
  local is_object = type(steps) == "table" or core.is_tensor(steps)
  if type(steps) == "function" and select("#", ...) == 1 and arguments.is_options((...)) then
    bar = new_bar(nil, ...)
    step = follow(bar, steps)
  elseif type(steps) == "function" then
    bar = new_bar()
    step = follow(bar, steps, ...)
  elseif is_object and type(steps.iter) == "function" then
    local has_length = core.is_tensor(steps) or (getmetatable(steps) or {}).__len
    bar =
      new_bar(type(steps.len) == "function" and steps:len() or has_length and #steps or nil, ...)
    step = follow(bar, steps:iter())
  elseif is_object then
    if steps[1] == nil and next(steps) ~= nil then
      arguments.fail("progress", "the table is no list; give pairs(t) to walk its fields")
    end
    bar = new_bar(#steps, ...)
    step = follow(bar, ipairs(steps))
  else
    expect_total(steps)
    bar = new_bar(steps, ...)
    if bar.total ~= steps then arguments.fail("progress", "total is given twice") end
  end
  return step, bar, 0, bar
end

return progress
