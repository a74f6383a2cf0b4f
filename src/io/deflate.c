#include "io/deflate.h"

#include "io/stream.h"
#include "tensor/sizes.h"

enum { RAW = -MAX_WBITS, MEMORY_LEVEL = 8, LARGEST_STEP = 1 << 22, INPUT_SIZE = 1 << 14 };

static wk_status unpack(wk_context *ctx, z_stream *zlib, const wk_source *source, int64_t offset,
                        int64_t packed, int64_t size) {
  unsigned char input[INPUT_SIZE];
  for (int result = Z_OK; result != Z_STREAM_END;) {
    WK_TRY(wk_check_interrupt(ctx));
    if (zlib->avail_in == 0) {
      int64_t taken = (int64_t)zlib->total_in;
      zlib->next_in = input;
      zlib->avail_in = (uInt)wk_min(packed - taken, sizeof input);
      WK_TRY(wk_source_read(source, offset + taken, input, zlib->avail_in));
    }
    zlib->avail_out = (uInt)wk_min(size - (int64_t)zlib->total_out, LARGEST_STEP);
    result = inflate(zlib, Z_NO_FLUSH);
    if (result == Z_MEM_ERROR) return WK_ERR_MEMORY;
    WK_EXPECT(result != Z_BUF_ERROR || zlib->avail_in > 0, "its packed data ends early");
    WK_EXPECT(result != Z_BUF_ERROR, "it unpacks to more than its stated size");
    WK_EXPECT(result == Z_OK || result == Z_STREAM_END, "its packed data is damaged (%s)",
              zlib->msg ? zlib->msg : "unknown cause");
  }
  WK_EXPECT((int64_t)zlib->total_out == size, "it unpacks to less than its stated size");
  return WK_OK;
}

wk_status wk_inflate(wk_context *ctx, const wk_source *source, int64_t offset, int64_t packed,
                     void *to, int64_t size) {
  z_stream zlib = wk_zlib_over(ctx->heap);
  if (inflateInit2(&zlib, RAW) != Z_OK) return wk_fail(WK_ERR_MEMORY, "out of memory");
  zlib.next_out = to;
  wk_status status = unpack(ctx, &zlib, source, offset, packed, size);
  inflateEnd(&zlib);
  return status;
}

int64_t wk_deflate_bound(int64_t size) { return (int64_t)compressBound(size); }

static int pack_some(z_stream *zlib, int64_t room, int flush) {
  zlib->avail_out = (uInt)wk_min(room - (int64_t)zlib->total_out, UINT_MAX);
  return deflate(zlib, flush);
}

static wk_status pack(wk_context *ctx, z_stream *zlib, wk_pieces pieces) {
  int64_t room = wk_deflate_bound(pieces.size);
  for (int i = 0; i < pieces.count; i++) {
    zlib->next_in = (Bytef *)pieces.items[i].bytes;
    for (int64_t left = pieces.items[i].size; left > 0; left -= LARGEST_STEP) {
      WK_TRY(wk_check_interrupt(ctx));
      zlib->avail_in = (uInt)wk_min(left, LARGEST_STEP);
      WK_REQUIRE(pack_some(zlib, room, Z_NO_FLUSH) == Z_OK && zlib->avail_in == 0,
                 "zlib cannot pack it");
    }
  }
  WK_REQUIRE(pack_some(zlib, room, Z_FINISH) == Z_STREAM_END, "zlib cannot pack it");
  return WK_OK;
}

wk_status wk_deflate(wk_context *ctx, wk_pieces pieces, void *to, int64_t *size) {
  z_stream zlib = wk_zlib_over(ctx->heap);
  if (deflateInit2(&zlib, Z_DEFAULT_COMPRESSION, Z_DEFLATED, RAW, MEMORY_LEVEL,
                   Z_DEFAULT_STRATEGY) != Z_OK)
    return wk_fail(WK_ERR_MEMORY, "out of memory");
  zlib.next_out = to;
  wk_status status = pack(ctx, &zlib, pieces);
  *size = (int64_t)zlib.total_out;
  deflateEnd(&zlib);
  return status;
}

uint32_t wk_crc32(wk_pieces pieces) {
  uLong crc = 0;
  for (int i = 0; i < pieces.count; i++)
    if (pieces.items[i].size > 0) crc = crc32_z(crc, pieces.items[i].bytes, pieces.items[i].size);
  return (uint32_t)crc;
}
