-- The examples that run published models, on the tiny checkpoints.
local fixtures = require "tests.support.models"
local shell = require "tests.support.shell"
local wick = require "wick"

describe("the example", function()
  local folder = shell.scratch_folder()

  local function run(name, words)
    local script = ("%s/scripts/examples/%s.lua"):format(fixtures.root, name)
    return folder:run(("HF_HUB_OFFLINE=1 wick %s %s"):format(shell.quote(script), words))
  end

  it("classify.lua ranks the classes of a photo", function()
    local model = wick.models.pretrained(fixtures.copy("resnet", folder))
    local recipe = model.config.pretrained_cfg
    wick.image.write(folder.path .. "/grey.png", wick.full({ 3, 30, 50 }, 51, { dtype = "uint8" }))
    local input = wick.full({ 1, 1, 224, 224 }, (0.2 - recipe.mean[1]) / recipe.std[1])
    local chance, class = model(input)[1]:softmax(1):max(1)
    local out = shell.expect(run("classify", "--model resnet grey.png"), { status = 0 }).out
    local percent, id = out:match "^grey.png\n *([%d.]+)%%  class (%d)\n"
    assert(tonumber(id) == class:item() - 1 and math.abs(percent - 100 * chance:item()) < 0.06, out)
    assert(shell.expect(run("classify", "--modle x"), { status = 1 }).err:find "usage: classify")
  end)

  it("search.lua finds a line among padded ones", function()
    local model = wick.models.pretrained(fixtures.copy("bert", folder))
    local inputs = {}
    for i, name in ipairs { "input_ids", "attention_mask" } do
      inputs[i] = wick.spec(name, { "batch", "length" }, "int64")
    end
    wick.static.trace(model, inputs):save(folder.path .. "/bert/model.onnx")
    folder:write("lines", "a b c d e f\r\n\r\ng h\r\ni\r\n")
    for _, form in ipairs { "", "--onnx " } do
      local result = run("search", form .. "--model bert --lines lines g h")
      local out = shell.expect(result, { status = 0 }).out
      assert(out:find "^g h\n 1.000  g h\n[^\n]+\n[^\n]+\n$", out)
    end
  end)

  it("generate.lua prints the greedy text", function()
    fixtures.copy("gpt2", folder)
    local tokenizer = shell.read(fixtures.fixtures .. "bert/tokenizer.json")
    -- The prompt is the first row of IDS. In this vocabulary, 0 to 3 are special and "a" is 4.
    folder:write("gpt2/tokenizer.json", (tokenizer:gsub('"post_processor":%b{},', "")))
    local prompt, words = "[CLS] b d p h [SEP] t", {}
    for _, id in ipairs(fixtures.expected("gpt2").greedy[{ { 8, -1 } }]:totable()) do
      if id >= 4 then words[#words + 1] = " " .. string.char(("a"):byte() + id - 4) end
    end
    assert(#words > 0)
    local result = run("generate", "--model gpt2 --tokens 12 " .. shell.quote(prompt))
    shell.expect(result, { out = prompt .. table.concat(words) .. "\n" })
    assert(run("generate", "--model gpt2 --chat").err:find "does not know ChatML")
  end)
end)
