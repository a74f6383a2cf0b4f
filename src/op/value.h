/* Making and keeping the arguments of ops. */
#ifndef WK_OP_VALUE_H
#define WK_OP_VALUE_H

#include "tensor/tensor.h"

static inline wk_value wk_none(void) { return (wk_value){.kind = WK_NONE}; }
static inline wk_value wk_flag(bool x) { return (wk_value){.kind = WK_FLAG, .flag = x}; }
static inline wk_value wk_int(int64_t x) { return (wk_value){.kind = WK_INT, .integer = x}; }
static inline wk_value wk_real(double x) { return (wk_value){.kind = WK_FLOAT, .real = x}; }
static inline wk_value wk_type(wk_dtype x) { return (wk_value){.kind = WK_DTYPE, .dtype = x}; }

static inline wk_value wk_text(const char *x) {
  return (wk_value){.kind = x ? WK_STRING : WK_NONE, .string = x};
}

static inline wk_value wk_operand(wk_tensor *x) {
  return (wk_value){.kind = x ? WK_TENSOR : WK_NONE, .tensor = x};
}

static inline wk_value wk_ints(int count, const int64_t *items) {
  return (wk_value){.kind = WK_INTS, .count = count, .ints = items};
}

static inline wk_value wk_operands(int count, wk_tensor *const *items) {
  return (wk_value){.kind = WK_TENSORS, .count = count, .tensors = items};
}

static inline wk_value wk_shape_of(const wk_tensor *t) { return wk_ints(t->ndim, t->shape); }

#define WK_INTS_OF(...) wk_ints(WK_LENGTH(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__})

static inline bool wk_given(wk_value value) { return value.kind != WK_NONE; }

static inline wk_tensor *wk_optional_tensor(wk_value value) {
  return wk_given(value) ? value.tensor : NULL;
}

static inline void *wk_data_of(wk_value arg) { return wk_given(arg) ? arg.tensor->data : NULL; }

static inline bool wk_is_number(wk_value value) {
  return value.kind == WK_FLAG || value.kind == WK_INT || value.kind == WK_FLOAT;
}

static inline double wk_as_real(wk_value number) {
  if (number.kind == WK_FLOAT) return number.real;
  return number.kind == WK_INT ? (double)number.integer : number.flag;
}

static inline wk_dtype wk_dtype_or(wk_value value, wk_dtype otherwise) {
  return value.kind == WK_DTYPE ? value.dtype : otherwise;
}

/* Whether a choice argument is that choice. */
static inline bool wk_is(wk_value value, const char *choice) {
  return value.kind == WK_STRING && strcmp(value.string, choice) == 0;
}

/* One loop serves a lone tensor and a list of them. A list's items may be NULL. */
static inline int wk_tensor_count(const wk_value *value) {
  return value->kind == WK_TENSORS ? value->count : value->kind == WK_TENSOR;
}

static inline wk_tensor *wk_tensor_at(const wk_value *value, int index) {
  return value->kind == WK_TENSORS ? value->tensors[index] : value->tensor;
}

/* The tensors in a list of values, holes included. */
int wk_count_tensors(int count, const wk_value *values);

/* Grows when one of those tensors is written to. */
uint64_t wk_sum_versions(int count, const wk_value *values);

/* The bytes that wk_values_copy needs, a multiple of 8. */
size_t wk_values_size(int count, const wk_value *values);

/* Copies values with their lists and strings into `memory`. Tensors are not retained. */
wk_value *wk_values_copy(void *memory, int count, const wk_value *values);

/* Where a copy keeps a tensor, so that it can be replaced. */
static inline wk_tensor **wk_tensor_slot(wk_value *copy, int index) {
  return copy->kind == WK_TENSORS ? (wk_tensor **)&copy->tensors[index] : &copy->tensor;
}

#endif
