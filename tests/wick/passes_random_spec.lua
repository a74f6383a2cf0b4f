local random_network = require "tests.support.random_network"
local wick = require "wick"

local LAST, SEEDS_PER_TEST = 320, 80

describe("random networks do the same under passes and eagerly", function()
  local changed_by_part = {}

  -- The last test may also be run alone.
  local function check_part(first)
    if not changed_by_part[first] then
      local count, changed = random_network.check_seeds(first, first + SEEDS_PER_TEST - 1)
      assert(count > 0.9 * SEEDS_PER_TEST, "most networks must get as far as a comparison")
      changed_by_part[first] = changed
    end
    return changed_by_part[first]
  end

  for first = 1, LAST, SEEDS_PER_TEST do
    it(
      ("seeds %d to %d"):format(first, first + SEEDS_PER_TEST - 1),
      function() check_part(first) end
    )
  end

  it("and every pass changes some of their plans", function()
    for _, pass in ipairs((wick.static.passes())) do
      local count = 0
      for first = 1, LAST, SEEDS_PER_TEST do
        count = count + (check_part(first)[pass] or 0)
      end
      assert(
        count > 0,
        pass .. " changed no plan; add its pattern to tests/support/random_layers.lua"
      )
    end
  end)
end)
