--- Lets library code treat a free size specially, although `trace` also tries fixed ones to find out
--- whether the user's code does.
local probing = {}

--- The answers of the trace proper, and how many of them the current pass has used.
---@type {answers: boolean[], asked: integer}?
local current

--- Whether a size is free, or stands for one that is.
---@param size integer|wick.Tensor
---@return boolean
function probing.is_free(size)
  local is_free = type(size) ~= "number"
  if not current then return is_free end
  current.asked = current.asked + 1
  if current.answers[current.asked] == nil then current.answers[current.asked] = is_free end
  return is_free or current.answers[current.asked]
end

--- Calls `fn(...)` protected. The first call with `answers` fills them, and later ones repeat them.
---@param answers boolean[]
---@param fn function
---@param ... any
---@return boolean ok, any result
function probing.pcall(answers, fn, ...)
  local outer = current
  current = { answers = answers, asked = 0 }
  local ok, result = pcall(fn, ...)
  current = outer
  return ok, result
end

return probing
