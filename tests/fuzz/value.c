/* Safetensors and the structure of values. What loads must save, and load again as the same. */
#include "target.h"

static const char USE[] = "local wick, value = ...\n"
                          "local bytes = wick.io.dumps(value)\n"
                          "assert(wick.io.dumps(wick.io.loads(bytes)) == bytes, 'it changed')\n";

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  fuzz_loading(USE, data, size);
  return 0;
}
