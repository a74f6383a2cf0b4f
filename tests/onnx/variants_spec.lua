-- What the stored cases cannot show about quantised, vision and classical ops.
local expect = require "tests.support.expect"
local files = require "tests.support.files"
local shell = require "tests.support.shell"
local wick = require "wick"

local function path_of(case) return files.fixtures .. "onnx/" .. case .. "/model.onnx" end

--- Loads a case with the first bytes that follow a name replaced by as many others.
local function refused_with(text, case, name, new)
  local bytes = shell.read(path_of(case))
  local last = select(2, assert(bytes:find(name, 1, true)))
  files.refused({ text }, wick.io.loads, bytes:sub(1, last) .. new .. bytes:sub(last + #new + 1))
end

describe("an imported model #onnx_import", function()
  it("trains its weights and not its scales", function()
    local module, names = wick.nn.ProgramModule(wick.load(path_of "quantized/linear")), {}
    for name in module:named_parameters() do
      names[#names + 1] = name
    end
    expect.equal(names, { "w" })
  end)

  it("is refused if a tree has a cycle or a missing node", function()
    refused_with("a tree has a cycle", "classical/trees", "nodes_truenodeids", "@\0")
    refused_with("a tree has a cycle", "classical/trees", "nodes_truenodeids", "@\1@\0@\0")
    refused_with("tree 0 has no node 9", "classical/trees", "nodes_truenodeids", "@\9")
    refused_with("there is no target 5", "classical/trees", "target_ids", "@\5")
  end)

  it("is refused if an attribute does not fit the rest", function()
    refused_with("ngram_counts does not fit", "classical/ngrams", "ngram_counts", "@\0@\99")
    refused_with("kernel_shape does not fit", "vision/deform_conv", "kernel_shape", "@\3")
  end)

  it("has no gradient through the peaks of regions, and says so", function()
    local program = wick.load(path_of "vision/roi_align_16")
    local x, images = wick.ones(1, 1, 4, 4):requires_grad_(), wick.tensor({ 0 }):long()
    expect.error(
      function() program(x, wick.tensor { { 0, 0, 4, 4 } }, images):sum():backward() end,
      "have no gradient"
    )
  end)
end)
