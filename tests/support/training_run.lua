-- A small training run with dropout, for each optimizer, wrapper and scheduler. As a script it resumes
-- every checkpoint in a folder, and saves where each run ends.
local wick = require "wick"

local nn, optim, S = wick.nn, wick.optim, wick.optim.lr_scheduler

local runs = { BEFORE = 4, AFTER = 4, names = {} }

local RECIPES = {}

for name in
  ([[Adadelta Adagrad Adam AdamW Adamax DPSGD DecayedAdagrad FTML FTRL GroupAdagrad LAMB LARS NAdam
  ProximalAdagrad ProximalSGD RAdam RMSprop SGD Signum]]):gmatch "%S+"
do
  local options = ({
    AdamW = { amsgrad = true },
    RMSprop = { centered = true, momentum = 0.5 },
    SGD = { momentum = 0.9, dampening = 0.1 },
  })[name]
  RECIPES[name] = function(params) return { optimizer = optim[name](params, 0.05, options) } end
end

for name, args in pairs { GradientMerge = { 3 }, Lookahead = { 0.5, 3 }, SVRG = {} } do
  RECIPES[name] = function(params)
    local wrapper = optim[name](optim.Adam(params, 0.05), args[1], args[2])
    return { optimizer = wrapper, scheduler = S.ExponentialLR(wrapper, 0.9) }
  end
end

for name, args in pairs { EMA = { 0.8, { warmup = true } }, ModelAverage = { 1, 1, 3 } } do
  RECIPES[name] = function(params)
    local average = optim[name](params, args[1], args[2], args[3])
    return { optimizer = optim.SGD(params, 0.1), average = average }
  end
end

for name, args in pairs {
  ConstantLR = { 0.5, 6 },
  CosineAnnealingLR = { 7 },
  CosineAnnealingWarmRestarts = { 3, 2 },
  ExponentialLR = { 0.9 },
  InverseTimeLR = { 0.3 },
  LambdaLR = { function(t) return 1 / (t + 1) end },
  LinearLR = { 0.1, 1, 7 },
  LinearWarmup = function(opt) return { 6, { after = S.StepLR(opt, 1) } } end,
  MultiStepLR = { { 2, 6 } },
  NaturalExpLR = { 0.3 },
  NoamLR = { 4, 5 },
  OneCycleLR = { 0.1, 10 },
  PiecewiseLR = { { 2, 6 }, { 0.1, 0.05, 0.01 } },
  PolynomialLR = { 9, 2 },
  ReduceLROnPlateau = { "max", 0.5, 1 },
  SequentialLR = function(opt) return { { S.LinearLR(opt), S.StepLR(opt, 1) }, { 6 } } end,
  StepLR = { 3 },
} do
  RECIPES[name] = function(params)
    local opt = optim.Adam(params, 0.05)
    local given = type(args) == "function" and args(opt) or args
    return { optimizer = opt, scheduler = S[name](opt, given[1], given[2], given[3]) }
  end
end

for name in pairs(RECIPES) do
  runs.names[#runs.names + 1] = name
end
table.sort(runs.names)

--- `mode` is "eager", "compiled" or "built". Gives the parts for a checkpoint, a function that takes
--- steps and says where they end, and the step itself.
function runs.start(name, mode, seed)
  wick.manual_seed(seed)
  local net = nn.Sequential { nn.Linear(3, 4), nn.Tanh(), nn.Dropout(0.3), nn.Linear(4, 1) }
  local parts = RECIPES[name](net:parameters())
  local opt = parts.optimizer
  parts.model = net
  local function learn(x)
    local loss = (net(x) - x:sum(2, true)):square():mean()
    loss:backward()
    nn.clip_grad_norm_(net:parameters(), 2)
    return loss:detach()
  end
  if opt.snapshot then opt:snapshot(function() learn(wick.randn(9, 3)) end) end
  local step = function(x)
    opt:zero_grad()
    local loss = opt:step(function() return learn(x) end)
    if parts.average then parts.average:update() end
    return loss
  end
  if mode == "compiled" then
    step = wick.compile(step)
  elseif mode == "built" then
    local program = wick.static.Program()
    program:output("loss", program:record(step, program:input("x", { "batch", 3 })))
    step = program
  end
  local function train(count)
    for _ = 1, count do
      local loss = step(wick.randn(5, 3))
      if parts.scheduler then parts.scheduler:step(parts.scheduler.best and loss) end
    end
    local function weights() return wick.cat { net[1].weight:flatten(), net[4].bias }:detach() end
    return { weights(), opt.lr, parts.average and parts.average:apply(weights) }
  end
  return parts, train, step
end

local folder, mode = ...
if mode == "eager" or mode == "compiled" then
  local ends = {}
  for _, name in ipairs(runs.names) do
    local parts, train = runs.start(name, mode, 99)
    optim.load_checkpoint(folder .. "/" .. name, parts)
    ends[name] = train(runs.AFTER)
  end
  wick.save(folder .. "/ends", ends)
end

return runs
