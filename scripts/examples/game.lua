-- The script of game.c. It trains a policy network, which then steers all agents in each frame.
local wick = require "wick"

local nn = wick.nn

local agents = ... -- the game's own memory, with a row for each `agent`

-- Without biases, an agent that rests on its goal gets no thrust. A game would load its weights.
wick.manual_seed(1)
local policy = nn.Sequential {
  nn.Linear(4, 32, { bias = false }),
  nn.Tanh(),
  nn.Linear(32, 2, { bias = false }),
  nn.Tanh(),
}

local function thrust_for(offset, velocity) return policy(wick.cat({ offset, velocity }, 2)) end

-- It learns from the gradient of five imagined seconds of flight.
local optimizer = wick.optim.Adam(policy:parameters(), { lr = 0.02 })
local rehearse = wick.compile(function()
  local offset, velocity, distance = wick.randn(64, 2), wick.zeros(64, 2), 0
  for _ = 1, 20 do
    velocity = velocity + thrust_for(offset, velocity) / 4
    offset = offset - velocity / 4
    distance = distance + offset:abs():mean()
  end
  optimizer:zero_grad()
  distance:backward()
  optimizer:step()
end)
for _ = 1, 100 do
  rehearse()
end

-- One compiled call a frame, which reads and writes the game's array and allocates nothing.
policy:requires_grad_(false)
return wick.compile(function()
  local function field(first) return agents[{ {}, { first, first + 1 } }] end
  local goal, position, velocity, thrust = field(1), field(3), field(5), field(7)
  thrust:copy_(thrust_for(goal - position, velocity))
end)
