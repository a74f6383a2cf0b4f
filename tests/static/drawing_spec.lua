local shell = require "tests.support.shell"
local wick = require "wick"

local static = wick.static

describe("the drawing of a program", function()
  local folder = shell.scratch_folder()

  -- What Graphviz makes of it.
  local function svg_of(program)
    folder:write("graph.dot", program:to_dot())
    local result = folder:run "dot -Tsvg graph.dot"
    assert(result.status == 0 and result.err == "", result.err)
    return result.out
  end

  it("has the ops, blocks and shapes, and warns of repeated names #program_plot", function()
    local program = static.Program()
    local x = program:input("x", { "n", 2 })
    local hidden = wick.nn.Linear(2, 3)(x)
    program:output(
      "y",
      wick.cond(x:any(), function() return hidden:tanh() end, function() return hidden end)
    )
    local svg = svg_of(program)
    for _, text in ipairs { "x", "weight", "linear_1", "tanh_1", "if_true", "y", "float32 [n, 3]" } do
      assert(svg:find(">" .. text .. "<", 1, true), text)
    end
    assert(
      svg:find("<title>n1&#45;&gt;n3</title>", 1, true),
      "an edge from the layer to the branch"
    )

    program.nodes[1]:set { name = "twin_a" }
    program.nodes[2]:set { name = "twin_b" }
    folder:write("twins.wick", (wick.io.dumps(program):gsub("twin_b", "twin_a")))
    local result = folder:run [[wick -e 'wick.load("twins.wick"):to_dot()']]
    assert(result.status == 0 and result.err:find 'warning: to_dot: several are named "twin_a"')
  end)

  it("keeps a user's text as text", function()
    local program = static.Program()
    program:input('a"]; evil [x="\\N &lt; <b>\n\255\\', { 'n"' }):exp()
    local svg = svg_of(program)
    assert(svg:find("a&quot;]; evil [x=&quot;\\N &amp;lt; &lt;b&gt;\\x0a\\xff\\<", 1, true), svg)
    assert(not svg:find("<title>evil", 1, true))
  end)
end)
