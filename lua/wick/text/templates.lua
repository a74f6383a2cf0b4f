--- Post-processors, as templates that put special tokens around one text or two.
local templates = {}

local LONGEST_TEMPLATE = 256

--- An item has the `id` of a special token, or the `text` (1 or 2) whose ids go there.
---@alias wick.text.Template {id: integer?, text: integer?, type_id: integer}[]

---@param part wick.text.Part
---@param key string
---@param type_id integer
---@return table
local function marker(part, key, type_id)
  return { id = part:part(key, "a list"):get(2, "a count"), type_id = type_id }
end

---@param part wick.text.Part
---@param key string
---@param texts integer how many it is for
---@return wick.text.Template
local function read_template(part, key, texts)
  local template = {}
  local function add(item)
    if #template == LONGEST_TEMPLATE then
      part.source:fail("%s has more than the limit of %d items", part:place_of(key), #template)
    end
    template[#template + 1] = item
  end
  for _, item in ipairs(part:items(key)) do
    local is_text = item.fields.Sequence ~= nil
    local inner = item:part(is_text and "Sequence" or "SpecialToken")
    local type_id = inner:get("type_id", "a count")
    if is_text then
      add {
        text = inner:choice("id", texts == 1 and "A" or "A B") == "A" and 1 or 2,
        type_id = type_id,
      }
    else
      local ids =
        part:part("special_tokens"):part(inner:get("id", "a string")):part("ids", "a list")
      for i in ipairs(ids.fields) do
        add { id = ids:get(i, "a count"), type_id = type_id }
      end
    end
  end
  return template
end

local FIRST, SECOND = { text = 1, type_id = 0 }, { text = 2, type_id = 1 }

---@type table<string, fun(part: wick.text.Part, found: wick.text.Template[][])>
local READERS = {}

-- It changes only offsets.
function READERS.ByteLevel() end

function READERS.TemplateProcessing(part, found)
  found[#found + 1] = { read_template(part, "single", 1), read_template(part, "pair", 2) }
end

function READERS.BertProcessing(part, found)
  local cls, sep = marker(part, "cls", 0), marker(part, "sep", 0)
  found[#found + 1] = { { cls, FIRST, sep }, { cls, FIRST, sep, SECOND, marker(part, "sep", 1) } }
end

function READERS.RobertaProcessing(part, found)
  local cls, sep, second = marker(part, "cls", 0), marker(part, "sep", 0), { text = 2, type_id = 0 }
  found[#found + 1] = { { cls, FIRST, sep }, { cls, FIRST, sep, sep, second, sep } }
end

--- A file's templates for one text and for two.
---@param top wick.text.Part
---@return wick.text.Template[]
function templates.read(top)
  local found = {}
  top:read_components("post_processor", "processors", READERS, found)
  if #found > 1 then top:lacks "a post_processor that adds special tokens twice" end
  return found[1] or { { FIRST }, { FIRST, SECOND } }
end

---@param template wick.text.Template
---@return integer
function templates.count_special(template)
  local count = 0
  for _, item in ipairs(template) do
    count = count + (item.id and 1 or 0)
  end
  return count
end

--- The ids and their type ids.
---@param template wick.text.Template
---@param texts integer[][]
---@param adds_special boolean
---@return integer[], integer[]
function templates.fill(template, texts, adds_special)
  local ids, type_ids, count = {}, {}, 0
  for _, item in ipairs(template) do
    local added, type_id = texts[item.text] or { adds_special and item.id or nil }, item.type_id
    for i = 1, #added do
      ids[count + i], type_ids[count + i] = added[i], type_id
    end
    count = count + #added
  end
  return ids, type_ids
end

return templates
