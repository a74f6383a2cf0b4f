/* A fuzz target feeds one input to a reader, and aborts if a promise is broken. */
#ifndef WK_FUZZ_TARGET_H
#define WK_FUZZ_TARGET_H

#include <stddef.h>
#include <stdint.h>

enum { FUZZ_MEMORY_LIMIT = 16 << 20 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Loads a safetensors file as it is, and again with the length of its header mended. If that
 * works, calls the Lua chunk `use` with wick and the value. Every call gives the same chunk. */
void fuzz_loading(const char *use, const uint8_t *data, size_t size);

/* Calls the Lua chunk with wick and the bytes. It may raise a refusal of one line, but no error of
 * Lua's own from inside wick, and may leave nothing behind. Every call gives the same chunk. */
void fuzz_reading(const char *chunk, const uint8_t *data, size_t size);

#endif
