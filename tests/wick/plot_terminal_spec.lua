local expect = require "tests.support.expect"
local shell = require "tests.support.shell"
local text = require "wick.display.text"
local wick = require "wick"

local plot = wick.plot
local NAN, INF = 0 / 0, math.huge

local function draw(figure, columns, rows, ascii)
  return figure:render {
    columns = columns or 40,
    rows = rows or 12,
    ascii = ascii ~= false,
    color = false,
  }
end

local function lines_of(shown)
  local lines = {}
  for line in (shown .. "\n"):gmatch "([^\n]*)\n" do
    lines[#lines + 1] = line
  end
  return lines
end

--- What is inside the frame of an ASCII figure, with "/" after each row.
local function inside(shown)
  local rows = {}
  for _, line in ipairs(lines_of(shown)) do
    rows[#rows + 1] = not line:find "%+%-" and line:match "^[^|+]*[|+](.*)" or nil
  end
  return table.concat(rows, "/")
end

local function side_labels(figure)
  local labels = {}
  for label in draw(figure, 60, 16):gmatch "(%S+) %+[ *#\n]" do
    table.insert(labels, 1, label)
  end
  return table.concat(labels, " ")
end

describe("a figure in the terminal", function()
  it("has its curve between labelled axes #progress_and_plots", function()
    local figure = plot.line(
      { 0, 4 },
      { 0, 4 },
      { xlim = { 0, 4 }, ylim = { 0, 4 }, title = "up", xlabel = "t" }
    )
    local lines = lines_of(draw(figure, 20, 10))
    assert(#lines == 10 and lines[1]:find "^ +up$" and lines[10]:find "^ +t$")
    assert(lines[2]:find "^4 %+ +%*+$" and #lines[2] == 20, lines[2])
    assert(lines[7]:find "^0 %+%*+$", lines[7])
    for row = 2, 6 do
      assert(lines[row]:find "%*" > lines[row + 1]:find "%*")
    end
    assert(lines[8] == "  ++-------+-------+" and lines[9] == "   0       2       4", lines[8])
  end)

  it("sets the braille dots that Unicode gives for each place", function()
    -- 16 by 6 cells are 32 by 24 dots. Dot 1 is at the top left, and dot 8 at the bottom right.
    local figure = plot.scatter(
      { 0.5, 3.5 },
      { 23.5, 20.5 },
      { xlim = { 0, 32 }, ylim = { 0, 24 } }
    )
    local top = lines_of(draw(figure, 20, 8, false))[1]
    assert(top:find "⠁⢀$", top)
  end)

  it("has a bar for each whole number, as high as its count #progress_and_plots", function()
    local figure = plot.histogram({ 1, 2, 2, 2, 4, 4 }, { ylim = { 0, 3 } })
    local three, two, one = "     ####", "     ####    #####", "#########    #####"
    expect.equal(
      inside(draw(figure, 21, 8)),
      table.concat({ three, three, two, two, one, one }, "/")
    )
  end)

  it("shows brighter pixels denser, or in their colours", function()
    local ramp = wick.tensor({ { 0, 128, 255 } }, { dtype = "uint8" })
    expect.equal(lines_of(draw(plot.image(ramp), 21, 8))[1], "       +++++++@@@@@@@")
    local red_on_blue = wick.tensor { { { 1 }, { 0 } }, { { 0 }, { 0 } }, { { 0 }, { 1 } } }
    local rows = lines_of(plot.image(red_on_blue):render { rows = 8, color = true, ascii = false })
    assert(rows[1]:find "^\27%[38;5;196;" or rows[1]:find "^\27%[38;2;255;0;0;", rows[1])
    assert(rows[8]:find ";48;5;21m▀\27%[0m$" or rows[8]:find ";48;2;0;0;255m▀\27%[0m$", rows[8])
  end)

  it("tells series apart without colour", function()
    local shown = draw(plot.line { low = { 1, 1 }, high = { 2, 2 } }, 40, 12, false)
    assert(shown:find "%*%*%*.*ooo.*%* high  o low$", shown)
  end)

  it("takes series in every form, and any dtype", function()
    local x, a, b = { 1, 2, 3 }, { 1, 0, 1 }, { 0, 1, 1 }
    local wanted = draw(plot.line { a = a, b = b })
    local leaf = wick.tensor(a, { requires_grad = true })
    for _, figure in ipairs {
      plot { a = a, b = b },
      plot.line(x, { a = a, b = b }),
      plot.line({ a = a, b = b }, { x = x }),
      plot.line(wick.tensor { a, b }, { labels = { "a", "b" } }),
      plot.line(x, { a, b }, { labels = { "a", "b" } }),
      plot.line { a = { x = x, y = a }, b = wick.tensor(b):view(3, 1) },
      plot.line { a = leaf * 1, b = wick.tensor(b):to "bool" },
      plot.line { a = leaf:unbind(1), b = wick.tensor(b):to "bfloat16" },
    } do
      expect.equal(draw(figure), wanted)
    end
  end)

  it("keeps its own copy, and draws no random number", function()
    local y, state = wick.tensor({ 1, 3, 2 }, { dtype = "float64" }), wick.get_rng_state()
    local figure = plot.line(y)
    y:zero_()
    expect.equal(draw(figure), draw(plot.line { 1, 3, 2 }))
    expect.equal(wick.get_rng_state(), state)
  end)

  it("leaves gaps, and counts them", function()
    local shown = draw(plot.line { 1, 1, NAN, 1, INF, 1, 1 })
    assert(inside(shown):find "^/+ ?%*%*+ +%* +%*%*+/+$", shown)
    assert(shown:find "not shown: 2 NaN or infinite$")
    assert(
      draw(plot.line({ 1, 0, -1 }, { yscale = "log" }), 50):find "2 NaN, infinite or not positive$"
    )
    for _, make in ipairs { plot.line, plot.scatter, plot.histogram } do
      assert(draw(make {}):find "^[^*#]*no data$")
      assert(draw(make { NAN }):find "^[^*#]*not shown: 1 NaN")
    end
  end)

  it("keeps a spike among many points", function()
    local y = wick.zeros(200000)
    y[50001], y[150001] = 1, -1
    local rows = lines_of((inside(draw(plot.line(y), 46, 9)):gsub("/", "\n")))
    local up, down = rows[1]:match "^ *()%*$", rows[#rows]:match "^ *()%*$"
    assert(math.abs(up - 11) <= 1 and math.abs(down - 31) <= 1, up .. " " .. down)
  end)

  it("has round ticks for any range", function()
    for wanted, data in pairs {
      ["0.0 0.2 0.4 0.6 0.8 1.0"] = { 0, 1 },
      ["2.7 2.8 2.9 3.0 3.1 3.2 3.3"] = { 3, 3 },
      ["-1e308 0 1e308"] = { -1.79e308, 1.79e308 },
      ["1e-300 1.5e-300 2e-300 2.5e-300 3e-300"] = { 1e-300, 3e-300 },
      ["1000000.0 1000000.2 1000000.4 1000000.6 1000000.8 1000001.0"] = { 1e6, 1e6 + 1 },
    } do
      expect.equal(side_labels(plot.line(data)), wanted)
    end
    for wanted, data in pairs {
      ["0.01 0.1 1 10 100"] = { 0.01, 100 },
      ["1 2 5 10 20"] = { 1, 20 },
      ["1e-20 1e-15 1e-10 1e-5 1e0"] = { 1e-20, 1 },
    } do
      expect.equal(side_labels(plot.line(data, { yscale = "log" })), wanted)
    end
  end)

  it("is never wider than it may be, and passes on no control", function()
    local words = ("\27[2J wide\n"):rep(30)
    local options = { title = words, xlabel = words, ylabel = words }
    for _, figure in ipairs {
      plot.line({ [words] = { 1e15, 1e15 + 100, NAN }, b = { 1e15 } }, options),
      plot.histogram(wick.randn(12, 9):unbind(1), options),
      plot.heatmap(wick.randn(3, 300) * 1e-9, options),
      plot.image(wick.rand(5, 3, 9, 90), { title = words }),
    } do
      for _, columns in ipairs { 20, 33, 90 } do
        for _, line in ipairs(lines_of(draw(figure, columns, 12, false))) do
          assert(text.length(line) <= columns and not line:find "%c", line)
        end
      end
    end
  end)
end)

describe("printing a figure", function()
  local folder = shell.scratch_folder()
  local PRINT = " wick -e 'print(wick.plot{1, 2})'"

  it("follows the terminal's width, the locale and NO_COLOR", function()
    local plain = folder:run_on_terminal("stty cols 50; NO_COLOR=1 LC_ALL=C" .. PRINT).out
    assert(not plain:find "[\27\128-\255]" and #plain:match "[^\n]*%+%-%-[^\r]*" == 49, plain)
    local rich = folder:run_on_terminal("NO_COLOR= LC_ALL=C.UTF-8" .. PRINT).out
    assert(rich:find "\27%[38;5;%d+m\226[\160-\163]", rich)
    local piped = folder:run("NO_COLOR= LC_ALL=C.UTF-8" .. PRINT).out
    assert(piped:find "┤" and not piped:find "\27", piped)
  end)
end)

describe("a wrong plot", function()
  it("is an error that names the cause", function()
    local zigzag = wick.arange(30000) % 2
    for message, call in pairs {
      ["plot.line: x has 2 values, but y has 3"] = { plot.line, { 1, 2 }, { 1, 2, 3 } },
      ['y of "a" must be a tensor or a list, got 1'] = { plot.line, { a = 1 } },
      ["y: the data must be a list, but has a hole"] = { plot.line, { 1, nil, 3 } },
      ['did you mean "title"'] = { plot.scatter, { 1 }, { titel = "t" } },
      ["y must be a vector"] = { plot.line, wick.ones(2, 2, 2) },
      ["200 are too many; transpose it"] = { plot.line, wick.ones(200, 2) },
      ["ylim must go from low to high"] = { plot.line, { 1 }, { ylim = { 2, 1 } } },
      ["xlim must be positive on a log scale"] = {
        plot.line,
        { 1 },
        { xlim = { 0, 1 }, xscale = "log" },
      },
      ["sort by x, or use scatter"] = { plot.line, zigzag, zigzag },
      ["bins must be a whole number from 1 to 1000"] = { plot.histogram, { 1 }, 0 },
      ["use movedim(-1, -3)"] = { plot.image, wick.ones(8, 8, 3) },
      ["use unsqueeze(2)"] = { plot.image, wick.ones(8, 8, 8) },
      ["matrix must be of two dims and not empty"] = { plot.heatmap, wick.ones(0, 2) },
      ["no values while tracing"] = { wick.compile(plot.line), wick.ones(2) },
    } do
      expect.error(function() call[1](call[2], call[3]) end, "plot_terminal_spec.lua:", message)
    end
  end)
end)
