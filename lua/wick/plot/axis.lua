--- An axis: its range, where a value lies on it, and its ticks.
local wick = require "wick"

local axis = {}

local LARGEST = 1.7976931348623157e308
-- Ticks could not be told apart in a range under these: beside its ends, and at all.
local NARROWEST, SMALLEST = 1e-14, 1e-305

--- On a log axis, `low` and `high` are exponents.
---@class wick.plot.Axis
---@field low number
---@field high number
---@field is_log boolean?
---@field is_whole boolean? it has ticks only at whole numbers
---@field is_reversed boolean?

---@alias wick.plot.Tick {at: number, label: string}

--- `string.format`, whatever decimal mark the host's locale has.
---@param format string for one number
---@param number number
---@return string
function axis.format(format, number) return (format:format(number):gsub("[^%de+-]+", ".")) end

--- The least and greatest finite elements of some tensors, if there are any.
---@param tensors wick.Tensor[]
---@return number?, number?
function axis.extent(tensors)
  local least, most
  for _, tensor in ipairs(tensors) do
    local finite = tensor:masked_select(tensor:isfinite())
    if #finite > 0 then
      least = math.min(least or math.huge, finite:min():item())
      most = math.max(most or -math.huge, finite:max():item())
    end
  end
  return least, most
end

--- A range over the data, with a margin at each end that has no limit.
---@param least number?
---@param most number?
---@param limits {low: number?, high: number?, is_log: boolean?}
---@param margin number a share of the range
---@return wick.plot.Axis
function axis.new(least, most, limits, margin)
  local low = limits.low or math.min(least or 0, limits.high or math.huge)
  local high = limits.high or math.max(most or 1, low)
  local size = math.max(math.abs(low), math.abs(high), limits.is_log and 1 or 0)
  local extra = high * margin - low * margin
  local is_flat = high - low <= math.max(size * NARROWEST, SMALLEST)
  if is_flat then extra = limits.is_log and 0.5 or size > SMALLEST * 100 and size / 10 or 1 end
  local must_widen = is_flat and (limits.low and limits.high or size > LARGEST / 2)
  return {
    low = not must_widen and limits.low or math.max(low - extra, -LARGEST),
    high = not must_widen and limits.high or math.min(high + extra, LARGEST),
    is_log = limits.is_log,
  }
end

--- Where values lie, from 0 to 1. Halves keep the widest ranges from overflowing.
---@generic T
---@param self wick.plot.Axis
---@param values T a number or a tensor
---@return T
function axis.position(self, values)
  return (values / 2 - self.low / 2) / (self.high / 2 - self.low / 2)
end

--- The same for a tensor, with NaN for what is not finite, and no overflow far outside the range.
---@param self wick.plot.Axis
---@param values wick.Tensor
---@return wick.Tensor
function axis.positions(self, values)
  return wick.where(values:isfinite(), axis.position(self, values):clamp(-1e9, 1e9), 0 / 0)
end

---@param value number
---@return integer
local function exponent_of(value) return math.floor(math.log(value, 10) + 1e-9) end

--- A number down to the digit for `10 ^ last`, as in 0.25 or 2.5e-7.
---@param value number
---@param last integer
---@param is_plain boolean
---@return string
local function label_of(value, last, is_plain)
  if is_plain then return axis.format("%." .. math.max(-last, 0) .. "f", value) end
  if value == 0 then return "0" end
  local label = axis.format("%." .. math.max(exponent_of(math.abs(value)) - last, 0) .. "e", value)
  return (label:gsub("%.?0*e%+?(%-?)0*(%d)", "e%1%2"))
end

--- The multiples of 1, 2 or 5 times a power of ten, at most `count` of them.
---@param low number
---@param high number
---@param count integer
---@param is_whole boolean?
---@return wick.plot.Tick[] with values for `at`
local function round_values(low, high, count, is_whole)
  local size = math.max(math.abs(low), math.abs(high))
  if not (low < high and size < math.huge) then return {} end
  local first = exponent_of(high / 200 - low / 200)
  for last = is_whole and math.max(first, 0) or first, 308 do
    for _, factor in ipairs { 1, 2, 5 } do
      local step, ticks = factor * 10 ^ last, {}
      local from, to = math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9)
      if to - from < count then
        local is_plain = size >= 1e-3 and (size < 1e6 or last < 3)
        for i = from, to do
          local value = i == 0 and 0 or i * step
          ticks[#ticks + 1] = { at = value, label = label_of(value, last, is_plain) }
        end
        return ticks
      end
    end
  end
  return {}
end

--- Powers of ten; with 2 and 5 between them if they are few; and even steps within a narrow range.
---@param self wick.plot.Axis
---@param count integer
---@return wick.plot.Tick[]
local function log_values(self, count)
  local ticks, is_plain = {}, self.low > -4 and self.high < 6
  if self.high - self.low < 1 then
    ticks = round_values(
      10 ^ math.max(self.low, -305),
      10 ^ math.max(math.min(self.high, 308.25), -304),
      count
    )
    for _, tick in ipairs(ticks) do
      tick.at = math.log(tick.at, 10)
    end
    return ticks
  end
  local has_room = (self.high - self.low) * 3 <= count
  for _, power in
    ipairs(
      round_values(self.low - (has_room and 1 or 0), self.high, count + (has_room and 2 or 0), true)
    )
  do
    for _, factor in ipairs(has_room and { 1, 2, 5 } or { 1 }) do
      local last = math.floor(power.at)
      local label = is_plain and label_of(factor * 10 ^ last, last, true) or factor .. "e" .. last
      ticks[#ticks + 1] = { at = last + math.log(factor, 10), label = label }
    end
  end
  return ticks
end

--- Ticks for an axis of some length, as many as have room.
---@param self wick.plot.Axis
---@param length number
---@param room fun(label: string): number what a label needs, with its gap
---@return wick.plot.Tick[] with positions from 0 to 1
function axis.ticks(self, length, room)
  local ticks
  for count = 11, 1, -1 do
    local fits, fuller = true, ticks
    ticks = {}
    local values = self.is_log and log_values(self, count)
      or round_values(self.low, self.high, count, self.is_whole)
    for _, tick in ipairs(values) do
      local at, before = axis.position(self, tick.at), ticks[#ticks]
      if at > -1e-6 and at < 1 + 1e-6 then
        tick.at = math.max(math.min(self.is_reversed and 1 - at or at, 1), 0)
        local needed = before and (room(before.label) + room(tick.label)) / 2
        fits = fits and (not before or math.abs(tick.at - before.at) * length >= needed)
        ticks[#ticks + 1] = tick
      end
    end
    -- One tick alone gives no scale.
    if #ticks < 2 and fuller and #fuller >= 2 then
      local first, last = fuller[1], fuller[#fuller]
      local has_room = math.abs(last.at - first.at) * length
        >= room(last.label) / 2 + room(first.label) / 2
      return { first, has_room and last or nil }
    end
    if fits then break end
  end
  return ticks
end

return axis
