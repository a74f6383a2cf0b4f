/* A plan's steps as lines of text, for the option dump_passes. */
#include <stdarg.h>
#include <stdio.h>

#include "graph/steps.h"

/* A longer one is cut. */
typedef struct line {
  char text[1024];
  size_t length;
} line;

static __attribute__((format(printf, 2, 3))) void append(line *l, const char *format, ...) {
  va_list args;
  va_start(args, format);
  l->length += vsnprintf(l->text + l->length, sizeof l->text - l->length, format, args);
  va_end(args);
  if (l->length >= sizeof l->text) l->length = sizeof l->text - 1;
}

static void append_operands(line *l, const wk_plan *plan, const wk_step *step, bool written) {
  const wk_step_operand *operands = wk_operands_of(plan, step);
  const char *joint = "";
  for (const wk_step_operand *o = operands; o < operands + wk_value_count(step); o++) {
    if (o->buffer == WK_NOTHING || o->is_written != written) continue;
    wk_buffer_kind kind = plan->buffers.items[o->buffer].kind;
    const char *sort = kind == WK_BUFFER_BOUND ? "in" : kind == WK_BUFFER_FOLDED ? "folded" : "v";
    if (kind == WK_BUFFER_CONSTANT)
      append(l, "%snumber", joint);
    else
      append(l, "%s%s%d %s%s", joint, sort, o->buffer + 1, WK_SHAPE_OF(&o->layout),
             wk_layout_is_contiguous(&o->layout) ? "" : "~");
    joint = ", ";
  }
}

static wk_status print_steps(wk_context *ctx, const wk_plan *plan, const char *title) {
  line l = {.length = 0};
  append(&l, "-- %s", title);
  WK_TRY(ctx->printer(ctx->printer_data, l.text));
  for (int i = 0; i < plan->steps.count; i++) {
    const wk_step *step = &plan->steps.items[i];
    if (i == plan->forward_steps) WK_TRY(ctx->printer(ctx->printer_data, "backward:"));
    l.length = 0;
    append_operands(&l, plan, step, true);
    append(&l, " = %s(", step->op->name);
    append_operands(&l, plan, step, false);
    append(&l, ")");
    WK_TRY(ctx->printer(ctx->printer_data, l.text));
  }
  return WK_OK;
}

wk_status wk_print_steps(wk_context *ctx, const wk_plan *plan, const char *title) {
  if (!ctx->printer) return WK_OK;
  /* The host's printer may call ops of its own. */
  struct wk_planner *planner = ctx->planner;
  ctx->planner = NULL;
  ctx->stage = WK_STAGE_RUN;
  wk_status status = print_steps(ctx, plan, title);
  ctx->planner = planner;
  ctx->stage = WK_STAGE_PLAN;
  return status;
}
