local random_graph = require "tests.support.random_graph"

describe("random functions whose streams are held up at random do the same as eagerly", function()
  for first = 2001, 2240, 60 do
    it(("seeds %d to %d"):format(first, first + 59), function()
      local calls = random_graph.check_seeds(first, first + 59, true)
      assert(calls > 180, "most calls must get as far as a comparison")
    end)
  end
end)
