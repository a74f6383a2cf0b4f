/* Torch7's files, and the layers in them. */
#include "target.h"

static const char READ[] =
    "local wick, bytes = ...\n"
    "local load, request = require('wick.io.torch7').load, {name = 'read_t7'}\n"
    "local value = require('wick.io.source').read(request.name, nil, bytes, load, request)\n"
    "wick.nn.from_torch7(type(value) == 'table' and value.net or value)\n";

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  fuzz_reading(READ, data, size);
  return 0;
}
