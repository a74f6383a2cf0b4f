local files = require "tests.support.files"
local wick = require "wick"

local PROGRAM = [[{"blocks":[{
  "inputs":[{"value":1,"name":"x","dtype":"uint8","shape":["n",2]}],
  "captures":[{"value":2,"data":{"tensor":"w","shape":[2],"stride":[2],"offset":1}}],
  "nodes":[{"op":"add","args":{"input":{"value":1},"other":{"value":2}},"results":[3]}],
  "outputs":[{"value":3,"name":"y"}]}],"results":[{"output":1}]}]]

local function load_edited(old, new)
  local first, last = PROGRAM:find(old, 1, true)
  local json = PROGRAM:sub(1, first - 1) .. new .. PROGRAM:sub(last + 1)
  local tensors = '"w":{"dtype":"U8","shape":[4],"data_offsets":[0,4]}'
  return wick.io.loads(files.structured("program", json, tensors, "\1\2\3\4"))
end

describe("a program written by hand", function()
  it("runs, with or without attributes, further blocks and results", function()
    for old, new in pairs {
      ['"op"'] = '"attributes":{"stream":"s1"},"op"',
      ['}],"results":[{"output":1}]'] = "},{}]",
    } do
      files.same(load_edited(old, new)({ { 10, 20 } }):totable(), { { 12, 24 } })
    end
  end)

  it("is refused in one line that says where it is wrong", function()
    for _, case in ipairs {
      { '"add"', '"sum\\nmon"', "node 1 (sum\\x0amon): there is no such op" },
      { '"other"', '"another"', 'node 1 (add): it has no argument "another"' },
      { '"op"', '"repeat":2,"op"', "does not know the field repeat" },
      { '"other":{"value":2}', '"other":{"value":3}', "a value that is not defined" },
      { '"other":{"value":2}', '"other":{"value":0}', "a value that is not defined" },
      { '"other":{"value":2}', '"other":{"block":2}', "an argument is of a kind" },
      { '"other":{"value":2}', '"other":"text"', "other must be a tensor" },
      { '"results":[3]', '"results":[2]', "it must define value 3 next" },
      { '"results":[3]', '"results":[3,4]', "it gives 1 results, not 2" },
      { '"results":[3]', '"results":[3],"out":1', "it defines no results" },
      { '"n",2', '"n",3', "node 1 (add): " },
      { '"n",2', '"n",-4611686018427387905', "input 1: a size is out of range" },
      { '"n",2', "1,1,1,1,1,1,1,1,2", "at most 8 sizes" },
      { '"uint8"', '"uint7"', "input 1: " },
      { '"tensor":"w"', '"tensor":"v"', 'capture 1: the file has no tensor "v"' },
      { '"offset":1', '"offset":2', "does not lie within" },
      { '"offset":1', '"offset":-1', "does not lie within" },
      { '"stride":[2]', '"stride":[-1]', "does not lie within" },
      { '"shape":[2]', '"shape":[9223372036854775807]', "does not lie within" },
      { '"data"', '"requires_grad":true,"data"', "only floating-point" },
      { '"data"', '"grad":{"tensor":"w"},"data"', "its gradient has another shape" },
      { '"value":3', '"value":4', "output 1: it uses a value that is not defined" },
      { '"output":1', '"output":2', "an output that it lacks" },
      { '{"output":1}', '{"table":[{"float":"nan"},1]}', "a key that is not" },
    } do
      files.refused({ "loads: the string: ", case[3] }, load_edited, case[1], case[2])
    end
    assert(wick.ones(1):item() == 1, "a failed load left the tracer on")
  end)
end)
