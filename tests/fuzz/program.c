/* Programs. One that loads may refuse its inputs, but must do no harm when run or saved. */
#include "target.h"

static const char USE[] =
    "local wick, program = ...\n"
    "if not getmetatable(program) or type(program) ~= 'table' then return end\n"
    "tostring(program)\n"
    "local function run(free_size)\n"
    "  local inputs = {}\n"
    "  for i, input in ipairs(program.inputs) do\n"
    "    local shape = {}\n"
    "    for j, size in ipairs(input.shape) do\n"
    "      shape[j] = type(size) == 'string' and free_size or size\n"
    "    end\n"
    "    inputs[i] = wick.ones(shape, {dtype = input.dtype})\n"
    "  end\n"
    "  program(table.unpack(inputs))\n"
    "end\n"
    "for _, size in ipairs {2, 2, 1, 0} do pcall(run, size) end\n"
    "local saved, bytes = pcall(wick.io.dumps, program)\n"
    "if saved then wick.io.loads(bytes) end\n";

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  fuzz_loading(USE, data, size);
  return 0;
}
