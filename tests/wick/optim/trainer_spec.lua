local expect = require "tests.support.expect"
local testing = require "wick.testing"
local wick = require "wick"

local nn, optim, S = wick.nn, wick.optim, wick.optim.lr_scheduler

local function classifier()
  wick.manual_seed(1)
  local x = wick.randn(10, 3)
  local net = nn.Sequential { nn.Linear(3, 4), nn.Dropout(0.2), nn.Linear(4, 3) }
  return net, optim.Adam(net:parameters(), 0.1), x, x:argmax(2)
end

local function pairs_of(x, y)
  local list = {}
  for i, rows in ipairs(x:split(4)) do
    list[i] = { rows, y:split(4)[i] }
  end
  return list
end

local function loader_of(list)
  return {
    iter = function()
      local i = 0
      return function()
        i = i + 1
        if list[i] then return list[i][1], list[i][2] end
      end
    end,
  }
end

describe("a Trainer", function()
  it("does what the loop by hand does, for each form of data #fit_loop", function()
    local net, opt, x, y = classifier()
    local scheduler, expected = S.StepLR(opt, 1, 0.5), {}
    for epoch = 1, 2 do
      local sum, right = 0, 0
      for _, batch in ipairs(pairs_of(x, y)) do
        local output = net:train()(batch[1])
        local loss = nn.cross_entropy(output, batch[2])
        opt:zero_grad()
        loss:backward()
        nn.clip_grad_norm_(net:parameters(), 0.5)
        opt:step()
        sum, right = sum + loss:item() * #output, right + output:argmax(2):eq(batch[2]):sum():item()
      end
      scheduler:step()
      local output = net:eval()(x)
      expected[epoch] = {
        epoch = epoch,
        loss = sum / 10,
        accuracy = right / 10,
        val_loss = nn.cross_entropy(output, y):item(),
        val_accuracy = output:argmax(2):eq(y):sum():item() / 10,
      }
    end
    for _, form in ipairs {
      { { x, y }, 4 },
      { { x:totable(), y:totable() }, 4 },
      { pairs_of(x, y) },
      { loader_of(pairs_of(x, y)) },
    } do
      for _, compile in ipairs { false, true } do
        local model, its_opt = classifier()
        local trainer = optim.Trainer(model, its_opt, nn.cross_entropy, {
          metrics = "accuracy",
          scheduler = S.StepLR(its_opt, 1, 0.5),
          max_grad_norm = 0.5,
          compile = compile,
        })
        local history = trainer:fit(form[1], 2, { batch_size = form[2], validation = form[1] })
        testing.assert_close(history, expected, { rtol = 1e-6, atol = 1e-6 })
        expect.equal(model:state_dict(), net:state_dict())
        testing.assert_close(trainer:predict(form[1], { batch_size = form[2] }), net(x):detach())
        assert(model.training)
      end
    end
  end)

  it("takes several inputs, with the examples along the second dim #fit_loop", function()
    local Net = nn.Module:extend "Net"
    function Net:init() self.w = nn.Parameter { 0 } end
    function Net:forward(steps, named) return steps * self.w + named.shift, steps:sum(1) end
    for _, compile in ipairs { false, true } do
      local net, steps, shift = Net(), wick.randn(3, 7), wick.randn(7)
      local data = { { steps, { shift = shift } }, steps * 2 + shift }
      local opt = optim.SVRG(optim.SGD(net:parameters(), 0.2))
      local trainer = optim.Trainer(net, opt, nn.MSELoss(), { batch_dim = 2, compile = compile })
      trainer:fit(data, { epochs = 25, batch_size = 4, shuffle = true })
      assert(trainer:score(data, { batch_size = 4 }).loss < 1e-4)
      local output, sums = trainer:predict({ data[1] }, { batch_size = 2 })
      testing.assert_close({ output, sums }, { data[2], steps:sum(1) }, { rtol = 0, atol = 0.03 })
    end
  end)

  it("tells callbacks, which may stop it #fit_loop", function()
    local net, opt, x, y = classifier()
    local seen = {}
    local callback = {
      on_batch_end = function(_, trainer, scores)
        seen[#seen + 1] = scores.epoch .. "." .. scores.batch
        if #seen == 6 then trainer:stop() end
      end,
      on_epoch_end = function(_, _, scores) seen[#seen + 1] = "end " .. scores.epoch end,
    }
    local scheduler = S.ReduceLROnPlateau(opt)
    local trainer =
      optim.Trainer(net, opt, nn.cross_entropy, { callbacks = { callback }, scheduler = scheduler })
    local history = trainer:fit(pairs_of(x, y), 9)
    expect.equal(seen, { "1.1", "1.2", "1.3", "end 1", "2.1", "2.2", "end 2" })
    expect.equal(scheduler.best, math.min(history[1].loss, history[2].loss))
    expect.equal(trainer:fit(pairs_of(x, y))[1].epoch, 3)
  end)

  it("says what is wrong", function()
    local net, opt, x, y = classifier()
    local trainer = optim.Trainer(net, opt, nn.cross_entropy)
    for text, misuse in pairs {
      ["Trainer: argument loss is missing"] = function() optim.Trainer(net, opt) end,
      ["on_batch_end or on_epoch_end"] = function()
        optim.Trainer(net, opt, print, { callbacks = { { on_epoch = print } } })
      end,
      ["give a batch_size"] = function() trainer:fit { x, y } end,
      ["score: the data has no examples"] = function() trainer:score {} end,
      ["10 and 3 examples"] = function() trainer:fit({ x, x[1] }, { batch_size = 2 }) end,
      ["data must be a loader"] = function() trainer:predict(3) end,
      ["shuffle needs tensors"] = function() trainer:fit(loader_of {}, { shuffle = true }) end,
    } do
      expect.error(misuse, "trainer_spec.lua:", text)
    end
    assert(net.training)
  end)
end)
