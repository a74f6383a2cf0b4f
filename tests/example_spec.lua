-- The Fashion-MNIST example, on a few made-up images whose class is the row that is lit.
local shell = require "tests.support.shell"

local folder = shell.scratch_folder()
local example = shell.output("realpath " .. shell.quote(shell.root)):match "[^\n]+"
  .. "/scripts/examples/fashion_mnist.lua"

local function run(options) return folder:run("wick " .. shell.quote(example) .. " " .. options) end

before_each(function()
  local images, labels = {}, {}
  for i = 1, 600 do
    local class = i % 10
    images[i] = ("\0"):rep(56 * class) .. ("\255"):rep(56) .. ("\0"):rep(728 - 56 * class)
    labels[i] = string.char(class)
  end
  for _, split in ipairs { "train", "t10k" } do
    local header = "\0\0\8\3\0\0\2\88\0\0\0\28\0\0\0\28"
    folder:write("data/" .. split .. "-images-idx3-ubyte", header .. table.concat(images))
    folder:write(
      "data/" .. split .. "-labels-idx1-ubyte",
      "\0\0\8\1\0\0\2\88" .. table.concat(labels)
    )
  end
end)

local function expect_one_line(options, text)
  local failed = shell.expect(run(options), { status = 1, out = "" })
  assert(failed.err:find "^wick: [^\n]+\n$" and failed.err:find(text, 1, true), failed.err)
end

describe("the Fashion-MNIST example", function()
  it("learns, checks, saves and loads", function()
    local trained = shell.expect(run "--data data --epochs 2", { status = 0 })
    assert(trained.out:find "agrees.*\ntest accuracy 1.000\n$", trained.out)
    shell.expect(run "--data data --load fashion_mnist.wick", { out = "test accuracy 1.000\n" })
  end)

  it("gives one line for wrong options or data", function()
    expect_one_line("--epoch 2", "--epochs N")
    expect_one_line("--data data --epochs two", "whole number")
    expect_one_line("--data nowhere", "nowhere")
    folder:write(
      "data/train-images-idx3-ubyte",
      folder:read("data/t10k-images-idx3-ubyte"):sub(1, 999)
    )
    expect_one_line("--data data", "train-images-idx3-ubyte")
  end)

  it(
    "prints its options for --help",
    function() assert(shell.expect(run "--help", { status = 0, err = "" }).out:find "%-%-epochs N") end
  )

  it("tries the path to save to before training, and leaves it as it was", function()
    expect_one_line("--data data --save absent/model", "absent/model")
    expect_one_line("--data data --save data", "directory")
    folder:write("data/train-labels-idx1-ubyte", "")
    folder:write("old", "kept")
    expect_one_line("--data data --save old", "train-labels")
    expect_one_line("--data data --save new", "train-labels")
    shell.expect(folder:run "cat old; ls", { out = "keptdata\nold\n" })
  end)

  it("gives one line for a wrong model", function()
    shell.expect(
      folder:run [[wick -e 'wick.save("weights", {w = wick.ones(9)})
      wick.static.trace(wick.neg, {wick.spec("x", {2})}):save("other")']],
      { status = 0 }
    )
    folder:write("cut", folder:read("other"):sub(1, -9))
    for _, name in ipairs { "absent", "cut", "weights", "other", "data/t10k-labels-idx1-ubyte" } do
      expect_one_line("--data data --load " .. name, name)
    end
  end)
end)

describe("the C example", function()
  it("runs a saved program at several sizes from several threads #predictor", function()
    local save = [[wick.static.trace(wick.nn.Linear(3, 2), {wick.spec("x", {"n", 3})}):save("net")]]
    local lines = folder:run("wick -e " .. shell.quote(save) .. " && predict net | sort")
    local expected = ("batch %d gives %d rows\n"):rep(4):format(1, 1, 2, 2, 3, 3, 4, 4)
    shell.expect(lines, { out = expected, err = "" })
    assert(shell.expect(folder:run "predict absent", { status = 1 }).err:find "^absent: ")
  end)
end)
