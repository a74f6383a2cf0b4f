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
    fixtures.copy("bert", folder)
    folder:write("bert/tokenizer_config.json", '{"model_max_length": 16}')
    folder:write("lines", "a b c d e f\r\n\r\ng h\r\ni\r\n")
    local out = shell.expect(run("search", "--model bert --lines lines g h"), { status = 0 }).out
    assert(out:find "^g h\n 1.000  g h\n[^\n]+\n[^\n]+\n$", out)
  end)

  it("generate.lua prints the greedy text", function()
    local path = fixtures.copy("gpt2", folder)
    folder:write("gpt2/tokenizer.json", shell.read(fixtures.fixtures .. "bert/tokenizer.json"))
    local model, tokenizer = wick.models.pretrained(path)
    local new = wick.models.generate(
      model,
      tokenizer:encode "a b",
      { max_new_tokens = 6, include_prompt = false }
    )
    local text = tokenizer:decode(new)
    assert(text ~= "")
    shell.expect(run("generate", "--model gpt2 --tokens 6 a b"), { out = "a b" .. text .. "\n" })
    assert(run("generate", "--model gpt2 --chat").err:find "does not know ChatML")
  end)
end)
