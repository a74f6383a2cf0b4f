--- Reports on a batch in the Test Anything Protocol, version 13.
local escape = require "wick.display.escape"
local summary = require "wick.cli.test.summary"

-- Perl's parser gives up on a much longer string.
local LONGEST_TEXT = 4000

local YAML_ESCAPES = { ["\n"] = "\\n", ["\t"] = "\\t", ['"'] = '\\"', ["\\"] = "\\\\" }

---@param raw string
---@return string
local function shorten(raw) return #raw > LONGEST_TEXT and raw:sub(1, LONGEST_TEXT) .. "..." or raw end

--- Text in which no `#` starts a directive.
---@param raw string
---@return string
local function description(raw) return (escape.line(shorten(raw)):gsub("[\\#]", "\\%0")) end

---@param raw string
---@return string
local function yaml(raw)
  local text = escape.lines(shorten(raw)):gsub("\239\191[\190\191]", "\u{fffd}")
  return '"' .. text:gsub('[\n\t"\\]', YAML_ESCAPES) .. '"'
end

---@param options wick.cli.TestOptions
---@return wick.cli.Reporter
return function(options)
  local tap, count = {}, 0
  print "TAP version 13"

  local function point(ok, text)
    count = count + 1
    print(("%s %d - %s"):format(ok and "ok" or "not ok", count, text))
  end

  function tap.file(job)
    job.output:seek "set"
    for line in job.output:lines() do
      if not io.stdout:write("# | ", escape.lines(line), "\n") then break end
    end
    for _, result in ipairs(job.results) do
      local text = description(result.file .. ": " .. result.name)
      if result.status == "skipped" then
        text = text .. " # SKIP" .. description(result.message):gsub("^.", " %0")
      end
      point(result.status ~= "failed", text)
      if result.status == "failed" then
        local form = "  ---\n  message: %s\n  seed: %d\n  repeat: %s\n  ..."
        local command = summary.repeat_command(result, options)
        print(form:format(yaml(result.message), options.seed, yaml(command)))
      end
    end
  end

  function tap.failures(_, problems)
    for _, problem in ipairs(problems) do
      point(false, description(problem))
    end
    print("1.." .. count)
  end

  function tap.ending(slowest, totals)
    for _, line in ipairs(slowest) do
      print("# " .. line)
    end
    print("# " .. totals)
  end

  return tap
end
