/* PyTorch checkpoints. Checksums would stop most edits, so those in the directory are cleared. */
#include "target.h"

static const char READ[] =
    "local wick, bytes = ...\n"
    "local function touch(value)\n"
    "  if wick.is_tensor(value) and value:numel() < 4096 then value:tobytes() end\n"
    "  for _, item in pairs(type(value) == 'table' and value or {}) do touch(item) end\n"
    "end\n"
    "touch(wick.io.loads((bytes:gsub('(PK\\1\\2............)....', '%1\\0\\0\\0\\0'))))\n";

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  fuzz_reading(READ, data, size);
  return 0;
}
