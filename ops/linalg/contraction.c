#include "ops/linalg/contraction.h"

#include <math.h>

#include "generated/ops.h"

typedef uint64_t label_set;

static bool has(label_set set, int label) { return set >> label & 1; }

static label_set labels_of(const wk_term *t) {
  label_set set = 0;
  for (int d = 0; d < t->ndim; d++) set |= (label_set)1 << t->label[d];
  return set;
}

static int axis_of(const wk_term *t, int label) {
  int d = 0;
  while (t->label[d] != label) d++;
  return d;
}

static void drop_label(wk_term *t, int axis) {
  memmove(t->label + axis, t->label + axis + 1, --t->ndim - axis);
}

/* Appends to `list` the labels of `t` that are in `set`. */
static void gather_labels(wk_term *list, const wk_term *t, label_set set) {
  for (int d = 0; d < t->ndim; d++)
    if (has(set, t->label[d])) list->label[list->ndim++] = t->label[d];
}

static wk_tensor *arranged(wk_scope *s, const wk_term *t, const wk_term *order) {
  int64_t dims[WK_MAX_DIMS];
  for (int d = 0; d < order->ndim; d++) dims[d] = axis_of(t, order->label[d]) + 1;
  return op_permute(s, t->tensor, wk_ints(order->ndim, dims));
}

/* Leaves a term with distinct labels, none of which it broadcasts. */
static void simplify(wk_scope *s, wk_term *t, const int64_t *sizes) {
  for (int d = t->ndim - 1; d >= 0 && s->status == WK_OK; d--) {
    if (t->tensor->shape[d] != 1 || sizes[t->label[d]] == 1) continue;
    t->tensor = op_select(s, t->tensor, d + 1, 1);
    drop_label(t, d);
  }
  for (int d = 1; d < t->ndim; d++) {
    int label = t->label[d], first = axis_of(t, label);
    if (first == d) continue;
    t->tensor = op_diagonal(s, t->tensor, 0, first + 1, d + 1);
    drop_label(t, d);
    drop_label(t, first);
    t->label[t->ndim++] = (unsigned char)label;
    d = 0;
  }
}

static void sum_all_but(wk_scope *s, wk_term *t, label_set kept) {
  int64_t dims[WK_MAX_DIMS];
  int count = 0;
  for (int d = t->ndim - 1; d >= 0; d--) {
    if (has(kept, t->label[d])) continue;
    dims[count++] = d + 1;
    drop_label(t, d);
  }
  if (count > 0)
    t->tensor = op_sum(s, t->tensor, wk_ints(count, dims), false, wk_type(t->tensor->dtype));
}

static int64_t size_of(const wk_term *list, label_set set, const int64_t *sizes) {
  int64_t size = 1;
  for (int d = 0; d < list->ndim; d++)
    if (has(set, list->label[d])) size = wk_size_mul(size, sizes[list->label[d]]);
  return size;
}

/* As [batch, rows, columns], with the labels of the first and last in the order of `model`. */
static wk_tensor *as_matrices(wk_scope *s, const wk_term *t, const wk_term *model, label_set batch,
                              label_set summed, const int64_t *sizes) {
  wk_term order = {0};
  gather_labels(&order, model, batch);
  gather_labels(&order, t, ~(batch | summed));
  gather_labels(&order, model, summed);
  return op_reshape(s, arranged(s, t, &order),
                    WK_INTS_OF(size_of(t, batch, sizes), size_of(t, ~(batch | summed), sizes),
                               size_of(t, summed, sizes)));
}

/* Replaces `a` by its product with `b`. Labels that only one has are all kept. */
static wk_status multiply(wk_scope *s, wk_term *a, const wk_term *b, label_set kept,
                          const int64_t *sizes) {
  label_set shared = labels_of(a) & labels_of(b), batch = shared & kept, summed = shared & ~kept;
  WK_TRY(wk_check_rank(__builtin_popcountll((labels_of(a) | labels_of(b)) & kept)));
  wk_tensor *left = as_matrices(s, a, a, batch, summed, sizes);
  wk_tensor *right = as_matrices(s, b, a, batch, summed, sizes);
  wk_term result = {summed ? op_matmul_transposed(s, left, right, false, true)
                           : op_mul(s, left, op_transpose(s, right, -2, -1)),
                    .ndim = 0};
  gather_labels(&result, a, batch);
  gather_labels(&result, a, ~shared);
  gather_labels(&result, b, ~shared);
  int64_t shape[WK_MAX_DIMS];
  for (int d = 0; d < result.ndim; d++) shape[d] = sizes[result.label[d]];
  result.tensor = op_reshape(s, result.tensor, wk_ints(result.ndim, shape));
  *a = result;
  return s->status;
}

/* The labels of the output, and of all terms but two. */
static label_set needed_beside(int count, const wk_term *terms, const wk_term *output, int i,
                               int j) {
  label_set set = labels_of(output);
  for (int k = 0; k < count; k++)
    if (k != i && k != j) set |= labels_of(&terms[k]);
  return set;
}

static double elements_of(label_set set, const int64_t *sizes) {
  enum { GUESS = 16 }; /* for a free dimension, until planning chooses again */
  double count = 1;
  for (; set; set &= set - 1) {
    int64_t size = sizes[__builtin_ctzll(set)];
    count *= wk_known(size) ? (double)size : GUESS;
  }
  return count;
}

/* The pair whose product most shrinks what is left, among those that share a label if any do. */
static void choose_pair(int count, const wk_term *terms, const wk_term *output,
                        const int64_t *sizes, int *first, int *second) {
  double least = INFINITY;
  int best_rank = -1;
  for (int i = 0; i < count; i++) {
    for (int j = i + 1; j < count; j++) {
      label_set a = labels_of(&terms[i]), b = labels_of(&terms[j]);
      label_set result = (a | b) & needed_beside(count, terms, output, i, j);
      int rank = __builtin_popcountll(result) > WK_MAX_DIMS ? 0 : a & b ? 2 : 1;
      double growth = elements_of(result, sizes) - elements_of(a, sizes) - elements_of(b, sizes);
      if (rank < best_rank || (rank == best_rank && growth >= least)) continue;
      best_rank = rank, least = growth;
      *first = i, *second = j;
    }
  }
}

wk_status wk_emit_contraction(wk_scope *s, int count, wk_term *terms, const wk_term *output) {
  int64_t sizes[WK_LABELS];
  wk_dtype dtype = terms[0].tensor->dtype;
  for (int label = 0; label < WK_LABELS; label++) sizes[label] = 1;
  for (int i = 0; i < count; i++) {
    dtype = wk_promote(dtype, terms[i].tensor->dtype);
    for (int d = 0; d < terms[i].ndim; d++)
      wk_broadcast(&(int){1}, &sizes[terms[i].label[d]], 1, &terms[i].tensor->shape[d]);
  }
  for (int i = 0; i < count; i++) {
    simplify(s, &terms[i], sizes);
    if (count > 1) terms[i].tensor = op_to_dtype(s, terms[i].tensor, wk_compute_type(dtype));
  }
  for (int i = 0; i < count; i++)
    sum_all_but(s, &terms[i], needed_beside(count, terms, output, i, i));
  while (count > 1) {
    int i = 0, j = 1;
    choose_pair(count, terms, output, sizes, &i, &j);
    WK_TRY(s->status);
    WK_TRY(multiply(s, &terms[i], &terms[j], needed_beside(count, terms, output, i, j), sizes));
    memmove(terms + j, terms + j + 1, (--count - j) * sizeof *terms);
  }
  WK_TRY(s->status);
  return wk_emit(s, op_to_dtype(s, arranged(s, terms, output), dtype));
}
