-- Layers as loops over nested Lua tables: a slow reference that shares no arithmetic with wick.
local plain = {}

---@alias Planes number[][][] as [channel][row][column]

---@param count integer
---@param item fun(i: integer): any
---@return any[]
local function list(count, item)
  local items = {}
  for i = 1, count do
    items[i] = item(i)
  end
  return items
end

--- A 3 by 3 convolution with a border of zeros.
---@param x Planes
---@param layer wick.nn.Module
---@return Planes
function plain.conv2d(x, layer)
  local weight, bias = layer.weight:totable(), layer.bias:totable()
  local function at(out, row, column)
    local sum = bias[out]
    for channel, plane in ipairs(x) do
      for i = 1, 3 do
        local line, taps = plane[row + i - 2] or {}, weight[out][channel][i]
        for j = 1, 3 do
          sum = sum + taps[j] * (line[column + j - 2] or 0)
        end
      end
    end
    return sum
  end
  return list(#weight, function(out)
    return list(#x[1], function(row)
      return list(#x[1][1], function(column) return at(out, row, column) end)
    end)
  end)
end

--- The largest of each 2 by 2 block.
---@param x Planes
---@return Planes
function plain.max_pool2d(x)
  return list(#x, function(channel)
    return list(math.floor(#x[1] / 2), function(row)
      local upper, lower = x[channel][2 * row - 1], x[channel][2 * row]
      return list(
        math.floor(#upper / 2),
        function(i) return math.max(upper[2 * i - 1], upper[2 * i], lower[2 * i - 1], lower[2 * i]) end
      )
    end)
  end)
end

---@param x any a number or nested tables of them
---@return any
function plain.relu(x)
  if type(x) == "number" then return math.max(x, 0) end
  return list(#x, function(i) return plain.relu(x[i]) end)
end

---@param x any
---@param into number[]?
---@return number[]
function plain.flatten(x, into)
  into = into or {}
  for _, item in ipairs(x) do
    if type(item) == "table" then
      plain.flatten(item, into)
    else
      into[#into + 1] = item
    end
  end
  return into
end

---@param x number[]
---@param layer wick.nn.Module
---@return number[]
function plain.linear(x, layer)
  local weight, bias = layer.weight:totable(), layer.bias:totable()
  return list(#weight, function(out)
    local sum = bias[out]
    for i, value in ipairs(x) do
      sum = sum + weight[out][i] * value
    end
    return sum
  end)
end

return plain
