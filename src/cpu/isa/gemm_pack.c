#include "cpu/isa/tiles.h"

/* Reads `columns` runs of `rows` floats, and writes `rows` runs of `width`. */
VEC_INLINE void transpose_square(float *to, int64_t to_row, const float *from, int64_t from_column,
                                 int rows, int columns, int width) {
  vec square[VEC_LANES];
  UNROLLED for (int s = 0; s < VEC_LANES; s++) {
    square[s] = s < columns ? load_some(from + s * from_column, rows) : vec_zero();
  }
  vec_transpose(square);
  UNROLLED for (int r = 0; r < VEC_LANES; r++) {
    if (r < rows) vec_store_part(to + r * to_row, square[r], width);
  }
}

/* With `padded`, zeros fill each row of `to` up to a whole vector. */
static void transpose(float *to, int64_t to_row, const float *from, int64_t from_column,
                      int64_t rows, int64_t columns, bool padded) {
  for (int64_t j = 0; j < columns; j += VEC_LANES) {
    int count = (int)wk_min(VEC_LANES, columns - j);
    const float *source = from + j * from_column;
    int64_t i = 0;
    if (count == VEC_LANES)
      for (; i + VEC_LANES <= rows; i += VEC_LANES)
        transpose_square(to + i * to_row + j, to_row, source + i, from_column, VEC_LANES, VEC_LANES,
                         VEC_LANES);
    for (; i < rows; i += VEC_LANES)
      transpose_square(to + i * to_row + j, to_row, source + i, from_column,
                       (int)wk_min(VEC_LANES, rows - i), count, padded ? VEC_LANES : count);
  }
}

void WK_ISA_SYMBOL(wk_copy_matrix)(float *to, int64_t to_row, const float *from, int64_t from_row,
                                   int64_t from_column, int64_t rows, int64_t columns) {
  if (from_row == 1 && from_column != 1) {
    transpose(to, to_row, from, from_column, rows, columns, false);
    return;
  }
  for (int64_t i = 0; i < rows; i++) {
    float *target = to + i * to_row;
    const float *source = from + i * from_row;
    if (from_column != 1) {
      for (int64_t j = 0; j < columns; j++) target[j] = source[j * from_column];
    } else if (columns < VEC_LANES) {
      vec_store_part(target, vec_load_part(source, (int)columns), (int)columns);
    } else {
      int64_t last = columns - VEC_LANES;
      for (int64_t j = 0; j < last; j += VEC_LANES) vec_store(target + j, vec_load(source + j));
      vec_store(target + last, vec_load(source + last));
    }
  }
}

static void pack_rows(float *to, const float *from, int64_t from_row, int64_t rows,
                      int64_t columns) {
  enum { STRIPE = 8 }; /* so that both reads and writes come in runs */
  int64_t whole = columns / PANEL * PANEL;
  for (int64_t top = 0; top < rows; top += STRIPE) {
    int64_t end = wk_min(top + STRIPE, rows);
    for (int64_t j = 0; j < whole; j += PANEL)
      for (int64_t i = top; i < end; i++)
        for (int v = 0; v < PANEL; v += VEC_LANES)
          vec_store(to + j * rows + i * PANEL + v, vec_load(from + i * from_row + j + v));
  }
  for (int64_t j = whole; j < columns; j += VEC_LANES) {
    int count = (int)wk_min(VEC_LANES, columns - j);
    for (int64_t i = 0; i < rows; i++)
      vec_store(to + whole * rows + i * PANEL + (j - whole),
                vec_load_part(from + i * from_row + j, count));
  }
}

void WK_ISA_SYMBOL(wk_pack_panels)(float *to, const float *from, int64_t from_row,
                                   int64_t from_column, int64_t rows, int64_t columns) {
  if (from_column == 1) {
    pack_rows(to, from, from_row, rows, columns);
    return;
  }
  for (int64_t j = 0; j < columns; j += PANEL, to += rows * PANEL) {
    int64_t count = wk_min(PANEL, columns - j);
    if (from_row == 1) {
      transpose(to, PANEL, from + j * from_column, from_column, rows, count, true);
    } else {
      if (count < PANEL) memset(to, 0, rows * PANEL * sizeof(float));
      WK_ISA_SYMBOL(wk_copy_matrix)
      (to, PANEL, from + j * from_column, from_row, from_column, rows, count);
    }
  }
}
