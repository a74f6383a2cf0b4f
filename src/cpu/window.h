/* A window that slides along one axis of an image, for convolution and pooling. */
#ifndef WK_CPU_WINDOW_H
#define WK_CPU_WINDOW_H

#include "base/status.h"

/* Counting from 0, tap t of output o lies on input o * stride - padding + t * dilation. The caller
 * chooses `output`; whatever lies outside the input, at either end, is padding. */
typedef struct wk_window {
  int64_t input, output;
  int64_t kernel, stride, padding, dilation;
} wk_window;

/* Passes only windows whose positions can be computed without overflow. */
static inline wk_status wk_window_check(const wk_window *window) {
  WK_REQUIRE(window->kernel > 0 && window->stride > 0 && window->dilation > 0,
             "kernel size, stride and dilation must be positive");
  WK_REQUIRE(window->input >= 0 && window->output >= 0 && window->padding >= 0,
             "sizes and padding must not be negative");
  double reach = (double)window->input + (double)window->padding +
                 ((double)window->output + 1) * (double)window->stride +
                 (double)window->kernel * (double)window->dilation;
  WK_REQUIRE(reach < 0x1p60, "kernel size, stride, padding or dilation is too large");
  return WK_OK;
}

/* The inputs from the first tap of an output to the last tap of `outputs` adjacent ones. */
static inline int64_t wk_window_reach(const wk_window *window, int64_t outputs) {
  return (outputs - 1) * window->stride + (window->kernel - 1) * window->dilation + 1;
}

/* How many of first, first + step, first + 2 * step... are below `limit`; at most `count`. */
static inline int64_t wk_count_below(int64_t first, int64_t step, int64_t count, int64_t limit) {
  if (first >= limit) return 0;
  return first + (count - 1) * step < limit ? count : wk_ceil_div(limit - first, step);
}

#endif
