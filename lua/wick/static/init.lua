--- Static programs.
return {
  Program = require("wick.static.program").Program,
  trace = require("wick.static.trace").trace,
}
