local expect = require "tests.support.expect"
local fusion = require "tests.support.fusion"
local refused = require("tests.support.files").refused
local wick = require "wick"

local nn = wick.nn
local NEAR = { rtol = 1e-5, atol = 1e-5 }

local x, weight, bias

local function renew()
  wick.manual_seed(1)
  x, weight, bias = wick.randn(3, 7, 21) + 2, wick.randn(21), wick.randn(21)
end

local function mean(t) return t:mean(-1, true) end
local function norm(t) return nn.layer_norm(t, { 21 }, weight, bias) end

describe("the norms pass", function()
  before_each(renew)

  it("finds layer norm however it is spelled", function()
    for _, spelled in ipairs {
      function(t)
        local d = t - mean(t)
        return d / (mean(d ^ 2) + 0.1):sqrt() * weight + bias
      end,
      function(t)
        local d = t - t:mean(3):unsqueeze(3)
        return bias + weight * ((0.1 + mean(d * d)):rsqrt() * d)
      end,
      function(t) return (t - mean(t)) / (t:var(-1, false, true) + 0.1):sqrt() + bias end,
    } do
      fusion.check(spelled, { x }, "layer_norm", NEAR)
    end
  end)

  it("finds RMS norm however it is spelled", function()
    for _, spelled in ipairs {
      function(t) return weight * (t * (mean(t ^ 2) + 0.1):rsqrt()) end,
      function(t) return t * (1 / (mean(t:square()) + 0.1):sqrt()) * weight:view(1, 1, -1) end,
      function(t) return t * (mean(t * t) + 0.1):sqrt():reciprocal() end,
    } do
      fusion.check(spelled, { x }, "rms_norm", NEAR)
    end
  end)

  it("leaves what only looks like a norm, and a root that has another user", function()
    for _, other in ipairs {
      function(t) return t / ((t ^ 2):mean(1, true) + 0.1):sqrt() end,
      function(t) return t / ((t ^ 2):mean(2) + 0.1):sqrt() end,
      function(t) return t / (mean(t ^ 4) + 0.1):sqrt() end,
      function(t) return (t - mean(t)) / (t:var(-1, true, true) + 0.1):sqrt() end,
      function(t) return t / (t:var(-1, false, true) + 0.1):sqrt() end,
      function(t)
        local root = (mean(t ^ 2) + 0.1):sqrt()
        return t / root, root
      end,
    } do
      local square = { wick.randn(5, 5) }
      local kernels = fusion.kernels(other, square)
      assert(not kernels:find "_norm", kernels)
    end
  end)

  it("puts no weight under a bias", function()
    local function scaled(t) return nn.layer_norm(t, { 21 }, nil, bias) * weight end
    fusion.check(scaled, { x }, "layer_norm mul", fusion.EXACT)
  end)
end)

describe("the summed_norms pass", function()
  local threads = wick.get_num_threads()
  before_each(renew)
  after_each(function() wick.set_num_threads(threads) end)

  it("adds a residual within the norm #fuse_skip_layer_norm", function()
    local function skip(a, b) return norm(a + b) end
    fusion.check(skip, { x, wick.randn(3, 7, 21) }, "summed_norm", fusion.EXACT)
    local function rms(a, b) return nn.rms_norm(a + b, { 21 }, weight) end
    fusion.check(rms, { x, wick.randn(1, 7, 21) }, "summed_norm", fusion.EXACT)
    wick.set_num_threads(3)
    fusion.check(
      skip,
      { wick.randn(50, 101, 21), wick.randn(101, 21) },
      "summed_norm",
      fusion.EXACT
    )
  end)

  it("leaves a sum that has another user, or whose terms do not repeat whole", function()
    local function both(a, b)
      local sum = a + b
      return norm(sum), sum
    end
    fusion.check(both, { x, x * 2 }, "add layer_norm", fusion.EXACT)
    local function skip(a, b) return norm(a + b) end
    fusion.check(skip, { x, wick.randn(3, 1, 21) }, "add layer_norm", fusion.EXACT)
    local leaves = { x:clone():requires_grad_(), x * 2 }
    fusion.check(skip, leaves, fusion.kernels(skip, leaves), NEAR)
  end)

  it("takes a product's bias and a residual #fuse_linear_add_layer_norm", function()
    local w, b = wick.randn(21, 21), wick.randn(21)
    for _, layer in ipairs {
      function(t) return norm(t + (b + t:matmul(w))) end,
      function(t) return norm(nn.linear(t, w, b) + t) end,
    } do
      local kernels = fusion.kernels(layer, { x })
      assert(kernels:find "^%S+ summed_norm$", kernels)
      fusion.check(layer, { x }, kernels, NEAR)
    end
  end)

  it("looks up embeddings within the norm #fuse_embedding_layer_norm", function()
    local words, kinds, places = wick.randn(50, 21), wick.randn(2, 21), wick.randn(9, 21)
    local ids = { wick.randint(1, 51, { 3, 7 }), wick.randint(1, 3, { 3, 7 }), wick.arange(1, 8) }
    local function embed(a, b, c)
      return norm(nn.embedding(a, words) + nn.embedding(b, kinds) + nn.embedding(c, places))
    end
    local function index(a, b, c) return norm(words[{ a }] + kinds[{ b }] + places[{ c }]) end
    fusion.check(embed, ids, "summed_norm", fusion.EXACT)
    ids[2]:set(2, 3, -2)
    fusion.check(index, ids, "summed_norm", fusion.EXACT)
    refused({ "id -2 is out of range" }, wick.compile(embed), ids[1], ids[2], ids[3])
    refused({ "index 10 is out of range" }, wick.compile(index), ids[1], ids[2], ids[3] + 3)
  end)

  it("names the look-up that has a bad id, and its line", function()
    local rows, line = wick.randn(5, 21), debug.getinfo(1, "l").currentline
    local function embed(a, b)
      local first = nn.embedding(a, rows)
      local second = nn.embedding(b, rows)
      return norm(first + second)
    end
    local function joined(a, b) return wick.cat({ rows, embed(a, b) }, 1) end
    local good, bad = wick.arange(1, 4), wick.arange(4, 7)
    expect.equal(fusion.kernels(joined, { good, good }), "copy_ summed_norm")
    for _, fn in ipairs { embed, joined } do
      refused({ "embedding (", (":%d): id 6"):format(line + 2) }, wick.compile(fn), bad, good)
      refused({ "embedding (", (":%d): id 6"):format(line + 3) }, wick.compile(fn), good, bad)
    end
  end)
end)
