-- `pretrained` on names, against a hub on loopback.
local fixtures = require "tests.support.models"
local refused = require("tests.support.files").refused
local servers = require "tests.support.server"
local shell = require "tests.support.shell"
local wick = require "wick"

local pretrained = wick.models.pretrained

local SCRIPT = [[
local options = load("return " .. (arg[2] or "{}"))()
local model, tokenizer = wick.models.pretrained(arg[1], options)
local x = wick.tensor({ { 2, 5, 7, 19, 11, 3, 23 } }, { dtype = "int64" })
wick.save("output", model(model.config and x or x[1]:float()):detach())
io.write(tokenizer and "with" or "without")
]]

describe("pretrained on the hub", function()
  local folder = shell.scratch_folder()
  local root, server

  -- Python takes longer to start than most tests take to run, so one server serves them all.
  setup(function()
    root = shell.output("mktemp -d"):match "[^\n]+"
    server = servers.start(root .. "/hub")
  end)

  teardown(function()
    if server then server:stop() end
    shell.output("rm -rf " .. shell.quote(root))
  end)

  before_each(function()
    folder:write("hub/.keep", "")
    folder:write("load.lua", SCRIPT)
    shell.output("ln -sfn " .. shell.quote(folder.path .. "/hub") .. " hub", root)
    server:requests()
  end)

  local function publish(checkpoint, revision)
    fixtures.copy(checkpoint, folder, ("hub/me/tiny/resolve/%s"):format(revision or "main"))
  end

  local function run(name, options, variables)
    local line = "HF_ENDPOINT=%s/ WICK_HOME=cache HF_TOKEN= HF_HUB_OFFLINE= %s wick load.lua %s %s"
    local words = { shell.quote(name), shell.quote(options or "{}") }
    return folder:run(line:format(server.url, variables or "", words[1], words[2]))
  end

  local function expect_model(result, checkpoint, field)
    shell.expect(result, { status = 0 })
    local output = wick.load(folder.path .. "/output")
    fixtures.close(output[1], fixtures.expected(checkpoint)[field or "output"][1])
  end

  local function expect_error(result, text)
    assert(shell.expect(result, { status = 1 }).err:find(text, 1, true), result.err)
  end

  it("downloads shards once, and then needs no network #pretrained", function()
    publish "llama"
    expect_error(run("me/tiny", nil, "HF_HUB_OFFLINE=1"), "no such folder, config.json is not in")
    expect_error(run("me/tiny", "{offline = true}"), "downloads are off")
    assert(#server:requests() == 0)
    expect_model(run("me/tiny", nil, "HF_TOKEN=' hf_mine '"), "llama")
    local requests = server:requests()
    assert(#requests > 4)
    for _, request in ipairs(requests) do
      assert(request:find "^/me/tiny/resolve/main/.*|Authorization: Bearer hf_mine|", request)
    end
    assert(folder:read "cache/models/me--tiny/main/config.json":find "llama")
    expect_model(run "me/tiny", "llama")
    expect_model(run("me/tiny", nil, "HF_HUB_OFFLINE=true"), "llama")
    assert(#server:requests() == 0)
  end)

  it("keeps revisions apart, and fetches again when forced", function()
    publish "llama"
    publish("bert", "refs/pr/1")
    local result = run("me/tiny", '{revision = "refs/pr/1"}')
    expect_model(shell.expect(result, { out = "with" }), "bert", "plain")
    local first = server:requests()[1]
    assert(
      first:find "^/me/tiny/resolve/refs%%2Fpr%%2F1/" and not first:find "Authorization",
      first
    )
    expect_model(shell.expect(run "me/tiny", { out = "without" }), "llama")
    publish "gpt2"
    expect_model(run "me/tiny", "llama")
    expect_model(run("me/tiny", "{force_download = true}"), "gpt2")
    expect_model(run("me/tiny", "{offline = true}"), "gpt2")
  end)

  it("asks again after a failure, and finds PyTorch's files and ONNX", function()
    expect_error(run "me/tiny", "there is no such folder, and the hub has no " .. server.url)
    folder:write(
      "hub/me/tiny/resolve/main/config.json",
      shell.read(fixtures.fixtures .. "bert_early/config.json")
    )
    expect_error(run "me/tiny", "pretrained: me/tiny: it has no model.safetensors")
    publish "bert_early"
    expect_model(run "me/tiny", "bert_early", "plain")
    publish("onnx", "v2")
    shell.expect(run("me/tiny", '{revision = "v2"}'), { status = 0 })
    shell.expect(run("me/tiny", '{revision = "v2", offline = true}'), { status = 0 })
    assert(wick.load(folder.path .. "/output"):get(1) == -2)
  end)

  it("says how to replace a page that came in place of a file", function()
    publish "gpt2"
    folder:write("hub/me/tiny/resolve/main/model.safetensors", "<html>Please log in</html>")
    expect_error(run "me/tiny", "failed download leaves; {force_download = true} fetches it again")
    publish "gpt2"
    expect_model(run("me/tiny", "{force_download = true}"), "gpt2")
  end)

  it("refuses a config before it downloads weights, and explains a refusal", function()
    publish "llama"
    expect_error(run("me/tiny", '{config = {hidden_act = "xielu"}}'), "hidden_act")
    assert(#server:requests() == 1)
    local refusing = ("HF_ENDPOINT='%s/?do=401&x='"):format(server.url)
    expect_error(run("you/secret", nil, refusing), "HTTP 401; check the name")
  end)

  it("keeps every file inside the cache", function()
    for _, name in ipairs { "../x/y", "me/..", "a/b/c", "me/a b", "me/a?b", "a--b", "me\\x", "me/" } do
      refused('a name on the hub is like "owner/model"', pretrained, name, { offline = true })
    end
    expect_error(run("me/tiny", '{revision = "../../x"}'), "revision must be")
    expect_error(run("me/tiny", '{onnx = "../x.onnx"}'), "is no name for a file")
    assert(#server:requests() == 0)
    publish "llama"
    local index = '{"weight_map": {"a": "../../../../out"}}'
    folder:write("hub/me/tiny/resolve/main/model.safetensors.index.json", index)
    expect_error(run "me/tiny", '"../../../../out" is no name for a file')
    assert(not table.concat(server:requests()):find "out|")
  end)
end)
