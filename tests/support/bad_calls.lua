-- Gives every public function, class and method wrong and extreme arguments. It writes files, so run
-- it in a folder of its own:  wick ROOT/tests/support/bad_calls.lua SEED PART PARTS [PATTERN]
local root = arg[0]:match "^(.*)/tests/support/"
local core = require "wick.core"
package.path = root .. "/?.lua;" .. package.path
local fuzzing = require "tests.support.fuzzing"
local wick = require "wick"

local CALLS = tonumber(os.getenv "WICK_FUZZ_CALLS") or 100

local targets, seen = {}, {}

local function add_all(path, members)
  for _, name in ipairs(fuzzing.public_names(members)) do
    local member = members[name]
    local is_callable = type(member) == "function"
      or type(member) == "table" and getmetatable(member) and getmetatable(member).__call
    if not seen[member] and is_callable then
      targets[#targets + 1] = { name = path .. name, fn = member }
    elseif not seen[member] and type(member) == "table" and name:find "^%l" then
      seen[member] = true
      add_all(path .. name .. ".", member)
    end
    seen[member] = true
  end
end

-- What loads at first use is named in the reference.
local reference =
  assert(io.popen(("cat '%s'/docs/reference/*.md"):format(root:gsub("'", [['\'']])))):read "*a"
for name in reference:gmatch "`wick%.([%w_]+)" do
  local _ = wick[name]
end
add_all("wick.", wick)
add_all("x:", core.methods)

local function built()
  local program = wick.static.Program()
  program:output("y", wick.nn.Linear(2, 2)(program:input("x", { "n", 2 })):exp())
  return program
end

-- Objects that a random call would seldom make.
local OBJECTS = {
  program = built,
  node = function() return built().nodes[1] end,
  value = function() return built():value "x" end,
  binding = function()
    local tensors = { args = { x = wick.ones(2, 2) }, grads = { x = wick.ones(2, 2) } }
    return wick.static.Executor():bind(built(), tensors)
  end,
  run = function() return built():start(wick.ones(2, 2)) end,
}

for _, name in ipairs(fuzzing.public_names(OBJECTS)) do
  targets[#targets + 1] = { name = name, fn = OBJECTS[name] }
end

local seed, part, parts = tonumber(arg[1]), tonumber(arg[2]), tonumber(arg[3])
local tried, faults = 0, {}
for i, target in ipairs(targets) do
  if i % parts == part % parts and target.name:find(arg[4] or "") then
    local own_seed = seed
    for byte in target.name:gmatch "." do
      own_seed = (own_seed * 31 + byte:byte()) % 2147483647
    end
    io.stderr:write(target.name, "\n") -- to show where a crash was
    math.randomseed(own_seed)
    wick.manual_seed(own_seed)
    wick.set_num_threads(1)
    local ok, problem = pcall(fuzzing.call, target.name, target.fn, CALLS)
    tried, faults[#faults + 1] = tried + 1, not ok and problem or nil
  end
end
pcall(wick.synchronize)
local report = assert(io.open("report.txt", "w"))
report:write(tried, " tried\n", table.concat(faults, "\n"))
report:close()
