local expect = require "tests.support.expect"
local wick = require "wick"

local static = wick.static
local INPUTS = { wick.spec("x", { 2 }) }

describe("attributes in force", function()
  it("reach the nodes that are recorded, and nest", function()
    local side = wick.Stream("side", { priority = -1 })
    local function inner(x) return static.name_scope("b", side.run, side, wick.exp, x) end
    local function outer(x)
      return static.name_scope("a", static.attribute_scope, { rate = 0.5 }, inner, x):neg()
    end
    local nodes = static.trace(outer, INPUTS).nodes
    expect.equal(nodes[1].attributes, { scope = "a/b", stream = "side", priority = -1, rate = 0.5 })
    expect.equal(nodes[2].attributes, {})
  end)

  it("nest around those of a program that is called", function()
    local inner = static.trace(function(x) return static.name_scope("b", wick.exp, x) end, INPUTS)
    local outer = static.trace(function(x) return static.name_scope("a", inner, x) end, INPUTS)
    expect.equal(outer.nodes[1].attributes, { scope = "a/b" })
  end)

  it("end with their function, and belong to its coroutine", function()
    local function first_attributes() return static.trace(wick.exp, INPUTS).nodes[1].attributes end
    expect.error(function() static.name_scope("a", error, "stop") end, "stop")
    coroutine.wrap(static.name_scope)("a", coroutine.yield)
    expect.equal(first_attributes(), {})
  end)

  it("are checked", function()
    for message, given in pairs {
      ["priority must be an integer"] = { priority = 0.5 },
      ["stream must be a string"] = { stream = 1 },
      ["size must be a number, a boolean or a string"] = { size = {} },
      ["attributes are given by name"] = { "side" },
      ["cannot share a name"] = { name = "n" },
      ['device "tpu"'] = { device = "tpu" },
    } do
      expect.error(function() static.attribute_scope(given, print) end, message)
    end
  end)
end)
