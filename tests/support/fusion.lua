-- Checks of what passes make of a function.
local compare = require "wick.testing.compare"
local wick = require "wick"

local unpack = table.unpack or unpack

local fusion = {}

--- The lines that `fn` prints.
function fusion.printed(fn)
  local lines, original = {}, print
  rawset(_G, "print", function(line) lines[#lines + 1] = line end)
  local ok, message = pcall(fn)
  rawset(_G, "print", original)
  assert(ok, message)
  return lines
end

--- The ops of the last plan that `fn` gets for these inputs, as "a b", or "a b backward: c".
function fusion.kernels(fn, inputs, options)
  local dumping, names = { dump_passes = true }, {}
  for key, value in pairs(options or {}) do
    dumping[key] = value
  end
  for _, line in ipairs(fusion.printed(function() wick.compile(fn, dumping)(unpack(inputs)) end)) do
    if line:find "^%-%-" then
      names = {}
    else
      names[#names + 1] = line:match "= ([%w_]+)%(" or line
    end
  end
  return table.concat(names, " ")
end

-- The results, and the gradients of the inputs that need one.
local function outcome(fn, inputs)
  local results, leaves, loss = { fn(unpack(inputs)) }, {}, nil
  for i, result in ipairs(results) do
    if result.requires_grad then loss = (result * i):sin():sum() + (loss or 0) end
    results[i] = { result:detach(), strides = result:stride() }
  end
  for _, input in ipairs(inputs) do
    if input.requires_grad then leaves[#leaves + 1] = input end
  end
  return { results = results, gradients = loss and #leaves > 0 and { wick.grad(loss, leaves) } }
end

--- Raises unless the plan has just these kernels, and on two runs gives what eager code gives: the
--- values, the strides, and the gradients of the inputs. `tolerance` is as for `assert_close`.
function fusion.check(fn, inputs, kernels, tolerance)
  local found = fusion.kernels(fn, inputs)
  if found ~= kernels then error(("expected the kernels %q, got %q"):format(kernels, found), 2) end
  local wanted, fast = outcome(fn, inputs), wick.compile(fn, { check_overlap = true })
  for _ = 1, 2 do
    local problem = compare(outcome(fast, inputs), wanted, tolerance or {})
    if problem then error(problem, 2) end
  end
end

--- The tolerance of a rewrite that keeps every bit.
fusion.EXACT = { rtol = 0, atol = 0, equal_nan = true }

return fusion
