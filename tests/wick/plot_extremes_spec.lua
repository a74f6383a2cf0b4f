local shell = require "tests.support.shell"
local text = require "wick.display.text"
local wick = require "wick"

local ROUNDS = tonumber(os.getenv "WICK_FUZZ_CALLS") or 20
local NUMBERS =
  { 0, 1, -1, 0.5, 1 + 2 ^ -52, 1e-5, 1e9, 1e9 + 1, 2 ^ 53, -2 ^ 63, 5e-324, 1e-305, 1e300 }
for _, extreme in ipairs { 1.7976931348623157e308, math.huge, 0 / 0 } do
  table.insert(NUMBERS, extreme)
  table.insert(NUMBERS, -extreme)
end

local function pick(list) return list[math.random(#list)] end
local function maybe(value) return math.random(3) == 1 and value or nil end

local function numbers(count)
  local list = {}
  for i = 1, count do
    list[i] = pick(NUMBERS)
  end
  return list
end

local function random_figure()
  local kind, count = pick { "line", "scatter", "histogram", "heatmap", "image" }, math.random(0, 3)
  local options = { title = maybe(pick { " ", "\255", ("é"):rep(300) }) }
  if kind == "heatmap" or kind == "image" then
    options.vmin, options.vmax = maybe(pick(NUMBERS)), maybe(pick(NUMBERS))
    return wick.plot[kind]({ numbers(count), numbers(count) }, options)
  end
  options.xscale, options.yscale = maybe "log", maybe "log"
  options.xlabel, options.ylabel = maybe "x", maybe "y"
  options.xlim = { maybe(pick(NUMBERS)) or false, maybe(pick(NUMBERS)) }
  options.ylim = { maybe(pick(NUMBERS)) or false, maybe(pick(NUMBERS)) }
  if kind == "histogram" then
    options.bins = maybe(pick { 1, 1000 })
  else
    options.x = maybe(numbers(count))
  end
  return wick.plot[kind](
    maybe { a = numbers(count), b = numbers(count) } or numbers(count),
    options
  )
end

describe("plots of extreme numbers", function()
  local folder = shell.scratch_folder()

  it("are refused at the call, or can be drawn in every way", function()
    local drawn = 0
    while drawn < ROUNDS do
      local ok, figure = pcall(random_figure)
      assert(ok or figure:find "^[^[]*plot_extremes_spec.lua:%d+: plot%.%a+: ", figure)
      if ok then
        local columns, size = math.random(20, 40), { width = 160, height = math.random(160, 200) }
        for line in figure:render({ columns = columns, rows = 8, color = false }):gmatch "[^\n]+" do
          assert(
            text.length(line) <= columns and not line:find "%f[%a]nan" and not line:find "inf%f[%A]",
            line
          )
        end
        figure:save(folder.path .. "/a.svg", size):save(folder.path .. "/a.png", size)
        for value in folder:read("a.svg"):gmatch ' [xyd]="([^"]*)"' do
          assert(
            value:find "^[ML%d. -]+$" and not value:find "%d%d%d%d%d" and not value:find "%f[%d.]%.",
            value
          )
        end
        drawn = drawn + 1
      end
    end
  end)
end)
