/* MXNet's parameter files. */
#include "target.h"

static const char READ[] =
    "local wick, bytes = ...\n"
    "require('wick.io.source').read('read_mxnet', nil, bytes, require('wick.io.mxnet').load)\n";

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  fuzz_reading(READ, data, size);
  return 0;
}
