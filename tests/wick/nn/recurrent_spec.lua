local expect = require "tests.support.expect"
local wick = require "wick"

local nn, assert_close = wick.nn, wick.testing.assert_close

local function reloaded(program) return wick.io.loads(wick.io.dumps(program)) end

local function gradients_of(net, outputs) return wick.grad(outputs:sin():sum(), net:parameters()) end

describe("a recurrent layer", function()
  for name, tag in pairs { RNN = "#rnn_layer", LSTM = "#lstm_layer", GRU = "#gru_layer" } do
    it(
      ("%s equals its stacked cells, dropout included %s #rnn_cell_composition"):format(name, tag),
      function()
        local net, x =
          nn[name](5, 19, 3, { dropout = 0.4, bidirectional = true }), wick.randn(6, 3, 5)
        local stack = net:unfuse()
        wick.manual_seed(1)
        local fused = net(x)
        wick.manual_seed(1)
        local stepped = nn.unroll(stack, x)
        assert_close(fused, stepped)
        assert_close(
          gradients_of(net, fused),
          gradients_of(net, stepped),
          { atol = 1e-4, rtol = 1e-4 }
        )
        assert(not fused:allclose((net(x))) and net:eval()(x):equal((net(x))))
        assert(#stack:parameters() == 24 and not net(x):eq(0):any():item())
      end
    )

    it(name .. " serves any length and batch as one saved program", function()
      local net = nn[name](3, 4, 2, { batch_first = true })
      local program = reloaded(wick.static.trace(net, { wick.spec("x", { "batch", "time", 3 }) }))
      expect.equal(program.outputs[1].shape, { "batch", "time", 4 })
      for _, shape in ipairs { { 2, 5, 3 }, { 1, 1, 3 }, { 3, 0, 3 }, { 0, 2, 3 } } do
        local x = wick.randn(shape)
        expect.equal({ program(x) }, { wick.no_grad(net, x) })
      end
    end)

    it(name .. " gives what float64 gives when its weights are packed", function()
      for _, shape in ipairs { { 17, 1, 3 }, { 6, 3, 3 } } do
        local net, x = nn[name](3, 150), wick.randn(shape)
        local outputs = net(x)
        local slopes = gradients_of(net, outputs)
        local exact = net:to("float64")(x:double())
        assert_close(outputs, exact:float())
        for i, slope in ipairs(gradients_of(net, exact)) do
          assert_close(slopes[i], slope:float(), { atol = 1e-4, rtol = 1e-4 })
        end
      end
    end)

    it(name .. " gives the same on many threads, and continues from its state", function()
      local net, x, threads = nn[name](8, 300), wick.randn(4, 33, 8), wick.get_num_threads()
      wick.set_num_threads(1)
      local whole, last = net(x)
      local slopes = gradients_of(net, whole)
      wick.set_num_threads(3)
      local first, state = net(x[{ { 1, 3 } }])
      local second, final = net(x[{ { 4, 4 } }], state)
      local parts = wick.cat { first, second }
      local found = gradients_of(net, parts)
      wick.set_num_threads(threads)
      assert_close({ parts, final, found }, { whole, last, slopes }, { atol = 1e-4, rtol = 1e-4 })
    end)
  end

  it("names what is wrong", function()
    local net, x = nn.LSTM(3, 4), wick.ones(5, 2, 3)
    expect.error(
      function() net(wick.ones(5, 2, 4)) end,
      "LSTM: input must be float32 with 2 or 3 dims, and size 3"
    )
    expect.error(function() net(x:double()) end, "LSTM: input must be float32")
    expect.error(function() net(x, wick.zeros(1, 2, 4)) end, "hx must be a pair {h, c}")
    expect.error(
      function() net(x, { wick.zeros(1, 2, 4), wick.zeros(2, 4) }) end,
      "c must be float32 [1, 2, 4]"
    )
    expect.error(function() nn.GRU(3, 4, 0) end, "num_layers must be")
    expect.error(function() nn.RNN(3, 4, 1, "gelu") end, "nonlinearity must be")
    expect.error(function() nn.LSTM(3, 4, { proj_clip = 1 }) end, "need a proj_size")
    assert(tostring(nn.GRU(3, 4, { bidirectional = true })) == "GRU(3, 4, bidirectional = true)")
  end)
end)

describe("a cell", function()
  it("is exported with its variants #rnn_cells", function()
    for _, cell in ipairs {
      nn.RNNCell(2, 3, true, "relu"),
      nn.LSTMCell(2, 3, { gate_activation = "tanh" }),
      nn.GRUCell(2, 3, { reset_after = false }),
    } do
      local function two_steps(x) return cell:step(x, select(2, cell:step(x))) end
      local x = wick.randn(4, 2)
      expect.equal(
        { reloaded(wick.static.trace(two_steps, { wick.spec("x", { "n", 2 }) }))(x) },
        { wick.no_grad(two_steps, x) }
      )
    end
  end)

  it("takes its input size from the first input or from a state #deferred_init", function()
    local cell, twin, x = nn.LazyGRUCell(3), nn.LazyGRUCell(3), wick.randn(4, 2, 5)
    local outputs = nn.unroll(cell, x)
    twin:load_state_dict(cell:state_dict())
    expect.equal({ cell.weight_ih.shape, (nn.unroll(twin, x)) }, { { 9, 5 }, outputs })
  end)

  it(
    "unrolls with lengths in a program of any length, whatever the padding holds #rnn_unroll",
    function()
      local cell = nn.BidirectionalCell(
        nn.LSTMCell(2, 3),
        nn.SequentialCell(nn.GRUCell(2, 2), nn.Linear(2, 1))
      )
      local function run(x, lengths) return nn.unroll(cell, x, { lengths = lengths }) end
      local program = wick.static.trace(
        run,
        { wick.spec("x", { "time", "n", 2 }), wick.spec("lengths", { "n" }, "int64") }
      )
      local x = wick.randn(4, 3, 2)
      x[{ { 3, 4 }, 2 }] = 0 / 0
      local outputs, state = program(x, { 4, 2, 0 })
      local alone, own = nn.unroll(cell, x[{ { 1, 2 }, { 2, 2 } }])
      assert_close(
        { outputs[{ { 1, 2 }, 2 }], state[1][2][2], state[2][1][2] },
        { alone[{ {}, 1 }], own[1][2][1], own[2][1][1] }
      )
      assert(not outputs[{ { 3, 4 }, 2 }]:any():item() and not outputs[{ {}, 3 }]:any():item())
      assert_close(gradients_of(cell, outputs), gradients_of(cell, (run(x, { 4, 2, 0 }))))
      expect.equal(run(wick.ones(0, 1, 2), { 0 }).shape, { 0, 1, 4 })
      expect.error(
        function() program(x, { 5, 2, 0 }) end,
        "lengths must be from 0 to the number of steps"
      )
      expect.error(function() run(x, { 1, 2 }) end, "one integer for each sample")
      expect.error(function() cell(x[1]) end, "use nn.unroll")
      expect.error(function() nn.unroll(nn.LSTM(2, 2), x) end, "must be an nn.Cell")
    end
  )

  -- Its output is its input, and its state adds 1 at each step.
  local Counting = nn.Cell:extend "Counting"
  function Counting.begin_state(_, input) return input:ones_like(), input:zeros_like() end
  function Counting.forward(_, input, state) return input, state + 1 end

  it(
    "with zoneout keeps old values at the given rates, only in training #rnn_cell_regularisers",
    function()
      local cell, x =
        nn.ZoneoutCell(Counting(), 0.2, 0.5),
        wick.arange(1, 3):float():view(2, 1, 1):expand(2, 100, 100)
      for _, run in ipairs { nn.unroll, wick.compile(nn.unroll) } do
        local outputs, state = run(cell:train(), x)
        assert_close({ outputs[1]:mean(), state[1]:mean() }, { 0.8, 2 }, { atol = 0.03, rtol = 0 })
        assert(outputs[2]:eq(2):logical_or(outputs[2]:eq(outputs[1])):all():item())
        outputs, state = run(cell:eval(), x)
        assert(outputs:equal(x) and state[1]:eq(3):all():item())
      end
    end
  )

  it("with variational dropout keeps its masks until reset #rnn_cell_regularisers", function()
    local cell, x = nn.VariationalDropoutCell(Counting(), 0.5, 0.5, 0.2), wick.ones(3, 100, 100)
    local traced = wick.static.trace(
      function(given) return nn.unroll(cell, given) end,
      { wick.spec("x", { "time", 100, 100 }) }
    )
    for _, run in ipairs { function(given) return nn.unroll(cell, given) end, traced } do
      local outputs, state = run(x)
      assert(outputs[1]:equal(outputs[3]) and not outputs:equal((run(x))))
      assert_close(
        { outputs:eq(0):float():mean(), outputs:mean() },
        { 0.6, 1 },
        { atol = 0.05, rtol = 0 }
      )
      -- Dropped at every step, the state is 1; kept and doubled at every step, 15.
      assert(state[1]:eq(1):logical_or(state[1]:eq(15)):all():item())
      assert(
        nn.unroll(cell, x, state):equal(outputs)
          and not nn.unroll(cell, x, cell:reset(state)):equal(outputs)
      )
    end
    assert(nn.unroll(cell:eval(), x):equal(x))
  end)
end)
