--- The names of a program's nodes and values. A generated name gives way to one that a user chose.
local names = {}

---@class wick.Names
---@field nodes table<string, wick.static.Node>
---@field values table<string, wick.static.Value>
---@field repeated table<string, boolean> chosen for several, as only a file can have it
---@field counts table<string, integer> by stem

---@return wick.Names
function names.new() return { nodes = {}, values = {}, repeated = {}, counts = {} } end

---@param item wick.static.Node|wick.static.Value
---@return string?
local function chosen_name(item)
  local producer = item.producer
  if item._chosen or not (producer and producer._chosen) then return item._chosen end
  return #producer.results == 1 and producer._chosen or nil
end

--- Whether a user has given this name to something other than `item`, its node or its one result.
---@param known wick.Names
---@param name string
---@param item? wick.static.Node|wick.static.Value
---@return boolean
function names.is_taken(known, name, item)
  local node, value = known.nodes[name], known.values[name]
  local is_own = item and (item == node or item == value or (node and item.producer == node))
  if is_own or (item and value and value.producer == item) then return false end
  return (node and node._chosen == name) or (value and chosen_name(value) == name) or false
end

---@param known wick.Names
---@param name string?
---@return boolean
local function is_free(known, name)
  return name ~= nil and not known.nodes[name] and not known.values[name]
end

---@param known wick.Names
---@param stem string
---@return string
local function generate(known, stem)
  local name
  repeat
    known.counts[stem] = (known.counts[stem] or 0) + 1
    name = stem .. "_" .. known.counts[stem]
  until is_free(known, name)
  return name
end

---@param known wick.Names
---@param holders table<string, any>
---@param items (wick.static.Node|wick.static.Value)[]
local function claim_chosen(known, holders, items)
  for _, item in ipairs(items) do
    local name = chosen_name(item)
    if name then
      known.repeated[name] = known.repeated[name] or holders[name] ~= nil or nil
      item.name, holders[name] = name, holders[name] or item
    end
  end
end

---@param known wick.Names
---@param value wick.static.Value
---@return string
local function value_name(known, value)
  local producer = value.producer
  if not producer then
    return is_free(known, value.name) and value.name or generate(known, value._stem)
  end
  local name = producer.name .. (#producer.results > 1 and "." .. value._position or "")
  return known.values[name] and generate(known, name) or name
end

--- Names new nodes and values. They keep a generated name that they have, while it is free.
---@param known wick.Names
---@param nodes wick.static.Node[]
---@param values wick.static.Value[]
function names.assign(known, nodes, values)
  claim_chosen(known, known.nodes, nodes)
  claim_chosen(known, known.values, values)
  local unnamed = {}
  for _, node in ipairs(nodes) do
    if not node._chosen and is_free(known, node.name) then
      known.nodes[node.name] = node
    elseif not node._chosen then
      unnamed[#unnamed + 1] = node
    end
  end
  for _, node in ipairs(unnamed) do
    local scope = node.attributes.scope
    node.name = generate(known, (scope and scope .. "/" or "") .. node.op)
    known.nodes[node.name] = node
  end
  for _, value in ipairs(values) do
    if not chosen_name(value) then
      value.name = value_name(known, value)
      known.values[value.name] = value
    end
  end
end

--- Follows a change in the name that was chosen for an item.
---@param known wick.Names
---@param item wick.static.Node|wick.static.Value
---@param all {nodes: wick.static.Node[], values: wick.static.Value[]}
function names.renew(known, item, all)
  local nodes, values = { item.op and item or nil }, item.outputs or { item }
  if item._chosen and not is_free(known, item._chosen) then
    nodes, values = all.nodes, all.values
  end
  for _, node in ipairs(nodes) do
    known.nodes[node.name], known.repeated[node.name] = nil, nil
  end
  for _, value in ipairs(values) do
    known.values[value.name], known.repeated[value.name] = nil, nil
  end
  item.name = nil
  names.assign(known, nodes, values)
end

--- Whether any of the items has a chosen name that is in use.
---@param known wick.Names
---@param items (wick.static.Node|wick.static.Value)[]
---@return boolean
function names.clash(known, items)
  for _, item in ipairs(items) do
    if item._chosen and not is_free(known, item._chosen) then return true end
  end
  return false
end

return names
