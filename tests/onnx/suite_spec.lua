-- ONNX's own test cases, from Debian's libonnx-testdata.
local cases = require "tests.support.onnx_cases"
local core = require "wick.core"
local expect = require "tests.support.expect"

local ROOT = "/usr/share/libonnx-testdata/data"

-- The stored outputs come from NumPy's random stream, or differ from ONNX Runtime's.
local UNDECIDED = {
  "bernoulli",
  "training_dropout",
  "maxunpool_export_with_output_shape",
  "downsample_scales_cubic_align_corners",
  "downsample_scales_linear_align_corners",
}

local TRAINING_STEPS =
  { adagrad = true, adam = true, gradient = true, momentum = true, nesterov = true }

local function is_undecided(name)
  for _, word in ipairs(UNDECIDED) do
    if name:find(word, 1, true) then return true end
  end
end

describe("ONNX's test case #onnx_import", function()
  if not core.path_kind(ROOT) then return pending "needs the package libonnx-testdata" end
  for _, folder in ipairs(cases.list(ROOT)) do
    local name = folder:match "[^/]*$"
    if TRAINING_STEPS[name:match "^test_(%a+)"] then
      it(name .. " is refused", function()
        expect.error(function() cases.check(folder) end, "not supported: ai.onnx.preview.training.")
      end)
    elseif not is_undecided(name) and cases.fits(folder) then
      it(name, function() cases.check(folder) end)
    end
  end
end)
