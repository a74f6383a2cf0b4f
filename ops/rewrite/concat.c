/* The steps that make the parts of a `cat` write them straight into its result. */
#include "ops/rewrite/passes.h"

/* Where the step that made a part would write it, given the part's slice of the whole. */
static bool find_target(const wk_step_operand *part, const wk_step_operand *made, int axis,
                        wk_step_operand *slice) {
  if (wk_same_view(part, made)) return true;
  wk_layout reshaped = made->layout, rows = slice->layout;
  if (!wk_same_run(part, made) || axis > reshaped.ndim) return false;
  for (int d = 0; d < axis; d++) {
    if (reshaped.shape[d] != rows.shape[0]) return false;
    reshaped.stride[d] = rows.stride[0];
    wk_layout_remove_axis(&rows, 0);
  }
  reshaped.offset = slice->layout.offset;
  slice->layout = reshaped;
  return wk_layout_is_contiguous(&rows);
}

/* The step that can write a part to `slice`, which is then shaped for it; or NULL. */
static const wk_step *writer_of(const wk_rewriter *r, const wk_step_operand *part, int axis,
                                wk_step_operand *slice) {
  int id = wk_producer(r, part);
  const wk_buffer_use *use = wk_use_of(r, part);
  if (id == WK_NOTHING || use->reads > 1 || use->escapes || use->is_fixed) return NULL;
  const wk_step *step = wk_step_at(r, id);
  if (step->op->schema->result_count != 1 || !wk_same_schedule(step, wk_step_at(r, r->current)))
    return NULL;
  const wk_step_operand *operands = wk_operands_of(r->plan, step), *made = wk_result_of(r, step, 0);
  for (const wk_step_operand *other = operands; other < made; other++)
    if (other->is_written) return NULL;
  wk_step_operand target = *slice;
  if (made->layout.dtype != target.layout.dtype || !find_target(part, made, axis, &target))
    return NULL;
  if (step->op != &wk_op_cast && !wk_same_strides(&target.layout, &made->layout)) return NULL;
  *slice = target;
  return step;
}

/* The step is still the writer's own in errors and profiles. */
static void write_into(wk_rewriter *r, const wk_step *writer, wk_tensor *target) {
  if (wk_call_kernel(r, writer->op, wk_args_of(r, writer), &target) != WK_OK) return;
  wk_step *moved = wk_newest_step(r);
  moved->node = writer->node;
  moved->payer = writer->payer;
  moved->forward_node = writer->forward_node;
  if (writer->op == &wk_op_summed_norm) /* whose state names more nodes */
    memcpy(moved->state, writer->state, writer->op->state_size);
}

/* Counts the parts that need a copy, and with `writes` adds the steps. */
static int place_parts(wk_rewriter *r, const wk_step *cat, bool writes) {
  const wk_step_operand *parts = wk_arg_of(r, cat, 0), *whole = wk_result_of(r, cat, 0);
  int64_t dim = cat->args[1].integer, offset = whole->layout.offset;
  int axis = (int)(dim < 0 ? dim + whole->layout.ndim : dim - 1), copies = 0;
  for (const wk_step_operand *part = parts; part < parts + cat->args[0].count; part++) {
    if (part->numel == 0) continue;
    wk_step_operand slice = *whole;
    slice.layout.offset = offset;
    slice.layout.shape[axis] = part->layout.shape[axis];
    offset += slice.layout.shape[axis] * slice.layout.stride[axis];
    const wk_step *writer = writer_of(r, part, axis, &slice);
    copies += !writer;
    if (!writes) continue;
    wk_tensor *target = wk_tensor_of(r, &slice);
    if (writer)
      write_into(r, writer, target);
    else
      op_copy_(&r->scope, target, wk_tensor_of(r, part));
  }
  return copies;
}

wk_status wk_concatenate_in_place(wk_rewriter *r, const wk_step *step) {
  if (step->op != &wk_op_cat || wk_is_fixed(r, wk_result_of(r, step, 0))) return WK_OK;
  int copies = place_parts(r, step, false);
  if (copies > 1 || copies == step->args[0].count) return WK_OK;
  place_parts(r, step, true);
  wk_drop(r, r->current);
  return r->scope.status;
}
