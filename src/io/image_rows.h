/* Between the interleaved rows of image files and the planes of a tensor. */
#ifndef WK_IO_IMAGE_ROWS_H
#define WK_IO_IMAGE_ROWS_H

#include "io/image.h"

/* What a decoder knows from the header. Its rows have grey or RGB, and perhaps alpha. */
typedef struct wk_image_header {
  int64_t width, height;
  int channels;
  bool is_deep;    /* samples have 16 bits, the high byte first */
  bool is_index;   /* samples are numbers of colours, which are not scaled */
  int orientation; /* EXIF's 1 to 8 */
} wk_image_header;

/* The pixels of a run of rows: all of them, or those of one pass of an interlaced image. */
typedef struct wk_image_pass {
  int x, y, x_step, y_step;
} wk_image_pass;

typedef struct wk_canvas {
  wk_image_header header;
  wk_tensor *pixels;
  int64_t origin, x_stride, y_stride; /* where the file's pixels go in a plane */
  wk_image_pass pass;
  int64_t pass_width, pass_height, rows_done;
  uint8_t *band; /* rows wait here, so that a turned image is not written a byte to a cache line */
  int64_t row_bytes;
  int band_rows, rows_waiting;
} wk_canvas;

/* The orientation in EXIF data, which starts at its TIFF header; 1 if it has no valid one. */
int wk_exif_orientation(const uint8_t *tiff, int64_t size);

/* Starts a zeroed canvas, with one pass over all pixels. It must be closed, also on failure. */
wk_status wk_canvas_open(wk_context *ctx, const wk_image_header *header,
                         const wk_image_request *request, wk_canvas *canvas);
void wk_canvas_begin_pass(wk_canvas *canvas, wk_image_pass pass);

/* Where to decode the next row, with room for four bytes a pixel or more; NULL after the pass. */
uint8_t *wk_canvas_next_row(wk_canvas *canvas);

/* Hands over the pixels if `status` is WK_OK, and gives it. */
wk_status wk_canvas_close(wk_canvas *canvas, wk_status status, wk_tensor **pixels);

/* Interleaves a row: a byte for a uint8, and for an int32 two, the high one first. */
wk_status wk_image_gather_row(const wk_tensor *pixels, int64_t y, uint8_t *row);

wk_status wk_image_append(wk_heap *heap, wk_image_bytes *out, const uint8_t *bytes, size_t size);

#endif
