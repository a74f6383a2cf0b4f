-- Assertions about samples. Each allows five standard errors.
local wick = require "wick"

local assert_close = require("wick.testing").assert_close

local statistics = {}

function statistics.mean(x) return x:double():sum():item() / x:numel() end

function statistics.assert_mean(x, expected, variance)
  local bound = 5 * math.sqrt(variance / x:numel())
  assert_close(statistics.mean(x), expected, { rtol = 0, atol = bound })
end

--- Pearson's test that the whole numbers from 0 have these chances, in Wilson and Hilferty's
--- approximation.
function statistics.assert_chances(bins, chances)
  local expected = wick.as_tensor(chances, "float64") * bins:numel()
  local seen = wick.zeros_like(expected):scatter_add_(1, bins:flatten():long() + 1, 1)
  local freedom = #expected - 1
  local statistic, variance = ((seen - expected) ^ 2 / expected):sum():item(), 2 / (9 * freedom)
  local bounds = { rtol = 0, atol = 5 * math.sqrt(variance) }
  assert_close((statistic / freedom) ^ (1 / 3), 1 - variance, bounds)
end

--- The whole numbers 0 to `count` - 1 are equally likely.
function statistics.assert_even(bins, count)
  statistics.assert_chances(bins, wick.full({ count }, 1 / count, { dtype = "float64" }))
end

--- The values of a distribution function at its own samples are uniform.
function statistics.assert_uniform(levels)
  assert(levels:ge(0):all():item() and levels:le(1):all():item(), "a sample is out of range")
  statistics.assert_even((levels:double() * 50):clamp_max(49), 50)
end

--- The chance that a standard normal value lies above each element.
function statistics.normal_tail(z) return (wick.as_tensor(z, "float64") / math.sqrt(2)):erfc() / 2 end

--- The samples follow a standard normal law that is cut off at `low` and `high`.
function statistics.assert_truncated(z, low, high)
  local tail = statistics.normal_tail
  statistics.assert_uniform((tail(z) - tail(high)) / (tail(low) - tail(high)))
end

return statistics
