--- Decoding one id at a time.
local arguments = require "wick.arguments"
local decoders = require "wick.text.decoders"

local BROKEN = decoders.BROKEN

-- Only bytes that are no text fill the window, and a character's last bytes are all that it needs.
local WIDEST_WINDOW, KEPT_TOKENS, LONGEST_CHARACTER = 32, 8, 4

--- What `tok:decode_stream` gives.
---@class wick.DecodeStream
---@field package decode fun(tokens: string[], name: string): string
---@field package token_of fun(name: string, id: any): string?
---@field package window string[] the latest tokens, since what one adds depends on those before it
---@field package context integer how many of them were there when text last came out whole
---@field package shown string what has come out of the window's text
local Stream = {}
Stream.__index = Stream

--- Takes what `text` has beyond what was shown.
---@param stream wick.DecodeStream
---@param text string
---@return string
local function advance(stream, text)
  local same = 0
  while same < #text and text:byte(same + 1) == stream.shown:byte(same + 1) do
    same = same + 1
  end
  if same == #text then return "" end
  while text:find("^[\128-\191]", same + 1) do
    same = same - 1
  end
  stream.shown = text
  return text:sub(same + 1)
end

--- Leaves out the broken characters at the end, which the next bytes may complete.
---@param text string
---@param most integer
---@return string
local function settled(text, most)
  for _ = 1, most do
    if text:sub(-#BROKEN) ~= BROKEN then break end
    text = text:sub(1, -#BROKEN - 1)
  end
  return text
end

---@param stream wick.DecodeStream
---@param kept integer how many tokens stay
---@return string their text
local function narrow(stream, kept)
  local window = {}
  for i = 1, kept do
    window[i] = stream.window[#stream.window - kept + i]
  end
  stream.window, stream.context = window, kept
  return stream.decode(window, "step")
end

--- The text that this id adds, which is empty while a character is incomplete.
---@param id integer|wick.Tensor
---@return string
function Stream:step(id)
  local token = self.token_of("step", id)
  if not token then return "" end
  self.window[#self.window + 1] = token
  local text, is_full = self.decode(self.window, "step"), #self.window >= WIDEST_WINDOW
  local whole = settled(text, is_full and LONGEST_CHARACTER - 1 or #text)
  local new = advance(self, whole)
  if is_full then
    self.shown = settled(narrow(self, KEPT_TOKENS), LONGEST_CHARACTER - 1)
  elseif new ~= "" and whole == text then
    self.shown = narrow(self, #self.window - self.context)
  end
  return new
end

--- What is still held back after the last id: U+FFFD for an incomplete character, or nothing.
---@return string
function Stream:flush() return advance(self, self.decode(self.window, "flush")) end

arguments.guard_all(Stream, "stream", Stream)

---@param decode fun(tokens: string[], name: string): string
---@param token_of fun(name: string, id: any): string?
---@return wick.DecodeStream
return function(decode, token_of)
  return setmetatable(
    { decode = decode, token_of = token_of, window = {}, context = 0, shown = "" },
    Stream
  )
end
