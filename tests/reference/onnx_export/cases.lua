-- Exports the scenes and the op samples into a folder, for check.py, which runs this.
-- Usage: wick cases.lua FOLDER OPSET DTYPE SIZES PATTERN
--
-- It prints "CASE<tab>NAME<tab>SIZES<tab>OPS<tab>REFUSAL" for each. CASE.onnx is the model, and
-- CASE.safetensors has "RUN/in/NAME" and "RUN/out/NAME", the latter from wick's own program.
local Trial = require "tests.support.trial"
local core = require "wick.core"
local exports = require "tests.support.exports"
local graph = require "wick.static.graph"
local samples = require "tests.support.samples"
local shell = require "tests.support.shell"
local wick = require "wick"

local folder, opset, dtype, wanted_sizes, pattern = arg[1], tonumber(arg[2]), table.unpack(arg, 3)
local count = 0

local function add_run(tensors, number, program, inputs)
  local copies = {}
  for i, input in ipairs(inputs) do
    copies[i] = input:clone()
  end
  local results = { pcall(wick.no_grad, core.run_program, program._handle, table.unpack(copies)) }
  for i, port in ipairs(results[1] and program.inputs or {}) do
    tensors[number .. "/in/" .. port.name] = inputs[i]
  end
  for i, port in ipairs(results[1] and program.outputs or {}) do
    tensors[number .. "/out/" .. port.name] = wick.tensor(results[i + 1], { dtype = port.dtype })
  end
end

local function export(name, sizes, program, runs, options)
  count = count + 1
  local path, ops, tensors = folder .. "/" .. count, {}, {}
  local ok, refusal = pcall(wick.onnx.save, path .. ".onnx", program, options or { opset = opset })
  for i, node in ipairs(graph.of(program).named.nodes) do
    ops[i] = node.op
  end
  for number, inputs in ipairs(ok and runs or {}) do
    add_run(tensors, number, program, inputs)
  end
  wick.io.write_safetensors(path .. ".safetensors", tensors)
  print(
    count,
    name,
    sizes,
    table.concat(ops, " "),
    ok and "" or (refusal:gsub("^.-onnx.save: ", ""):gsub("%c", " "))
  )
end

--- The inputs with each free dim thinned or stretched to `resize(size)`, in the same order.
local function resized(inputs, specs, resize)
  local changed = {}
  for i, x in ipairs(inputs) do
    for dim, size in ipairs(specs[i].shape) do
      if type(size) == "string" then
        local old, new = x:size(dim), resize(x:size(dim))
        x = x:index_select(dim, (wick.arange(new) * old):floor_divide(new) + 1)
      end
    end
    changed[i] = x
  end
  return changed
end

-- Which dims are free. Those of one size have one name.
local FREEDOMS = {
  { "fixed", function() return false end },
  { "batch", function(trial, dim, size) return dim == 1 and size == trial.records[1].shape[1] end },
  { "free", function() return true end },
}

local function export_sample(name, sample)
  local trial, seen = Trial.new(sample, dtype), {}
  for _, freedom in ipairs(FREEDOMS) do
    local specs, key = {}, ""
    for i, record in ipairs(trial.records) do
      local shape = {}
      for dim, size in ipairs(record.shape) do
        shape[dim] = size > 1 and freedom[2](trial, dim, size) and "n" .. size or size
      end
      specs[i], key =
        wick.spec("x" .. i, shape, trial:dtype_of(record)), key .. table.concat(shape, ",") .. ";"
    end
    local is_traced, program = not seen[key] and wanted_sizes:find(freedom[1]), nil
    if is_traced then
      is_traced, program = pcall(wick.static.trace, trial.fn, specs)
    end
    if is_traced and #program.outputs > 0 then
      local inputs = trial:inputs()
      local runs = { inputs }
      for _, resize in
        ipairs(key:find "n" and {
          function(n) return 2 * n + 1 end,
          function(n) return n - 1 end,
          function() return 1 end,
        } or {})
      do
        runs[#runs + 1] = resized(inputs, specs, resize)
      end
      export(name, freedom[1], program, runs)
    end
    seen[key] = true
  end
end

for _, name in ipairs(dtype == "float32" and exports.names() or {}) do
  if ("scene:" .. name):find(pattern) then
    export("scene:" .. name, "scene", exports.trace(name))
  end
end
for name, width in
  pairs(
    dtype == "float32" and ("scene:large"):find(pattern) and { resnet = 64, encoder = 256 } or {}
  )
do
  local program, runs = exports.trace(name, width)
  export("scene:large " .. name, "scene", program, runs, { opset = opset, external_data = true })
end

for family in
  shell.output("ls " .. shell.quote(shell.root .. "/tests/reference/data")):gmatch "(%S+)%.txt"
do
  local names, places = samples.index(family)
  for _, name in ipairs(names) do
    for i = 1, #places[name], 2 do
      local title = ("%s:%d %s"):format(family, places[name][i + 1], name)
      if title:find(pattern) then export_sample(title, (samples.get(family, places, name, i))) end
    end
  end
end
