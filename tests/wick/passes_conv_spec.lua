local expect = require "tests.support.expect"
local fusion = require "tests.support.fusion"
local wick = require "wick"

local nn, randn = wick.nn, wick.randn
local CLOSE = { rtol = 1e-4, atol = 1e-4, equal_nan = true }
local CONV, POOL = "packed_conv2d", "channels_last_pool"

local function check(fn, inputs, ...) fusion.check(fn, inputs, table.concat({ ... }, " "), CLOSE) end

-- A layer that keeps the size of its images, unless the options say otherwise.
local function conv(from, to, size, options)
  options = options or {}
  options.padding = options.padding or math.floor(size / 2)
  local weight = randn(to, math.floor(from / (options.groups or 1)), size, size) / size / from ^ 0.5
  local bias = not options.no_bias and randn(to) or nil
  options.no_bias = nil
  return function(x) return nn.conv2d(x, weight, bias, options) end, weight
end

local function norm(channels)
  local mean, var = randn(channels), wick.rand(channels) + 0.5
  local weight, bias = randn(channels), randn(channels)
  return function(x) return nn.batch_norm(x, mean, var, weight, bias) end, var
end

describe("folding into a convolution", function()
  it("takes batch norm, with or without a bias #fuse_conv_bn", function()
    for _, no_bias in ipairs { false, true } do
      local layer, after = conv(5, 20, 3, { no_bias = no_bias }), norm(20)
      check(function(x) return after(layer(x)) end, { randn(2, 5, 9, 8) }, CONV, "cast")
    end
  end)

  it("takes batch norm after sequences, volumes and transposed layers #fuse_conv_bn", function()
    local after, line, cube, back = norm(6), randn(6, 4, 3), randn(6, 4, 2, 2, 2), randn(4, 6, 3, 3)
    check(function(x) return after(nn.conv1d(x, line)) end, { randn(2, 4, 11) }, CONV, "cast")
    check(function(x) return after(nn.conv3d(x, cube)) end, { randn(2, 4, 3, 4, 5) }, "conv3d")
    local function spread(x) return after(nn.conv_transpose2d(x, back, nil, 2)) end
    check(spread, { randn(2, 4, 5, 5) }, "biased_conv2d_input_grad")
  end)

  it("keeps an infinite mean infinite", function()
    local layer, mean, var = conv(4, 2, 1), wick.tensor { math.huge, -math.huge }, wick.ones(2)
    local fast = wick.compile(function(x) return nn.batch_norm(layer(x), mean, var) end)
    assert(wick.equal(fast(randn(1, 4, 1, 1)):flatten(), -mean))
  end)

  it("follows a change to a weight or a moment #fuse_conv_bn", function()
    local layer, weight = conv(4, 8, 3)
    local after, var = norm(8)
    local function fn(x) return after(layer(x)) end
    local fast, x = wick.compile(fn), randn(1, 4, 6, 6)
    for _, changed in ipairs { weight, var, weight } do
      fast(x)
      changed:mul_(2)
      wick.testing.assert_close(fast(x), fn(x), CLOSE)
    end
  end)

  it("leaves a result with another user, and a norm of another dim #fuse_conv_bn", function()
    local layer, after, mean, var = conv(4, 6, 1), norm(6), randn(6), wick.rand(6) + 1
    local function both(x)
      local y = layer(x)
      return after(y), y
    end
    check(both, { randn(2, 4, 6, 6) }, CONV, "cast batch_norm_eval cast")
    local function rows(x) return nn.batch_norm(layer(x), mean, var, { dim = 3 }) end
    check(rows, { randn(2, 4, 6, 6) }, CONV, "batch_norm_eval cast")
  end)

  it("takes the bias of a plain or transposed layer #fuse_conv_bias", function()
    local function plain(x, weight, bias) return bias + nn.conv2d(x, weight) end
    check(plain, { randn(2, 3, 7, 7), randn(5, 3, 3, 3), randn(5, 1, 1) }, "conv2d")
    for _, dtype in ipairs { "float32", "float64" } do
      for _, stride in ipairs { 1, 2, 4 } do -- the last leaves gaps that get only the bias
        local function back(x, weight, bias)
          return nn.conv_transpose2d(x, weight, nil, stride) + bias
        end
        local inputs =
          { randn(2, 3, 4, 5):to(dtype), randn(3, 6, 3, 3):to(dtype), randn(1, 6, 1, 1):to(dtype) }
        check(back, inputs, "biased_conv2d_input_grad")
      end
    end
  end)

  it("takes a fixed scale and shift, but no row of pixels #fuse_conv_bias", function()
    local layer, scale, shift, row = conv(4, 6, 3), randn(6, 1, 1), randn(1, 6, 1, 1), randn(6)
    check(function(x) return layer(x) * scale + shift end, { randn(2, 4, 6, 6) }, CONV, "cast")
    check(function(x) return layer(x) + row end, { randn(2, 4, 6, 6) }, CONV, "add cast")
  end)
end)

describe("a packed convolution", function()
  local activations = {
    wick.relu,
    nn.relu6,
    nn.silu,
    nn.hardswish,
    function(x) return nn.leaky_relu(x, 0.2) end,
    function(x) return x:clamp(-0.5, 0.25) end,
    function(x) return x:clamp(0 / 0, 1) end,
    function(x) return x * x:sigmoid() end,
    function(x) return x:relu_() end,
  }

  it("applies an activation, to the same bits #fuse_conv_activation", function()
    local x = randn(1, 16, 14, 15)
    x:set(1, 1, 1, 1, 0 / 0)
    for _, layer in ipairs { conv(16, 21, 1), conv(16, 32, 3), (conv(16, 16, 3, { groups = 16 })) } do
      local plain = wick.compile(layer)(x)
      for _, activate in ipairs(activations) do
        local function fn(input) return activate(layer(input)) end
        assert(fusion.kernels(fn, { x }) == CONV .. " cast")
        wick.testing.assert_close(wick.compile(fn)(x), activate(plain:clone()), fusion.EXACT)
      end
    end
  end)

  it("leaves an activation whose input has another user #fuse_conv_activation", function()
    local first, second = conv(4, 8, 3), conv(8, 8, 1)
    local function fn(x)
      local y = first(x)
      return second(y:relu()), second(y)
    end
    check(fn, { randn(2, 4, 5, 5) }, CONV, "relu", CONV, "cast", CONV, "cast")
  end)

  it("adds a residual, and its result may be split #fuse_conv_residual", function()
    local stem, inner, left, right = conv(3, 32, 3), conv(32, 32, 3), conv(12, 8, 1), conv(20, 8, 3)
    local function fn(x)
      local y = stem(x):relu()
      y = (y + inner(y)):relu()
      return left(y:narrow(2, 1, 12)):add_(right(y:narrow(2, 13, 20)))
    end
    check(fn, { randn(2, 3, 10, 9) }, CONV, CONV, CONV, CONV, "cast")
  end)

  it("adds no residual after its activation, nor a broadcast one #fuse_conv_residual", function()
    local first, second, plane = conv(4, 8, 1), conv(8, 8, 1), randn(1, 8, 5, 5)
    local function late(x)
      local y = first(x)
      return second(y):relu() + y
    end
    check(late, { randn(2, 4, 5, 5) }, CONV, CONV, "add cast")
    check(function(x) return first(x) + plane end, { randn(2, 4, 5, 5) }, CONV, "add cast")
  end)

  it("writes into a cat, and takes the relu after it #fuse_conv_concat_relu", function()
    local a, b, c, last = conv(16, 7, 1), conv(16, 16, 3), conv(16, 9, 5), conv(32, 8, 1)
    local function fn(x) return last(wick.cat({ a(x), b(x), c(x) }, 2):relu()) end
    check(fn, { randn(2, 16, 9, 9) }, CONV, CONV, CONV, CONV, "cast")
    local function shared(x)
      local y = b(x)
      return last(wick.cat({ y, b(y) }, 2):relu())
    end
    check(shared, { randn(2, 16, 9, 9) }, CONV, CONV, "cat relu", CONV, "cast")
  end)

  it("runs in a chain around a depthwise one, to the same bits", function()
    local expand, project, threads = conv(10, 56, 1), conv(56, 10, 1), wick.get_num_threads()
    local stem, apart = conv(3, 10, 3), { passes = { "channels_last", "conv_epilogue" } }
    local cases =
      { { 3, {} }, { 3, { stride = 2 } }, { 5, { dilation = 2, padding = { 4, 1, 0, 3 } } } }
    for i, case in ipairs(cases) do
      case[2].groups = 56
      local depthwise, x = conv(56, 56, case[1], case[2]), randn(2, 3, 61, 90)
      local function fn(input)
        local y = stem(input)
        local z = project(nn.silu(depthwise(expand(y):clamp(0, 2.5))))
        return i == 1 and z + y or z
      end
      wick.set_num_threads(({ 2, 1, 3 })[i])
      local kernels = fusion.kernels(fn, { x })
      local chained, wanted = wick.compile(fn)(x), wick.compile(fn, apart)(x)
      wick.set_num_threads(threads)
      assert(kernels == CONV .. " packed_conv2d_chain cast", kernels)
      assert(wick.equal(chained, wanted))
    end
  end)

  it("is not used for a few filters over large planes", function()
    local layer = conv(3, 3, 3, { groups = 3 })
    check(layer, { randn(1, 3, 40, 40) }, "conv2d")
  end)

  it("refuses arguments that do not fit, as a damaged file may give", function()
    local internal = require("wick.core").internal
    local x, weight = randn(1, 4, 5, 5), randn(8, 4, 3, 3)
    local filters = internal.pack_filters(weight, 1, 0)
    local function call(size, more)
      return function() internal.packed_conv2d(x, filters, nil, 1, 1, 1, 1, size, 0, more) end
    end
    expect.error(function() internal.pack_filters(weight, 1, 1) end, "does not suit")
    expect.error(call({ 80, 4, 3, 3 }, { gated = false }), "filters must be")
    expect.error(call(weight.shape, { residual = randn(1, 8, 5, 5) }), "channels last")
    expect.error(call(weight.shape, { activation = "matmul" }), "not an activation")
    expect.error(function() internal.packed_conv2d_chain(x, { filters }, { 1 }) end, "the lists")
    expect.error(function() internal.pooled_conv2d(x, weight, nil, 1, 1, 1, 1) end, "cannot pool")
  end)

  it("serves transposed layers whose strides divide their kernels", function()
    local last, bias = conv(6, 8, 1), randn(6)
    for _, case in ipairs { { 2, 2, 0 }, { 4, 2, 1 }, { 3, 1, 1 }, { { 6, 2 }, { 3, 1 }, { 2, 0 } } } do
      local size = type(case[1]) == "table" and case[1] or { case[1], case[1] }
      local weight = randn(5, 6, size[1], size[2])
      local function fn(x) return last(nn.conv_transpose2d(x, weight, bias, case[2], case[3])) end
      local inputs = { randn(2, 5, 4, 7) }
      local kernels = fusion.kernels(fn, inputs)
      assert(not kernels:find "input_grad", kernels)
      check(fn, inputs, kernels)
    end
  end)

  it(
    "is not used for weights that change from run to run",
    function() check(nn.conv2d, { randn(1, 4, 5, 5), randn(8, 4, 3, 3) }, "conv2d") end
  )
end)

describe("channels stay last", function()
  local first, last, after = conv(3, 20, 3), conv(20, 8, 1), norm(20)
  local function between(fn, ...)
    local kernels = table.concat({ CONV, ... }, " ")
    check(function(x) return last(fn(first(x))) end, { randn(2, 3, 9, 11) }, kernels, CONV, "cast")
  end

  it("through pooling", function()
    between(function(y) return nn.max_pool2d(y, 3, 2, 1) end, POOL)
    between(function(y) return nn.max_pool2d(y, 2, { dilation = 2, ceil_mode = true }) end, POOL)
    between(function(y) return nn.avg_pool2d(y, 3, 2, 1, true, false) end, POOL)
    between(function(y) return nn.avg_pool2d(y, 4, 3, "same") end, POOL)
    between(function(y) return nn.adaptive_avg_pool2d(y, { 2, 4 }) end, POOL)
  end)

  it("through squeezing and exciting, norms and resizing", function()
    local excite = conv(20, 20, 1)
    between(
      function(y) return y * excite(nn.adaptive_avg_pool2d(y, 1)):sigmoid() end,
      POOL,
      CONV,
      "mul"
    )
    between(function(y) return y * y:mean({ 3, 4 }, true) end, "mean mul")
    between(function(y) return after(y:relu()):relu() end, "batch_norm_relu")
    between(function(y) return nn.interpolate(y, { scale_factor = 2 }) end, "resample resample")
  end)

  it("through a channel shuffle, which joins the cat before it #fuse_channel_shuffle", function()
    local function shuffle(y)
      return y:reshape(y:size(1), 2, -1, y:size(3), y:size(4)):transpose(2, 3):reshape(y.shape)
    end
    local function joined(a, b) return shuffle(wick.cat({ a, b }, 2)) end
    local function shared(a, b)
      local y = wick.cat({ a, b }, 2)
      return shuffle(y), y
    end
    local parts = { randn(2, 3, 4, 5), randn(2, 3, 4, 5) }
    fusion.check(shuffle, { randn(2, 6, 4, 5) }, "cast", fusion.EXACT)
    fusion.check(joined, parts, "cat", fusion.EXACT)
    fusion.check(shared, parts, "cat cast", fusion.EXACT)
    fusion.check(joined, { parts[1], randn(2, 5, 4, 5) }, "cat cast", fusion.EXACT)
    local half = conv(10, 10, 1)
    between(
      function(y) return joined(y:narrow(2, 1, 10), half(y:narrow(2, 11, 10))) end,
      CONV,
      "cat"
    )
    between(shuffle, "cast")
  end)

  it("under any view, or else are put back", function()
    local views = {
      function(y) return y:flatten(2) end,
      function(y) return y:flatten(3):transpose(2, 3):contiguous() end,
      function(y) return y:transpose(3, 4) end,
      function(y) return y:flatten(1, 2):narrow(1, 15, 10) end,
      function(y) return y:narrow(3, 2, 5):narrow(4, 3, 4) end,
      function(y) return y:flatten(3):narrow(3, 5, 30):view(2, 20, 5, 6) end,
      function(y) return y:flatten():narrow(1, 50, 1980):view(1, 20, 9, 11) end,
      function(y) return y:narrow(2, 3, 1):expand(2, 20, 9, 11) end,
      function(y) return y[2] end,
    }
    for _, view in ipairs(views) do
      local function fn(x)
        local y = view(first(x))
        local fits = y.ndim >= 3 and y:size(-3) == 20
        return wick.cat({ y, y:exp() }, 1) + 1,
          fits and last(y) or y:sum(1),
          nn.max_pool2d(y.ndim < 3 and y:unsqueeze(1) or y, 1)
      end
      local inputs = { randn(2, 3, 9, 11) }
      check(fn, inputs, fusion.kernels(fn, inputs))
    end
  end)
end)

describe("max pooling of 2 by 2", function()
  -- Small whole numbers give many ties, which must be broken as they are eagerly.
  local function leaf(...) return wick.randint(-2, 3, { ... }):float():requires_grad_() end
  local function compare(inputs, options, wanted_count, tolerance)
    local function fn(x, weight, bias)
      local y = nn.max_pool2d(nn.conv2d(x, weight, bias, options):relu(), 2)
      local leaves = { weight, bias, x.requires_grad and x or nil }
      return y:detach(), wick.grad((y * y:detach():cos()):sum(), leaves)
    end
    local kernels = fusion.kernels(fn, inputs)
    assert(select(2, kernels:gsub("pooled_conv2d", "")) == wanted_count, kernels)
    assert(wanted_count == 0 or not kernels:find "max_pool", kernels)
    local fast = wick.compile(fn, { check_overlap = true })
    local function outcome(f) return { f(inputs[1], inputs[2], inputs[3]) } end
    wick.testing.assert_close(outcome(fast), outcome(fn), { rtol = 1e-5, atol = tolerance })
  end

  it("joins a first layer and the gradient of its weight", function()
    for _, size in ipairs { { 6, 10 }, { 46, 120 } } do
      local inputs = { leaf(2, 4, size[1], size[2]):detach(), leaf(74, 2, 5, 5), leaf(74) }
      compare(inputs, { padding = 2, groups = 2 }, 2, 1e-3)
    end
  end)

  it("joins both gradients of Winograd's method", function()
    for padding = 0, 2 do
      local inputs = { leaf(3, 32, 30, 26), leaf(48, 32, 3, 3), leaf(48) }
      compare(inputs, { padding = padding }, 3, 1e-4)
    end
  end)

  it("stays apart from odd sizes, and from gradients that cannot take it", function()
    compare({ leaf(2, 3, 7, 8):detach(), leaf(16, 3, 1, 1), leaf(16) }, { stride = 1 }, 0, 0)
    compare({ leaf(2, 3, 8, 8), leaf(16, 3, 1, 1), leaf(16) }, { stride = 1 }, 0, 0)
  end)
end)
