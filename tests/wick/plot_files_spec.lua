-- SVG is read by Python's XML parser, and PNG by the standard.
local expect = require "tests.support.expect"
local shell = require "tests.support.shell"
local wick = require "wick"

local plot = wick.plot
local support = shell.output("pwd", shell.root):match "[^\n]+" .. "/tests/support/"
local SMALL = { width = 200, height = 160 }
local BLUE, ORANGE = "#0072b2", "#d55e00"

describe("a saved figure", function()
  local folder = shell.scratch_folder()

  local function python(script, file)
    return shell.output(
      ("python3 -S %s %s"):format(shell.quote(support .. script), file),
      folder.path
    )
  end

  --- Gives a function that lists the elements with a tag, and with a fill or stroke if one is given.
  local function parse_svg()
    local elements = assert(load(python("svg_shapes.py", "a.svg")))()
    return function(tag, colour)
      local found = {}
      for _, element in ipairs(elements) do
        local fits = not colour or element.fill == colour or element.stroke == colour
        found[#found + 1] = element.tag == tag and fits and element or nil
      end
      return found
    end
  end

  local function svg_of(figure, options)
    figure:save(folder.path .. "/a.svg", options)
    return parse_svg()
  end

  local function read_png(file, width)
    local bytes = python("png_pixels.py", file)
    return wick.frombytes(bytes, { dtype = "uint8", shape = { #bytes / 3 / width, width, 3 } })
  end

  local function by_text(find)
    local texts = {}
    for _, element in ipairs(find "text") do
      texts[element.text] = element
    end
    return texts
  end

  local function points_of(path)
    local points = {}
    for command, x, y in path.d:gmatch "([ML])([%d.]+) ([%d.]+)" do
      points[#points + 1] = { command = command, x = tonumber(x), y = tonumber(y) }
    end
    return points
  end

  it("has its curve at its ticks, alike in SVG and PNG #progress_and_plots", function()
    local figure = plot.line({ 10, 20, 30 }, { 0, 2, 1 })
    local find = svg_of(figure, SMALL)
    local texts, points = by_text(find), points_of(find("path", BLUE)[1])
    assert(#points == 3)
    for i, labels in ipairs { { "10", "0" }, { "20", "2" }, { "30", "1" } } do
      assert(math.abs(points[i].x - texts[labels[1]].x) < 0.02)
      assert(math.abs(points[i].y - (texts[labels[2]].y - 4)) < 0.02) -- a baseline is below its tick
    end
    figure:save(folder.path .. "/a.png", SMALL)
    local pixels = read_png("a.png", 200)
    expect.equal(pixels.shape, { 160, 200, 3 })
    -- Only the curve is not grey. Its ink is its length times its width, and some pixels have part.
    local ink = (pixels:select(3, 3):to "float32" - pixels:select(3, 1)) / 0xb2
    local length = 0
    for i = 1, 2 do
      local a, b = points[i], points[i + 1]
      length = length + math.sqrt((b.x - a.x) ^ 2 + (b.y - a.y) ^ 2)
      assert(ink:get(math.ceil((a.y + b.y) / 2), math.ceil((a.x + b.x) / 2)) > 0.6)
    end
    assert(math.abs(ink:sum():item() / (length * find("path", BLUE)[1]["stroke-width"]) - 1) < 0.03)
    assert(ink:gt(0.2):logical_and(ink:lt(0.8)):sum():item() > length / 2)
    local label = texts["20"]
    local digits = pixels[{
      { label.y - 8, label.y + 0 },
      { math.floor(label.x - 7), math.floor(label.x + 7) },
      1,
    }]
    assert(digits:lt(160):sum():item() > 20)
  end)

  it("breaks a curve at a gap, and clips it at the limits", function()
    local find = svg_of(plot.line({ 0, 1, 0 / 0, 1, 3 }, { ylim = { 0, 2 } }))
    local p = points_of(find("path", BLUE)[1])
    expect.equal(p[1].command .. p[2].command .. p[3].command .. p[4].command, "MLML")
    local step = p[2].x - p[1].x
    assert(math.abs(p[4].x - p[3].x - step / 2) < 0.02)
    assert(math.abs((p[1].y - p[4].y) - 2 * (p[1].y - p[2].y)) < 0.03)
  end)

  it("is small for many points, and keeps their extremes", function()
    local y = wick.rand(200000)
    y[123457] = 2
    local find = svg_of(plot.line(y))
    local top = math.huge
    for _, point in ipairs(points_of(find("path", BLUE)[1])) do
      top = math.min(top, point.y)
    end
    assert(math.abs(top - (by_text(find)["2.0"].y - 6)) < 0.02)
    assert(#folder:read "a.svg" < 100000)
  end)

  it("has bars in proportion to NumPy's counts", function()
    -- numpy.histogram(values, 4, (0, 2)) gives 1, 3, 0, 2 for the first, and 0, 0, 1, 0.
    local values = { a = { 0, 0.5, 0.6, 0.99, 1.5, 2, 2.1 }, b = { 1.2 } }
    local find = svg_of(plot.histogram(values, { bins = 4, xlim = { 0, 2 } }))
    local bars, other = find("rect", BLUE), find("rect", ORANGE)
    assert(#bars == 1 + 3 and #other == 1 + 1) -- the legend has the first
    for i, count in ipairs { 1, 3, 2 } do
      assert(math.abs(bars[i + 1].height - count * other[2].height) <= 2)
    end
    assert(bars[3].x + 0 < other[2].x + 0 and other[2].x + 0 < bars[4].x + 0)
  end)

  it("has an image's pixels, from uint8 or floats #progress_and_plots", function()
    local bytes = wick.randint(0, 256, { 3, 4, 6 }, { dtype = "uint8" })
    bytes[{ 1, 1, 1 }], bytes[{ 1, 1, 2 }] = 0, 255
    local size = { width = 160, height = 160 }
    local image = svg_of(plot.image(bytes), size)("image")[1]
    local factor, shown = image.width / 6, read_png("embedded-1.png", image.width + 0)
    local wanted = bytes:permute(2, 3, 1):repeat_interleave(factor, 1):repeat_interleave(factor, 2)
    expect.equal(shown, wanted)
    for _, floats in ipairs { bytes / 255, bytes / 51 - 2 } do
      plot.image(floats):save(folder.path .. "/a.png", size)
      local rows, columns =
        { image.y + 1, image.y + image.height }, { image.x + 1, image.x + image.width }
      expect.equal(
        wick.image.read(folder.path .. "/a.png")[{ {}, rows, columns }]:permute(2, 3, 1),
        wanted
      )
    end
  end)

  it("puts a batch in rows", function()
    local batch = wick.tensor({ 10, 20, 30 }, { dtype = "uint8" }):view(3, 1, 1, 1)
    svg_of(plot.image(batch, { nrow = 2 }), SMALL)
    local shown = wick.image.read(folder.path .. "/embedded-1.png")[1]
    local step = shown:size(1) / 3
    local cells = shown[{ { 1, -1, step = step }, { 1, -1, step = step } }]
    expect.equal(cells:totable(), { { 10, 255, 20 }, { 255, 255, 255 }, { 30, 255, 255 } })
  end)

  it("colours a matrix from one end of viridis to the other", function()
    local find = svg_of(plot.heatmap({ { -5, 0 / 0 }, { 10, 99 } }, { vmin = 0, vmax = 10 }))
    local scale, cells =
      wick.image.read(folder.path .. "/embedded-1.png"),
      wick.image.read(folder.path .. "/embedded-2.png")
    local function colour(image, row, column) return image[{ {}, row, column }]:totable() end
    local purple, yellow = { 0x44, 0x01, 0x54 }, { 0xfd, 0xe7, 0x25 }
    expect.equal({ colour(cells, 1, 1), colour(cells, 1, -1) }, { purple, { 255, 255, 255 } })
    expect.equal({ colour(cells, -1, 1), colour(cells, -1, -1) }, { yellow, yellow })
    expect.equal({ colour(scale, -1, 1), colour(scale, 1, 1) }, { purple, yellow })
    local texts = by_text(find)
    assert(texts["10"].y + 0 < texts["0"].y + 0 and texts["not shown: 1 NaN or infinite"])
  end)

  it("keeps the user's words as text", function()
    local title, label = '</text><a b="c"> & \']]>', "損失 Ошибка é"
    local figure = plot.line(
      { [label] = { 1, 2 } },
      { title = title, xlabel = "a\0\27\n\255b", ylabel = "&amp;" }
    )
    local find = svg_of(figure)
    local texts = by_text(find)
    assert(texts[title] and texts[label] and texts["&amp;"] and texts["a\\x00\\x1b\\x0a\\xffb"])
    assert(#find "a" == 0 and find("title")[1].text == title)
  end)

  it("has a glyph of its own for each ASCII character in PNG", function()
    local font, seen = require "wick.plot.font", {}
    local function outline(character)
      local parts = {}
      font.trace(character, function(...) parts[#parts + 1] = table.concat({ ... }, " ") end)
      return table.concat(parts, ",") .. font.trace(character)
    end
    seen[outline "損"] = "the box"
    for code = 32, 126 do
      local character = string.char(code)
      assert(character == "l" or not seen[outline(character)], character) -- I and l are both a bar
      seen[outline(character)] = character
    end
    assert(not seen[outline "é"] and not seen[outline "µ"])
  end)

  it("is the same under a locale with a decimal comma", function()
    folder:write(
      "comma",
      'LC_NUMERIC\ndecimal_point ","\nthousands_sep ""\ngrouping -1\nEND LC_NUMERIC\n'
    )
    folder:write(
      "save.lua",
      [[if arg[1] and not os.setlocale(arg[1], "numeric") then return end
        print(wick.plot.histogram({ { 1 / 4, 1 / 2 }, { 1e-1, 1 } }, { yscale = "log" }):save "b.svg")
        print(wick.plot({ 1e-7, 3e-7 }):save "c.svg", io.open("b.svg"):read "*a", io.open("c.svg"):read "*a")]]
    )
    local run = folder:run "localedef -c -i ./comma ./xx_XX; LOCPATH=$PWD wick save.lua xx_XX"
    if run.status == 0 and run.out == "" then pending "localedef could not build a locale" end
    assert(run.out:find "1%.5e%-7", run.err)
    shell.expect(folder:run "wick save.lua", { out = run.out })
  end)

  it("leaves no file after an error", function()
    local figure = plot.line { 1 }
    expect.error(
      function() figure:save(folder.path .. "/a.pdf") end,
      "path must be a .svg or .png file"
    )
    expect.error(function() figure:save(folder.path .. "/no/a.svg") end, "folder does not exist")
    expect.error(
      function() figure:save(folder.path .. "/a.png", { width = 1e9 }) end,
      "from 160 to 4096"
    )
    expect.error(function() figure.save "a.png" end, "figure:save(...)")
    expect.equal(folder:run("ls -A").out, "")
  end)
end)
