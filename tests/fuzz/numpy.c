/* .npy and .npz files. A checksum would stop most edits, so each input also becomes a member. */
#include "target.h"

static const char READ[] =
    "local wick, bytes = ...\n"
    "local core, zip = require 'wick.core', require 'wick.io.zip'\n"
    "if bytes:byte(-1) == 1 then\n"
    "  local members = {{name = 'a.npy', pieces = {bytes}}}\n"
    "  bytes = core.write_file('fuzz', nil, zip.pack('fuzz', members, #bytes % 2 == 0))\n"
    "end\n"
    "local value = wick.io.loads(bytes)\n"
    "if core.is_tensor(value) then value:tobytes() end\n";

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  fuzz_reading(READ, data, size);
  return 0;
}
