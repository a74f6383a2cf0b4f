local random_graph = require "tests.support.random_graph"

describe("random functions do the same as programs and eagerly", function()
  for first = 1, 1500, 250 do
    it(("seeds %d to %d"):format(first, first + 249), function()
      local calls = random_graph.check_seeds(first, first + 249)
      assert(calls > 750, "most calls must get as far as a comparison")
    end)
  end

  it("also those that once differed", function()
    for _, seed in ipairs { 4279, 7815, 11587, 12241, 13791, 45682 } do
      assert(random_graph.check_seeds(seed, seed) > 0)
    end
  end)
end)
