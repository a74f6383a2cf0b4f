#include <inttypes.h>
#include <png.h>
#include <setjmp.h>
#include <string.h>

#include "base/library.h"
#include "io/image_rows.h"
#include "io/messages.h"
#include "io/source.h"

// clang-format off
#define FUNCTIONS(X)                                                                               \
  X(png_create_info_struct) X(png_create_read_struct_2) X(png_create_write_struct_2)               \
  X(png_destroy_read_struct) X(png_destroy_write_struct) X(png_get_IHDR) X(png_get_channels)       \
  X(png_get_error_ptr) X(png_get_mem_ptr) X(png_get_rowbytes) X(png_read_info) X(png_read_row)     \
  X(png_read_update_info) X(png_set_IHDR) X(png_set_chunk_malloc_max)                              \
  X(png_set_compression_level) X(png_set_expand) X(png_set_expand_gray_1_2_4_to_8)                 \
  X(png_set_keep_unknown_chunks) X(png_set_packing) X(png_set_read_fn) X(png_set_user_limits)      \
  X(png_set_write_fn) X(png_write_end) X(png_write_info) X(png_write_row)
// clang-format on

static struct functions { FUNCTIONS(WK_LIBRARY_MEMBER) } lib;
#define SYMBOL(name) WK_LIBRARY_SYMBOL(struct functions, name)
static const wk_symbol SYMBOLS[] = {FUNCTIONS(SYMBOL)};
static wk_library library = {.title = "libpng",
                             .packages = "libpng16-16 or libpng",
                             .files = {"libpng16.so.16", "libpng16.16.dylib"},
                             .symbols = SYMBOLS,
                             .symbol_count = WK_LENGTH(SYMBOLS),
                             .table = &lib};

enum { SIGNATURE_SIZE = 8, CHUNK_FRAME = 12, LONGEST_SIDE = 1000000, DEFLATE_RATIO = 1032 };

/* All that a call holds, so that a jump out of libpng loses nothing. */
typedef struct job {
  jmp_buf escape;
  wk_status status;
  wk_heap *heap;
  png_structp png;
  png_infop info;
  const uint8_t *next, *end;
  wk_canvas canvas;
  uint8_t *row;
  wk_image_bytes *out;
} job;

static void on_error(png_structp png, png_const_charp message) {
  job *j = lib.png_get_error_ptr(png);
  if (j->status == WK_OK && j->out)
    j->status = wk_fail(WK_ERR_ARGUMENT, "libpng failed: %s", WK_SHOWN(message));
  if (j->status == WK_OK)
    j->status = wk_fail(WK_ERR_FORMAT, "the PNG is damaged: %s", WK_SHOWN(message));
  longjmp(j->escape, 1);
}

static void on_warning(png_structp png, png_const_charp message) { (void)png, (void)message; }

static png_voidp allocate(png_structp png, png_alloc_size_t size) {
  job *j = lib.png_get_mem_ptr(png);
  void *block = wk_alloc(j->heap, size);
  if (!block) j->status = WK_ERR_MEMORY;
  return block;
}

static void release(png_structp png, png_voidp block) { (void)png, wk_free(block); }

static wk_status start_failure(const job *j) {
  if (j->status != WK_OK) return j->status;
  return wk_fail(WK_ERR_UNSUPPORTED, "this needs a libpng like " PNG_LIBPNG_VER_STRING);
}

static void take_bytes(png_structp png, png_bytep to, size_t size) {
  job *j = lib.png_get_error_ptr(png);
  if (size > (size_t)(j->end - j->next)) on_error(png, "it ends early");
  memcpy(to, j->next, size);
  j->next += size;
}

/* Walks the chunks first, since eXIf may follow the pixels and a cut file should cost nothing. */
static wk_status survey(const uint8_t *bytes, int64_t size, int *orientation, int64_t *packed) {
  for (int64_t at = SIGNATURE_SIZE;;) {
    int64_t length = size - at >= CHUNK_FRAME ? png_get_uint_32(bytes + at) : size;
    WK_EXPECT(length <= size - at - CHUNK_FRAME, "the PNG is truncated");
    const uint8_t *type = bytes + at + 4, *data = type + 4;
    if (memcmp(type, "IEND", 4) == 0) return WK_OK;
    if (memcmp(type, "IDAT", 4) == 0) *packed += length;
    if (memcmp(type, "eXIf", 4) == 0) {
      /* Some writers keep the label that it has in a JPEG. */
      int label = length >= 6 && memcmp(data, "Exif\0\0", 6) == 0 ? 6 : 0;
      *orientation = wk_exif_orientation(data + label, length - label);
    }
    at += CHUNK_FRAME + length;
  }
}

static wk_status read_rows(wk_context *ctx, job *j) {
  for (uint8_t *row; (row = wk_canvas_next_row(&j->canvas));) {
    WK_TRY(wk_check_interrupt(ctx));
    lib.png_read_row(j->png, row, NULL);
  }
  return WK_OK;
}

static wk_status decode(wk_context *ctx, job *j, const wk_image_request *request) {
  wk_image_header header = {.orientation = 1};
  int64_t packed = 0;
  WK_TRY(survey(j->next, j->end - j->next, &header.orientation, &packed));
  j->png = lib.png_create_read_struct_2(PNG_LIBPNG_VER_STRING, j, on_error, on_warning, j, allocate,
                                        release);
  j->info = lib.png_create_info_struct(j->png);
  if (!j->info) return start_failure(j);
  lib.png_set_read_fn(j->png, j, take_bytes);
  lib.png_set_user_limits(j->png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
  /* Text and profiles are skipped unread, however large they are or would unpack to. */
  lib.png_set_keep_unknown_chunks(j->png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
  lib.png_set_chunk_malloc_max(j->png, 0);
  lib.png_read_info(j->png, j->info);

  png_uint_32 width, height;
  int depth, colour, interlace;
  lib.png_get_IHDR(j->png, j->info, &width, &height, &depth, &colour, &interlace, NULL, NULL);
  header.width = width, header.height = height, header.is_deep = depth == 16;
  WK_EXPECT(width <= LONGEST_SIDE && height <= LONGEST_SIDE &&
                (int64_t)lib.png_get_rowbytes(j->png, j->info) * height <= packed * DEFLATE_RATIO,
            "the PNG claims %" PRId64 " by %" PRId64 " pixels, too many for its %" PRId64
            " bytes of them or over %d a side",
            header.width, header.height, packed, LONGEST_SIDE);
  header.is_index = !request->channels && colour == PNG_COLOR_TYPE_PALETTE;
  if (request->channels)
    lib.png_set_expand(j->png);
  else if (header.is_index)
    lib.png_set_packing(j->png);
  else if (depth < 8)
    lib.png_set_expand_gray_1_2_4_to_8(j->png);
  lib.png_read_update_info(j->png, j->info);
  header.channels = lib.png_get_channels(j->png, j->info);
  WK_TRY(wk_canvas_open(ctx, &header, request, &j->canvas));

  if (interlace == PNG_INTERLACE_NONE) return read_rows(ctx, j);
  for (int i = 0; i < PNG_INTERLACE_ADAM7_PASSES; i++) {
    wk_image_pass pass = {PNG_PASS_START_COL(i), PNG_PASS_START_ROW(i), PNG_PASS_COL_OFFSET(i),
                          PNG_PASS_ROW_OFFSET(i)};
    wk_canvas_begin_pass(&j->canvas, pass);
    WK_TRY(read_rows(ctx, j));
  }
  return WK_OK;
}

static wk_status try_decoding(wk_context *ctx, job *j, const wk_image_request *request) {
  if (setjmp(j->escape)) return j->status;
  return decode(ctx, j, request);
}

wk_status wk_png_decode(wk_context *ctx, const uint8_t *bytes, int64_t size,
                        const wk_image_request *request, wk_tensor **pixels) {
  WK_TRY(wk_library_load(&library));
  job j = {.heap = ctx->heap, .next = bytes, .end = bytes + size};
  wk_status status = try_decoding(ctx, &j, request);
  lib.png_destroy_read_struct(&j.png, &j.info, NULL);
  return wk_canvas_close(&j.canvas, status, pixels);
}

static void give_bytes(png_structp png, png_bytep bytes, size_t size) {
  job *j = lib.png_get_error_ptr(png);
  j->status = wk_image_append(j->heap, j->out, bytes, size);
  if (j->status != WK_OK) longjmp(j->escape, 1);
}

static void flush_nothing(png_structp png) { (void)png; }

static wk_status encode(job *j, const wk_tensor *pixels, int level) {
  static const int COLOURS[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA, PNG_COLOR_TYPE_RGB,
                                PNG_COLOR_TYPE_RGB_ALPHA};
  int64_t channels = pixels->shape[0], height = pixels->shape[1], width = pixels->shape[2];
  WK_REQUIRE(channels >= 1 && channels <= 4, "a PNG has 1 to 4 channels, got shape %s",
             WK_SHAPE_OF(pixels));
  WK_REQUIRE(wk_min(width, height) > 0 && wk_max(width, height) <= LONGEST_SIDE,
             "a PNG has sides of 1 to %d, got shape %s", LONGEST_SIDE, WK_SHAPE_OF(pixels));
  int depth = pixels->dtype == WK_UINT8 ? 8 : 16;
  j->row = wk_alloc(j->heap, width * channels * depth / 8);
  if (!j->row) return WK_ERR_MEMORY;
  j->png = lib.png_create_write_struct_2(PNG_LIBPNG_VER_STRING, j, on_error, on_warning, j,
                                         allocate, release);
  j->info = lib.png_create_info_struct(j->png);
  if (!j->info) return start_failure(j);
  lib.png_set_write_fn(j->png, j, give_bytes, flush_nothing);
  lib.png_set_compression_level(j->png, level);
  lib.png_set_IHDR(j->png, j->info, width, height, depth, COLOURS[channels - 1], PNG_INTERLACE_NONE,
                   PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
  lib.png_write_info(j->png, j->info);
  for (int64_t y = 0; y < height; y++) {
    WK_TRY(wk_image_gather_row(pixels, y, j->row));
    lib.png_write_row(j->png, j->row);
  }
  lib.png_write_end(j->png, NULL);
  return WK_OK;
}

static wk_status try_encoding(job *j, const wk_tensor *pixels, int level) {
  if (setjmp(j->escape)) return j->status;
  return encode(j, pixels, level);
}

wk_status wk_png_encode(wk_heap *heap, const wk_tensor *pixels, int level, wk_image_bytes *out) {
  WK_TRY(wk_library_load(&library));
  job j = {.heap = heap, .out = out};
  wk_status status = try_encoding(&j, pixels, level);
  lib.png_destroy_write_struct(&j.png, &j.info);
  wk_free(j.row);
  return status;
}
