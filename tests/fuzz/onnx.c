/* ONNX models. One that loads must do no harm when run, and must save and load again. */
#include "target.h"

static const char READ[] =
    "local wick, bytes = ...\n"
    "local program = wick.io.loads(bytes)\n"
    "if not require('wick.static.program').is_program(program) then return end\n"
    "local saved = wick.io.dumps(program)\n"
    "local ok, problem = pcall(wick.io.loads, saved)\n"
    "assert(ok or problem:find 'memory', 'it does not load again:\\n' .. tostring(problem))\n"
    "if saved:find 'while_loop' or saved:find 'scan' then return end -- which may never end\n"
    "local inputs = {}\n"
    "for i, input in ipairs(program.inputs) do\n"
    "  local shape = {}\n"
    "  for j, size in ipairs(input.shape) do shape[j] = type(size) == 'string' and 2 or size end\n"
    "  inputs[i] = wick.ones(shape, {dtype = input.dtype})\n"
    "end\n"
    "pcall(program, table.unpack(inputs))\n";

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  fuzz_reading(READ, data, size);
  return 0;
}
