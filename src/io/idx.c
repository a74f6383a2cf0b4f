#include "io/idx.h"

#include "io/messages.h"
#include "io/signatures.h"
#include "io/stream.h"

enum { MAGIC_SIZE = 4 };

static const struct {
  unsigned char code;
  wk_dtype dtype;
} TYPES[] = {{0x08, WK_UINT8}, {0x09, WK_INT8},    {0x0b, WK_INT16},
             {0x0c, WK_INT32}, {0x0d, WK_FLOAT32}, {0x0e, WK_FLOAT64}};

static void swap_bytes(unsigned char *data, int64_t size, int width) {
  for (int64_t at = 0; width > 1 && at < size; at += width) {
    for (int64_t low = at, high = at + width - 1; low < high; low++, high--) {
      unsigned char byte = data[low];
      data[low] = data[high];
      data[high] = byte;
    }
  }
}

/* `start` holds the magic number, and has room for a signature. */
static wk_status refuse_foreign(wk_stream *stream, unsigned char *start) {
  int64_t count;
  WK_TRY(wk_stream_read(stream, start + MAGIC_SIZE, WK_SIGNATURE_SIZE - MAGIC_SIZE, &count));
  const char *guess = wk_guess_format(start, MAGIC_SIZE + count);
  WK_EXPECT(guess, "it is not an IDX file");
  return wk_fail(WK_ERR_FORMAT, "it is not an IDX file; %s like %s",
                 stream->packed ? "its unpacked contents look" : "it looks", guess);
}

static wk_status read_layout(wk_stream *stream, wk_layout *layout) {
  unsigned char start[WK_SIGNATURE_SIZE];
  int64_t count;
  WK_TRY(wk_stream_read(stream, start, MAGIC_SIZE, &count));
  WK_EXPECT(count > 0, "it is empty");
  WK_EXPECT(count == MAGIC_SIZE, "it is truncated within its header");
  int type = 0, ndim = start[3];
  while (type < WK_LENGTH(TYPES) && TYPES[type].code != start[2]) type++;
  if (start[0] || start[1] || type == WK_LENGTH(TYPES)) return refuse_foreign(stream, start);
  WK_EXPECT(ndim <= WK_MAX_DIMS, "it has %d dims; the limit is %d", ndim, WK_MAX_DIMS);
  int64_t shape[WK_MAX_DIMS] = {0};
  for (int i = 0; i < ndim; i++) {
    uint32_t size;
    WK_TRY(wk_stream_read(stream, &size, sizeof size, &count));
    WK_EXPECT(count == sizeof size, "it is truncated within its header");
    shape[i] = __builtin_bswap32(size);
  }
  wk_layout_contiguous(layout, TYPES[type].dtype, ndim, shape);
  return WK_OK;
}

static wk_status refuse_short(const wk_layout *layout, int64_t size) {
  return wk_fail(WK_ERR_FORMAT,
                 "it is truncated: it is too short for the %" PRId64 " bytes of %s %s", size,
                 wk_dtype_name(layout->dtype), WK_SHAPE_OF(layout));
}

static wk_status read_array(wk_stream *stream, wk_tensor **tensor) {
  wk_layout layout;
  int64_t numel, count;
  WK_TRY(read_layout(stream, &layout));
  if (wk_layout_count(&layout, false, &numel) != WK_OK) return WK_ERR_FORMAT;
  int64_t size = numel * wk_dtype_size(layout.dtype);
  if (size > wk_stream_bound(stream)) return refuse_short(&layout, size);
  WK_EXPECT(size <= WK_IDX_MOST_BYTES, "its array takes %" PRId64 " bytes; the limit is %" PRId64,
            size, WK_IDX_MOST_BYTES);
  WK_TRY(wk_tensor_make(stream->ctx, &layout, tensor));
  WK_TRY(wk_stream_read(stream, (*tensor)->data, size, &count));
  if (count < size) return refuse_short(&layout, size);
  char extra;
  WK_TRY(wk_stream_read(stream, &extra, 1, &count));
  WK_EXPECT(count == 0, "it has stray bytes after its %s %s", wk_dtype_name(layout.dtype),
            WK_SHAPE_OF(&layout));
  swap_bytes((*tensor)->data, size, wk_dtype_size(layout.dtype));
  return WK_OK;
}

wk_status wk_idx_read(wk_context *ctx, const wk_source *source, wk_tensor **tensor) {
  wk_stream stream;
  *tensor = NULL;
  wk_status status = wk_stream_open(ctx, source, &stream);
  if (status == WK_OK) status = read_array(&stream, tensor);
  wk_stream_close(&stream);
  if (status == WK_OK) return WK_OK;
  wk_tensor_release(*tensor);
  *tensor = NULL;
  return status;
}
