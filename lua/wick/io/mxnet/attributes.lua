--- The attributes of an MXNet node, which are all text as Python prints it.
local attributes = {}

--- It notes which were read, so that one that would change the result is never passed over.
---@class wick.MxnetAttributes
---@field texts table<string, string>
---@field was_read table<string, boolean>
local Attributes = {}
Attributes.__index = Attributes

local MOST_ITEMS = 32

--- By the numbers that files give them.
attributes.DTYPES = {
  [0] = "float32",
  "float64",
  "float16",
  "uint8",
  "int32",
  "int8",
  "int64",
  "bool",
  "int16",
  [12] = "bfloat16",
}

-- These tune speed, matter only in training, or repeat what the inputs' shapes tell.
local WITHOUT_EFFECT = {}
for name in
  ([[ctx_group cudnn_off cudnn_tune force_mirroring grad_scale ignore_label input_dim is_int key
  lr_mult mirror_stage momentum ndev normalization num_args num_filter num_hidden out_grad output_dim
  smooth_alpha sparse_grad use_global_stats use_ignore valid_thresh wd_mult workspace]]):gmatch "%S+"
do
  WITHOUT_EFFECT[name] = true
end

--- Raises an error, to which the caller adds the node.
---@param format string
---@param ... any
function attributes.fail(format, ...) error(format:format(...), 0) end

---@param texts table<string, string>
---@return wick.MxnetAttributes
function attributes.new(texts) return setmetatable({ texts = texts, was_read = {} }, Attributes) end

--- The text, or nil if it is absent or None.
---@param name string
---@return string?
function Attributes:text(name)
  self.was_read[name] = true
  local text = self.texts[name]
  return text ~= "None" and text or nil
end

--- Raises for a value that cannot be used.
---@param name string
function Attributes:refuse(name)
  if not self.texts[name] then attributes.fail("the attribute %s is missing", name) end
  attributes.fail("%s = %s is not supported", name, self.texts[name]:sub(1, 60))
end

---@param text string
---@return number?
local function number_in(text)
  local special = { inf = math.huge, ["-inf"] = -math.huge, nan = 0 / 0 }
  return special[text] or tonumber((text:gsub("L$", "")))
end

---@param number number?
---@return integer?
local function whole(number)
  return number and number % 1 == 0 and -2 ^ 53 < number and number < 2 ^ 53 and math.floor(number)
    or nil
end

--- As for the other readers, no default means that it must be there, and `false` that it need not.
---@param name string
---@param default number|false?
---@return any
function Attributes:number(name, default)
  local text = self:text(name)
  if not text and default ~= nil then return default end
  return text and number_in(text) or self:refuse(name)
end

---@param name string
---@param default integer|false?
---@return any
function Attributes:integer(name, default)
  local number = self:number(name, default)
  return number and (whole(number) or self:refuse(name))
end

--- An axis, as one of our dims.
---@param name string
---@param default integer|false?
---@return any
function Attributes:dim(name, default)
  local axis = self:integer(name, default)
  return axis and (axis < 0 and axis or axis + 1)
end

local FLAGS = { ["true"] = true, ["1"] = true, ["false"] = false, ["0"] = false }

---@param name string
---@param default boolean?
---@return boolean
function Attributes:flag(name, default)
  local text = self:text(name)
  if not text then return default or false end
  if FLAGS[text:lower()] == nil then self:refuse(name) end
  return FLAGS[text:lower()]
end

--- Raises if a flag is set.
---@param name string
function Attributes:expect_off(name)
  if self:flag(name) then self:refuse(name) end
end

--- A tuple of whole numbers, which is empty if absent.
---@param name string
---@param none any what stands for None, if that may appear
---@return any[]
function Attributes:list(name, none)
  local items = {}
  for word in (self:text(name) or ""):gmatch "[^%s,()%[%]]+" do
    local item = whole(number_in(word))
    if word == "None" then item = none end
    if item == nil or #items == MOST_ITEMS then self:refuse(name) end
    items[#items + 1] = item
  end
  return items
end

--- A tuple of axes, as our dims in a tensor that has `ndim`.
---@param name string
---@param ndim integer
---@return integer[]
function Attributes:dims(name, ndim)
  local dims = self:list(name)
  for i, axis in ipairs(dims) do
    if axis < -ndim or axis >= ndim then self:refuse(name) end
    dims[i] = axis % ndim + 1
  end
  return dims
end

--- What `choices` has for the text.
---@param name string
---@param choices table<string, any>
---@param default string?
---@return any
function Attributes:choice(name, choices, default)
  return choices[self:text(name) or default or ""] or self:refuse(name)
end

--- Gives an input that these attributes call for, or raises.
---@generic T
---@param input T?
---@return T
function Attributes.expect_input(_, input) return input or attributes.fail "it has too few inputs" end

--- Raises for the first attribute that was not read and may matter.
function Attributes:expect_all_read()
  local first
  for name in pairs(self.texts) do
    local matters = not (self.was_read[name] or WITHOUT_EFFECT[name] or name:find "^__")
    if matters and self.texts[name] ~= "None" and (not first or name < first) then first = name end
  end
  if first then self:refuse(first) end
end

return attributes
