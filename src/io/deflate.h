/* Raw deflate data, as in the members of a zip archive. */
#ifndef WK_IO_DEFLATE_H
#define WK_IO_DEFLATE_H

#include "base/context.h"
#include "io/sink.h"
#include "io/source.h"

/* Fails unless the `packed` bytes at `offset` unpack to exactly `size`. */
wk_status wk_inflate(wk_context *ctx, const wk_source *source, int64_t offset, int64_t packed,
                     void *to, int64_t size);

/* The room that wk_deflate needs for `size` bytes. */
int64_t wk_deflate_bound(int64_t size);

/* Packs the pieces end to end, and gives the `size` of the result. */
wk_status wk_deflate(wk_context *ctx, wk_pieces pieces, void *to, int64_t *size);

uint32_t wk_crc32(wk_pieces pieces);

#endif
