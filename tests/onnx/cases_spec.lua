-- The cases that the scripts in tests/reference/onnx wrote.
local cases = require "tests.support.onnx_cases"
local shell = require "tests.support.shell"

describe("an ONNX model gives ONNX Runtime's results #onnx_import", function()
  for _, folder in ipairs(cases.list(shell.root .. "/tests/fixtures/onnx")) do
    it(folder:match "[^/]*/[^/]*$", function() cases.check(folder) end)
  end
end)
