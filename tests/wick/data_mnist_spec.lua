local files = require "tests.support.files"
local shell = require "tests.support.shell"
local wick = require "wick"

local idx, refused = files.idx, files.refused

local DEBIAN_ROOT = "/usr/share/datasets/fashion-mnist"
local IMAGES = idx(0x08, { 2, 28, 28 }, ("\1"):rep(784) .. ("\255"):rep(784))
local LABELS = idx(0x08, { 2 }, "\0\9")

describe("the MNIST datasets", function()
  local folder = shell.scratch_folder()
  local function open(images, labels)
    folder:write("train-images-idx3-ubyte", images)
    folder:write("train-labels-idx1-ubyte", labels)
    return wick.data.MNIST(folder.path)
  end

  it("give images, and classes counted from 1", function()
    local set = open(IMAGES, LABELS)
    files.same(set.targets, wick.tensor({ 1, 10 }, { dtype = "int64" }))
    local image, class = set:get(2)
    files.same(image, wick.full({ 28, 28 }, 255, { dtype = "uint8" }))
    assert(set:len() == 2 and set.data:get(1, 28, 28) == 1 and set.classes[class] == "9 - nine")
    refused("positions start at 1", set.get, set, 0)
  end)

  it("find the files under the names that people have", function()
    for i, case in ipairs {
      { "t10k-%s-idx%d-ubyte", gzip = true },
      { "t10k-%s.idx%d-ubyte" },
      { "t10k-%s-idx%d-ubyte.gz" },
      { "FashionMNIST/raw/t10k-%s-idx%d-ubyte", gzip = true },
      { "t10k-%s-idx%d-ubyte/t10k-%s-idx%d-ubyte" },
    } do
      folder:write(i .. "/" .. case[1]:format("images", 3, "images", 3), IMAGES)
      folder:write(i .. "/" .. case[1]:format("labels", 1, "labels", 1), LABELS)
      if case.gzip then shell.output("gzip -r " .. i, folder.path) end
      local set = wick.data.FashionMNIST(folder.path .. "/" .. i .. "/", { train = false })
      assert(set.classes[set.targets:get(2)] == "Ankle boot")
    end
  end)

  it("name the file that is wrong", function()
    local images, labels = "/train-images-idx3-ubyte", "/train-labels-idx1-ubyte"
    refused(images .. ": it is truncated", open, IMAGES:sub(1, 999), LABELS)
    refused({ images, "looks like labels" }, open, LABELS, IMAGES)
    refused({ labels, "looks like images" }, open, IMAGES, IMAGES)
    refused({ images, "got uint8 [1, 2, 2]" }, open, idx(0x08, { 1, 2, 2 }, "abcd"), LABELS)
    refused({ images .. " has 2", labels .. " has 3" }, open, IMAGES, idx(0x08, { 3 }, "\1\2\3"))
    refused(labels .. ": label 2 is 10", open, IMAGES, idx(0x08, { 2 }, "\0\10"))
  end)

  it("say where missing files come from", function()
    local fashion, package = wick.data.FashionMNIST, "package dataset-fashion-mnist"
    refused({ "/none: there is no such folder", package }, fashion, folder.path .. "/none")
    refused({ "no train-images-idx3-ubyte", package }, fashion, folder.path)
    refused("root must be a path, got nil", wick.data.MNIST)
    refused("train must be a boolean", fashion, folder.path, { train = "no" })
  end)

  local with_package = shell.run("test -d " .. DEBIAN_ROOT).status == 0 and it or pending
  with_package("read Debian's Fashion-MNIST", function()
    local set = wick.data.FashionMNIST { train = false }
    assert(set:len() == 10000)
    files.same(set.targets[{ { 1, 5 } }], wick.tensor({ 10, 3, 2, 2, 7 }, { dtype = "int64" }))
    assert(set.data[1]:sum():item() == 33456)
  end)
end)
