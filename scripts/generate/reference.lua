-- Writes the reference from the op descriptors, the `---` comments of the public functions, and the
-- examples in reference/examples.
--   scripts/run scripts/generate/reference.lua [FOLDER]
local here = arg[0]:match "^(.*/)" or "./"
package.path = here .. "?.lua;" .. package.path
local catalog = require "reference.catalog"
local examples = require "reference.examples"
local markdown = require "reference.markdown"

assert(#catalog.problems == 0, "\n" .. table.concat(catalog.problems, "\n"))

local folder = arg[1] or here .. "../../docs/reference"

local INTRODUCTION = [[
# Reference

The [guide](../guide.md) explains how the parts fit, and `wick.help` shows each entry at the prompt.
These pages are written by `scripts/run scripts/generate/reference.lua`; change the op's descriptor or
the function's comment, and run that again. [Examples](../editors.md#adding-an-example) assume
`local wick = require "wick"`, and `-->` shows what a line prints.

| in a call | means |
| --- | --- |
| `name?`, `name?: type` | may be left out |
| `name = value`, `name: type = value` | has that default |
| `{...}` at the end | given only by name, in a last table, which may also name the other arguments of an op or a class |
| `Tensor` | a tensor, or a Lua number or nested table in its place |
| `Index` | a tensor of positions, which count from 1 |
| `Dim` | a dim, from 1, or from the end if negative |
| `integer...`, `Tensor...` | a list, or its items as separate arguments |
| `Dtype`, `Device` | a string, such as `"float32"` or `"cpu"` |]]

---@param name string
---@param text string
local function write(name, text)
  local file = assert(io.open(("%s/%s.md"):format(folder, name), "w"))
  assert(file:write(text, "\n"))
  assert(file:close())
end

local index = { INTRODUCTION, markdown.modules(catalog.modules) }
for _, page in ipairs(catalog.pages) do
  local text, listing = markdown.page(page, examples.of(page))
  write(page.name, text)
  index[#index + 1] = listing
end
write("README", table.concat(index, "\n\n"))
