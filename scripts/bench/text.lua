-- Published text models on one thread: decoding against the rate at which memory can be read, and
-- what it costs an encoder to meet a new length on every call. It downloads about 450 MB, once.
-- Usage: wick scripts/bench/text.lua
package.path = arg[0]:gsub("[^/]*$", "?.lua;", 1) .. package.path
local measuring = require "measuring"
local wick = require "wick"
local work = require "work"

local NEW_TOKENS, TURNS, SECONDS = 64, 3, 0.4
local SHORTEST, LONGEST = 6, 64

wick.set_num_threads(1)

local function decode(name)
  local model, tokenizer = wick.models.pretrained(name)
  local prompt = tokenizer "The lighthouse keeper climbed the stairs, and"
  local bytes, seconds, limit = work.of_token(model).bytes, math.huge, 0
  for _ = 1, TURNS do
    seconds = math.min(seconds, measuring.time_per_token(model, prompt, NEW_TOKENS, SECONDS))
    limit = math.max(limit, measuring.ceiling(1, SECONDS, bytes))
  end
  local line = "%s: %s for a token, which reads %.0f MB at %.0f%% of a plain read's %.1f GB/s"
  local share = 100 * bytes / seconds / limit
  print(line:format(name, measuring.show_time(seconds), bytes / 1e6, share, limit / 1e9))
end

local function cpu_time(run, ids)
  local start = os.clock()
  wick.no_grad(run, ids)
  return os.clock() - start
end

--- Each length is new to `run` at its first call, and warm at its second.
local function compare_lengths(label, run)
  local new, warm = 0, 0
  cpu_time(run, wick.ones(1, LONGEST + 1, { dtype = "int64" }))
  for _, place in ipairs(wick.randperm(LONGEST - SHORTEST + 1):totable()) do
    local ids = wick.randint(1000, 30000, { 1, SHORTEST + place - 1 })
    new = new + cpu_time(run, ids)
    warm = warm + cpu_time(run, ids)
  end
  local line = "%s: lengths %d to %d take %s when new and %s when warm, %+.1f%%"
  local show = measuring.show_time
  print(line:format(label, SHORTEST, LONGEST, show(new), show(warm), 100 * (new / warm - 1)))
end

local function encode(name)
  local model = wick.models.pretrained(name):requires_grad_(false)
  compare_lengths(name .. ", eager", model)
  local ids = wick.spec("ids", { 1, "length" }, "int64")
  compare_lengths(name .. ", as a program", wick.static.trace(model, { ids }))
end

wick.manual_seed(1)
decode "distilbert/distilgpt2"
encode "sentence-transformers/all-MiniLM-L6-v2"
