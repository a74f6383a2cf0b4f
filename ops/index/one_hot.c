/* Rows that mark one class each. */
#include "generated/ops.h"
#include "ops/index/embedding.h"
#include "ops/index/picking.h"
#include "tensor/convert.h"

static wk_status one_hot_infer(wk_inference *inf) {
  WK_ARGS(one_hot, inf->args);
  const wk_tensor *labels = a->input.tensor;
  int64_t classes = a->num_classes.integer;
  WK_TRY(wk_check_positions(labels, "input"));
  WK_REQUIRE(labels->ndim < WK_MAX_DIMS, "a tensor has at most %d dims", WK_MAX_DIMS);
  if (classes == -1) return wk_decline(inf);
  WK_REQUIRE(classes > 0 || !wk_known(classes), "num_classes must be positive or -1, got %" PRId64,
             classes);
  bool is_whole = a->on_value.kind == WK_INT && a->off_value.kind == WK_INT;
  wk_dtype dtype = wk_dtype_or(a->dtype, is_whole ? WK_INT64 : WK_FLOAT32);
  if (inf->stage != WK_STAGE_SHAPES) {
    WK_TRY(wk_check_fits(a->on_value, dtype));
    WK_TRY(wk_check_fits(a->off_value, dtype));
  }
  wk_need(inf, &a->input, WK_INT64, WK_CONTIGUOUS);
  wk_layout rows = labels->layout;
  wk_layout_insert_axis(&rows, rows.ndim, classes, 0);
  wk_set_output(inf, 0, dtype, rows.ndim, rows.shape);
  return WK_OK;
}

static wk_status one_hot_kernel(const wk_call *call) {
  WK_ARGS(one_hot, call->args);
  const wk_tensor *out = call->out[0];
  const int64_t *labels = a->input.tensor->data;
  int64_t classes = a->num_classes.integer, size = wk_dtype_size(out->dtype);
  if (!a->allow_out_of_range.flag) WK_TRY(wk_check_ids(a->input.tensor, classes, "label"));
  _Alignas(8) char on[8], off[8];
  wk_write_value(on, out->dtype, a->on_value);
  wk_write_value(off, out->dtype, a->off_value);
  wk_convert(out->data, out->dtype, size, off, out->dtype, 0, out->numel);
  for (int64_t i = 0; i < a->input.tensor->numel; i++)
    if (labels[i] >= 1 && labels[i] <= classes)
      memcpy((char *)out->data + (i * classes + labels[i] - 1) * size, on, size);
  return WK_OK;
}

static wk_status one_hot_expand(wk_scope *s, const wk_value *args) {
  WK_REQUIRE(args[0].tensor->numel != 0, "num_classes must be given when there are no labels");
  wk_one_hot_args counted = *(const wk_one_hot_args *)args;
  wk_tensor *highest = wk_apply(s, &wk_op_amax, 1, args, NULL);
  counted.num_classes = wk_operand(op_maximum(s, highest, wk_number(s, wk_int(1))));
  return wk_emit(s, wk_apply(s, &wk_op_one_hot, wk_op_one_hot.schema->param_count,
                             (const wk_value *)&counted, NULL));
}

WK_OP(one_hot,
      "(Index input, int num_classes = -1, *, Scalar on_value = 1, Scalar off_value = 0, "
      "Dtype? dtype, bool allow_out_of_range = false) -> Tensor",
      "A row for each label, with `on_value` at that position; -1 takes the highest label for the "
      "number of classes. It is int64 unless a value is a float. A label out of range, if allowed, "
      "gives a row of `off_value`.",
      .flags = WK_OP_NN, .infer = one_hot_infer, .kernel = one_hot_kernel,
      .expand = one_hot_expand);
