-- Writes the reference from the op descriptors and the `---` comments of the public functions.
--   scripts/run scripts/generate/reference.lua [FOLDER]
-- It walks what the library offers, so a public name without a description is an error.
local here = arg[0]:match "^(.*/)" or "./"
package.path = here .. "?.lua;" .. package.path
local comments = require "reference.comments"
local core = require "wick.core"
local ops = require "reference.ops"
local wick = require "wick"

local root = here .. "../../"
local folder = arg[1] or root .. "docs/reference"
local STUBS = "meta/tensor.lua"

local INDEX = [[
# Reference

The [guide](../guide.md) explains how the parts fit. These pages are written by
`scripts/run scripts/generate/reference.lua`; change the op's descriptor or the function's comment,
and run that again.

| in a call | means |
| --- | --- |
| `name?: type` | may be left out |
| `name: type = value` | has that default |
| `{...}` at the end | given only by name, in a last table, which may also name an op's other arguments |
| `Tensor` | a tensor, or a Lua number or nested table in its place |
| `Index` | a tensor of positions, which count from 1 |
| `Dim` | a dim, from 1, or from the end if negative |
| `integer...`, `Tensor...` | a list, or its items as separate arguments |
| `Dtype`, `Device` | a string, such as `"float32"` or `"cpu"` |
]]

-- Each family of ops has a section. `wick` has the functions that belong to none.
local PAGES = {
  { "tensor", "The tensor type", tensor = "Functions" },
  { "create", "Making tensors", create = "From values", random = "Random" },
  { "shape", "Shapes and indexing", shape = "Shapes", index = "Indexing" },
  { "elementwise", "Elementwise functions", elementwise = "Functions" },
  {
    "reduce",
    "Reductions and products",
    reduce = "Reductions",
    sort = "Sorting and searching",
    linalg = "Products",
    nn = "Softmax",
  },
  { "linalg", "Linear algebra" },
  { "fft", "Fourier transforms" },
  { "vision", "Vision" },
  { "wick", "Gradients and settings", autograd = "Gradients", settings = "Settings" },
  { "nn", "Layers and their functions" },
  { "distributions", "Distributions" },
  { "optim", "Optimizers" },
  { "metrics", "Metrics" },
  { "static", "Static programs", static = "Functions" },
  { "io", "Files and datasets", io = "Saving and loading" },
  { "onnx", "ONNX" },
  { "image", "Images" },
  { "text", "Text" },
  { "models", "Models" },
  { "testing", "Testing" },
}
-- The family of a function in `wick` that is written in Lua, by its file.
local FAMILY_OF_FILE = {
  autograd = "autograd",
  clipping = "autograd",
  extremes = "reduce",
  gradients = "autograd",
  init = "settings",
  io = "io",
  progress = "settings",
  sorting = "sort",
  shapes = "shape",
  static = "static",
  tensor = "create",
}

local files = setmetatable({}, {
  __index = function(known, path)
    known[path] = comments.read(root .. "lua/" .. path)
    return known[path]
  end,
})

-- Every class by its annotated name, as the comments that declare it.
local classes = {}
local listing = assert(
  io.popen(
    ("cd '%slua' && find meta wick -name '*.lua' | LC_ALL=C sort"):format(
      (root:gsub("'", [['\'']]))
    )
  )
)
for path in listing:lines() do
  for _, comment in ipairs(files[path]) do
    local name = comment.tags.class and comment.tags.class[1]:match "^[%w_.]+"
    if name then
      comment.path, classes[name] = path, classes[name] or {}
      table.insert(classes[name], comment)
    end
  end
end
listing:close()

-- Descriptors by the function that runs them, and by name, internal ones included.
local op_of, in_place_forms, op_named = {}, {}, {}
for _, op in ipairs(core.list_ops()) do
  op_of[core[op.home][op.name]], op_named[op.name] = op, op
  if op.in_place then in_place_forms[core[op.home][op.name .. "_"]] = true end
end

---@param t table
---@return string[]
local function public_names(t)
  local names = {}
  for name in pairs(t) do
    if type(name) == "string" and name:find "^%a" then names[#names + 1] = name end
  end
  table.sort(names)
  return names
end

---@param fn function
---@return string the file under lua/ that has its comment
local function file_of(fn)
  local info = debug.getinfo(fn, "S")
  return info.what == "C" and STUBS or assert(info.source:match "wick/.*%.lua$", info.source)
end

---@param call string
---@param fn function
---@return string
local function describe(call, fn)
  local name, op = call:match "[%w_]+$", op_of[fn]
  if op then return ops.describe(call, op, core.methods[name] == fn) end
  op = op_of[require("wick.nn.in_place").ops[fn] or false]
  if op then
    return ops.describe(call, op, false) .. "\n\nIt also takes `inplace`, after the rest."
  end
  for _, comment in ipairs(files[file_of(fn)]) do
    local is_public = comment.owner ~= "" or file_of(fn) == "wick/" .. name .. ".lua"
    if comment.name == name and is_public and comment.text ~= "" then
      local is_also_method = call:find "^wick" and core.methods[name] == fn
      return comments.describe_function(call, comment)
        .. (is_also_method and ("\n\nMethod: `x:%s`."):format(name) or "")
    end
  end
  error(call .. " has no --- comment in lua/" .. file_of(fn), 0)
end

local pages, page_of_family = {}, {}
for _, page in ipairs(PAGES) do
  pages[page[1]] = { titles = {}, sections = {} }
  for family in pairs(page) do
    if type(family) == "string" then page_of_family[family] = page end
  end
end

---@param page string
---@param title string of the section
---@param name string? of the entry; without one, the text introduces the section
---@param text string
local function add(page, title, name, text)
  local titles, sections = pages[page].titles, pages[page].sections
  if not sections[title] then
    titles[#titles + 1], sections[title] = title, { names = {} }
  end
  if name then table.insert(sections[title].names, name) end
  table.insert(sections[title], name and ("### `%s`\n\n%s"):format(name, text) or text)
end

---@param name string
---@return string its comment and a table of its fields
local function describe_class(name)
  local text, rows = "", {}
  for _, comment in ipairs(classes[name] or {}) do
    text = text .. comment.text
    for _, field in ipairs(comments.fields(comment)) do
      assert(field[3] ~= "", ("the field %s of %s has no description"):format(field[1], name))
      rows[#rows + 1] = ("| `%s` | `%s` | %s |"):format(
        field[1],
        field[2]:gsub("|", "\\|"),
        field[3]
      )
    end
  end
  assert(text ~= "", name .. " has no --- comment above a ---@class")
  if #rows == 0 then return text end
  return text .. "\n\n| field | type | meaning |\n| --- | --- | --- |\n" .. table.concat(rows, "\n")
end

--- The commented methods in the files that declare a class, as pairs of a call and its description.
---@param name string
---@param object string what to call an object of the class
---@return string[][]
local function methods_of(name, object)
  local methods = {}
  for _, declaration in ipairs(classes[name]) do
    for _, comment in ipairs(files[declaration.path]) do
      if comment.name and comment.owner == declaration.variable and comment.text ~= "" then
        local call = object .. ":" .. comment.name
        methods[#methods + 1] = { call, comments.describe_function(call, comment) }
      end
    end
  end
  return methods
end

--- A section for a class, with an entry for each method.
---@param page string
---@param name string
---@param object string
local function add_class(page, name, object)
  local title = name:match "%w+$"
  add(page, title, nil, describe_class(name))
  for _, method in ipairs(methods_of(name, object)) do
    add(page, title, method[1], method[2])
  end
end

--- The functions and classes of a submodule, but for those that have sections of their own.
---@param page string
---@param module string
---@param members table
---@param titles {functions: string?, classes: string?}
local function add_module(page, module, members, titles)
  for _, name in ipairs(public_names(members)) do
    local call, value = "wick." .. module .. "." .. name, members[name]
    if type(value) == "function" and not in_place_forms[value] then
      add(page, titles.functions or "Functions", call, describe(call, value))
    elseif type(value) == "table" and name:find "^%u" and not pages[page].sections[name] then
      local parts = { describe_class(call) }
      for _, method in ipairs(methods_of(call, name)) do
        parts[#parts + 1] = method[2]
      end
      add(page, titles.classes or "Classes", call, table.concat(parts, "\n\n"))
    end
  end
end

local function add_functions_of_wick()
  -- What loads at first use is named in the tables that `__index` consults.
  local load_field = getmetatable(wick).__index
  for i = 1, debug.getinfo(load_field, "u").nups do
    local _, names = debug.getupvalue(load_field, i)
    for name in pairs(names ~= _G and names ~= wick and names or {}) do
      assert(wick[name])
    end
  end
  for _, name in ipairs(public_names(wick)) do
    local fn = wick[name]
    if type(fn) == "function" and not in_place_forms[fn] then
      local family = op_named[name]
          and page_of_family[op_named[name].family]
          and op_named[name].family
        or (name == "is_tensor" or name == "is_nonzero") and "tensor"
        or name == "randint_like" and "random"
        or FAMILY_OF_FILE[file_of(fn):match "^wick/(%a+)"]
      local page = assert(page_of_family[family], "no page has the family of wick." .. name)
      add(page[1], page[family], "wick." .. name, describe("wick." .. name, fn))
    end
  end
  add("wick", "Settings", "wick.version", "The version, as a string.")
  for _, name in ipairs(public_names(wick)) do
    if type(wick[name]) == "string" and name ~= "version" then
      add("tensor", "Dtypes", "wick." .. name, ('The string `"%s"`.'):format(wick[name]))
    end
  end
end

add("tensor", "Fields and operators", nil, describe_class "wick.Tensor")
add_functions_of_wick()
for _, name in ipairs(public_names(core.methods)) do
  local method, call = core.methods[name], "x:" .. name
  if method ~= wick[name] then add("tensor", "Methods", call, describe(call, method)) end
end
add_class("create", "wick.random.Generator", "generator")
add_module("create", "random", wick.random, { functions = "In `wick.random`" })
add_class("distributions", "wick.distributions.Distribution", "distribution")
add_module("distributions", "distributions", wick.distributions, {})
add_class("wick", "wick.HookHandle", "handle")
add_module(
  "wick",
  "autograd",
  wick.autograd,
  { functions = "In `wick.autograd`", classes = "In `wick.autograd`" }
)
add_class("wick", "wick.autograd.Context", "ctx")
add_class("wick", "wick.ProgressBar", "bar")
for _, module in ipairs { "linalg", "fft" } do
  add(module, "Functions", nil, "The [guide](../linalg.md) says what these share.")
  add_module(module, module, wick[module], {})
end
add_module("vision", "vision", wick.vision, {})
add_class("nn", "wick.nn.Module", "module")
add_module("nn", "nn", wick.nn, { classes = "Layers" })
add_module("nn", "nn.init", wick.nn.init, { functions = "Initializers" })
add_class("optim", "wick.optim.Optimizer", "optimizer")
add_class("optim", "wick.optim.Trainer", "trainer")
add_class("metrics", "wick.metrics.Metric", "metric")
add_module("metrics", "metrics", wick.metrics, { classes = "Metrics" })
add_module(
  "optim",
  "optim",
  wick.optim,
  { classes = "In `wick.optim`", functions = "In `wick.optim`" }
)
add_class("optim", "wick.optim.Average", "average")
add_class("optim", "wick.optim.lr_scheduler.LRScheduler", "scheduler")
add_module("optim", "optim.lr_scheduler", wick.optim.lr_scheduler, { classes = "Schedules" })
add_class("static", "wick.static.Program", "program")
add_class("static", "wick.static.Node", "node")
add_class("static", "wick.static.Value", "value")
add_class("static", "wick.static.Executor", "executor")
add_class("static", "wick.static.Scope", "scope")
add_class("static", "wick.static.Binding", "binding")
add_class("static", "wick.Run", "run")
add_class("static", "wick.Compiled", "compiled")
add_class("static", "wick.Stream", "stream")
add_class("static", "wick.static.TensorArray", "array")
add_class("static", "wick.ProgramOptions", "options")
add_class("static", "wick.Port", "spec")
add_module("static", "static", wick.static, { functions = "In `wick.static`" })
add_module("io", "io", wick.io, { functions = "In `wick.io`" })
add_module("io", "data", wick.data, { functions = "Datasets" })
add_class("io", "wick.ImageDataset", "dataset")
add_module("onnx", "onnx", wick.onnx, {})
add("onnx", "Supported ops", nil, table.concat(require("wick.onnx.import.catalog").names(), ", "))
add_module("image", "image", wick.image, {})
add_module("text", "text", wick.text, {})
add_class("text", "wick.Tokenizer", "tok")
add_class("text", "wick.DecodeStream", "stream")
add_module("models", "models", wick.models, { classes = "Networks" })
add_module("testing", "testing", wick.testing, {})

---@param name string
---@param parts string[]
local function write(name, parts)
  local file = assert(io.open(("%s/%s.md"):format(folder, name), "w"))
  assert(file:write(table.concat(parts, "\n\n"), "\n"))
  assert(file:close())
end

local index = { (INDEX:gsub("\n$", "")) }
for _, page in ipairs(PAGES) do
  local name, content = page[1], pages[page[1]]
  local parts = { "# " .. page[2], "Generated; the [index](README.md) explains the notation." }
  local lines = {}
  for _, title in ipairs(content.titles) do
    local section = content.sections[title]
    parts[#parts + 1] = "## " .. title .. "\n\n" .. table.concat(section, "\n\n")
    local names = table.concat(section.names, " "):gsub("[%w_.]*[.:]", ""):gsub("%S+", "`%0`")
    lines[#lines + 1] = "- " .. title .. (names == "" and "" or ": " .. names)
  end
  write(name, parts)
  index[#index + 1] = ("## [%s](%s.md)\n\n%s"):format(page[2], name, table.concat(lines, "\n"))
end
write("README", index)
