local progress = require "wick.progress"
local shell = require "tests.support.shell"

-- Time passes only when the script says so.
local PRELUDE = [[
  local now = 0
  require("wick.core").clock = function() return now end
  local progress = require "wick.progress"
]]

describe("wick.progress", function()
  local folder = shell.scratch_folder()

  local function run(code)
    folder:write("bar.lua", PRELUDE .. code)
    return folder:run "wick bar.lua"
  end

  local function frames_on_terminal(code, columns, locale)
    folder:write("bar.lua", PRELUDE .. code)
    local line = ("stty cols %d; LC_ALL=%s wick bar.lua"):format(columns, locale or "C")
    local out, frames = folder:run_on_terminal(line).out, {}
    for frame in out:gmatch "\r([^\r]*)\27%[K" do
      frames[#frames + 1] = frame
    end
    assert(out:find "\27%[K\r\n$", out)
    return frames
  end

  it(
    "counts from 1, and writes one line to a file",
    function()
      shell.expect(
        run [[
        for i, bar in progress(4, { label = "epoch 1" }) do
          io.write(i)
          bar:set { loss = 1 / (i - 1) }
          if i == 1 then bar:set { best = 123456, note = "a\nb" } end
          now = now + 0.5
        end]],
        {
          out = "1234",
          err = "epoch 1 100% 4/4 [00:02, 2.0 it/s] best=123456 loss=0.3333 note=a b\n",
        }
      )
    end
  )

  it(
    "takes no step for a total of 0",
    function()
      shell.expect(
        run "for i in progress(0) do print(i) end",
        { out = "", err = "100% 0/0 [00:00]\n" }
      )
    end
  )

  it("shows the rate and the time left #progress_and_plots", function()
    local frames = frames_on_terminal("for _ in progress(4) do now = now + 1500 end", 60)
    assert(#frames == 5)
    assert(frames[1] == "  0% |                              | 0/4 [00:00]", frames[1])
    assert(frames[2] == " 25% |####               | 1/4 [25:00<1:15:00, 1500.0 s/it]", frames[2])
    assert(frames[5] == "100% |#########################| 4/4 [1:40:00, 1500.0 s/it]", frames[5])
  end)

  it("draws parts of a cell in UTF-8", function()
    local frames = frames_on_terminal("for _ in progress(4) do now = now + 1 end", 100, "C.UTF-8")
    assert(frames[2]:match "|(.*)|" == ("█"):rep(7) .. "▌" .. (" "):rep(22), frames[2])
  end)

  it("redraws at most ten times a second", function()
    local frames = frames_on_terminal("for _ in progress(2048) do now = now + 1 / 1024 end", 80)
    assert(#frames == 1 + 19 + 1, #frames)
  end)

  it("never fills the last column", function()
    local frames = frames_on_terminal('for _ in progress(1, { label = ("é"):rep(50) }) do end', 20)
    assert(frames[1] == ("é"):rep(19), frames[1])
  end)

  it(
    "follows a list, a tensor or an iterator, and gives the bar last",
    function()
      shell.expect(
        run [[
        for i, item, bar in progress({ "a", false }, { label = "list" }) do
          io.write(i, tostring(item))
          bar:set { at = i }
        end
        for i, row in progress(wick.tensor { 7, 8 }) do io.write(i, ("%d"):format(row:item())) end
        for key, value in progress(pairs { k = "v" }) do io.write(key, value) end
        for word, bar in progress(("x y z"):gmatch "%a") do bar:set { word = word } now = now + 1 end
        for _ in progress(("x y"):gmatch "%a", { total = 2 }) do end
        for _ in progress(("x y"):gmatch "%a", { total = 1 }) do end]],
        {
          out = "1a2false1728kv",
          err = "list 100% 2/2 [00:00] at=2\n100% 2/2 [00:00]\n1 [00:00]\n"
            .. "3 [00:03, 1.0 it/s] word=z\n100% 2/2 [00:00]\n2 [00:00]\n",
        }
      )
    end
  )

  it("prints above the bar", function()
    folder:write("bar.lua", PRELUDE .. 'for _, bar in progress(1) do bar:print("saved", 1) end')
    local out = folder:run_on_terminal("wick bar.lua").out
    assert(out:find "0/1[^\r]*\r\27%[Ksaved\t1\r\n\r  0%% ", out)
    shell.expect(folder:run "wick bar.lua", { out = "saved\t1\n", err = "100% 1/1 [00:00]\n" })
  end)

  it("names a wrong argument", function()
    local function message(...) return select(2, pcall(progress, ...)) end
    for _, total in ipairs { -1, 1.5, 0 / 0, math.huge, "3" } do
      assert(message(total):find "progress: total must be a whole number")
    end
    assert(message({ a = 1 }):find "give pairs%(t%)")
    assert(message(3, "epoch"):find "options must be a table, got string")
    assert(message(3, { lable = "x" }):find 'unknown option "lable"; did you mean "label"')
  end)
end)
