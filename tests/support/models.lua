-- The tiny checkpoints in tests/fixtures/models, and the inputs that write.py gave PyTorch.
local shell = require "tests.support.shell"
local testing = require "wick.testing"
local wick = require "wick"

local models = {}

models.root = shell.output("realpath " .. shell.quote(shell.root)):match "[^\n]+"
models.fixtures = models.root .. "/tests/fixtures/models/"

local function integers(rows) return wick.tensor(rows, { dtype = "int64" }) end

models.IDS = integers { { 2, 5, 7, 19, 11, 3, 23 }, { 2, 9, 4, 3, 0, 0, 0 } }
models.MASK = models.IDS:ne(0):long()
models.TYPES = integers { { 0, 0, 0, 1, 1, 1, 1 }, { 0, 0, 1, 1, 0, 0, 0 } }
models.POSITIONS = integers { { 0, 2, 3, 5, 8, 13, 21 }, { 4, 5, 6, 7, 8, 9, 10 } } + 1

function models.waves(shape)
  local count = wick.empty(shape):numel()
  return (wick.arange(count, { dtype = "float64" }) * 0.37):sin():float():view(shape)
end

--- What PyTorch gave for a model, by name.
function models.expected(name, file)
  local found = {}
  for key, tensor in pairs(wick.load(models.fixtures .. (file or "expected") .. ".safetensors")) do
    local owner, what = key:match "^(.*):(.*)$"
    if owner == name then found[what] = tensor end
  end
  return found
end

--- A checkpoint's model, without its tokenizer.
function models.load(name, options)
  options = options or {}
  options.tokenizer = false
  return (wick.models.pretrained(models.fixtures .. name, options))
end

--- Raises unless the values agree within 2e-5 of the largest.
function models.close(actual, expected)
  local largest = expected:abs():amax():item()
  assert(largest > 0)
  testing.assert_close(actual:detach(), expected:detach(), { rtol = 0, atol = 2e-5 * largest })
end

--- Copies a checkpoint into a scratch folder, and gives its path there.
function models.copy(name, folder, place)
  local path = folder.path .. "/" .. (place or name)
  local line = "mkdir -p %s && cp -r %s/. %s"
  shell.output(
    line:format(shell.quote(path), shell.quote(models.fixtures .. name), shell.quote(path))
  )
  return path
end

return models
