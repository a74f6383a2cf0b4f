/* Rebuilds a program by sending each of its nodes through the tracer. */
#include <stdio.h>

#include "autograd/tape.h"
#include "graph/recording.h"
#include "io/messages.h"
#include "io/program_file.h"
#include "io/views.h"
#include "op/dispatch.h"
#include "op/registry.h"

typedef struct reader {
  wk_context *ctx;
  const wk_archive *archive;
  const json_t *blocks;
  size_t *blocks_read;
  wk_value operands;               /* of the node that has this block; none for the main one */
  const json_t *result_attributes; /* by the number of the value */
  wk_trace *trace;
  wk_tensors values; /* by number, less one */
} reader;

/* Reads one item of a block. The scope holds what that takes, and its results are a node's. */
typedef wk_status (*item_reader)(reader *r, wk_scope *s, json_t *json);

static wk_status define(reader *r, const json_t *number, wk_tensor *tensor) {
  WK_EXPECT(json_integer_value(number) == r->values.count + 1, "it must define value %d next",
            r->values.count + 1);
  return wk_tensors_add(r->ctx->heap, &r->values, wk_tensor_retain(tensor));
}

static wk_status look_up(const reader *r, const json_t *number, wk_tensor **tensor) {
  json_int_t index = json_integer_value(number);
  WK_EXPECT(index >= 1 && index <= r->values.count, "it uses a value that is not defined");
  *tensor = r->values.items[index - 1];
  return WK_OK;
}

static wk_status read_text(wk_scope *s, const json_t *json, const char **text) {
  int64_t size = wk_json_to_bytes(json, NULL);
  WK_EXPECT(size >= 0, "a name is not a string");
  char *copy = wk_scope_alloc(s, size + 1, 1);
  if (!copy) return WK_ERR_MEMORY;
  copy[wk_json_to_bytes(json, copy)] = '\0';
  *text = copy;
  return WK_OK;
}

static bool read_number(const json_t *json, wk_value *number) {
  double real;
  *number = wk_json_to_float(json, &real) ? wk_real(real)
            : json_is_integer(json)       ? wk_int(json_integer_value(json))
            : json_is_boolean(json)       ? wk_flag(json_is_true(json))
                                          : wk_none();
  return wk_given(*number);
}

/* Other writers may have any JSON here, so what is not a valid attribute is left out. */
static wk_status read_attributes(wk_scope *s, json_t *json, wk_attributes **set) {
  wk_value *pairs = wk_scope_alloc(s, json_object_size(json), 2 * sizeof *pairs), *next = pairs;
  if (!pairs) return WK_ERR_MEMORY;
  const char *key;
  json_t *value;
  int count = 0;
  json_object_foreach(json, key, value) {
    next[0] = wk_text(key);
    if (!read_number(value, &next[1]) && wk_json_to_bytes(value, NULL) >= 0) {
      next[1].kind = WK_STRING;
      WK_TRY(read_text(s, value, &next[1].string));
    }
    /* One place is kept for a name. */
    if ((count < WK_MOST_ATTRIBUTES - 1 || wk_is(next[0], "name")) &&
        wk_check_attribute(next[0], next[1]) == WK_OK)
      count++;
    next = pairs + 2 * (size_t)count;
  }
  return wk_attributes_new(s->ctx->heap, count, pairs, set);
}

static wk_status label(const reader *r, wk_scope *s, json_t *attributes, wk_tensor *tensor) {
  WK_TRY(wk_trace_symbolic(r->trace, &tensor));
  if (!attributes) return WK_OK;
  return read_attributes(s, attributes,
                         &r->trace->program->symbols.items[tensor->symbol].attributes);
}

static wk_status read_size(reader *r, wk_scope *s, const json_t *json, int64_t *size) {
  if (json_is_integer(json)) {
    *size = json_integer_value(json);
    WK_EXPECT(*size >= 0 && *size <= WK_LARGEST_SIZE, "a size is out of range");
    return WK_OK;
  }
  const char *name;
  WK_TRY(read_text(s, json, &name));
  return wk_trace_free_size(r->trace, name, size);
}

static wk_status read_input(reader *r, wk_scope *s, json_t *json) {
  json_t *number, *text, *sizes, *attributes = NULL;
  const char *name, *dtype_name;
  WK_TRY(wk_json_unpack(json, "{s:o, s:o, s:s, s:o, s?o}", "value", &number, "name", &text, "dtype",
                        &dtype_name, "shape", &sizes, "attributes", &attributes));
  wk_dtype dtype;
  int64_t shape[WK_MAX_DIMS];
  int ndim = (int)json_array_size(sizes);
  WK_TRY(read_text(s, text, &name));
  WK_TRY(wk_dtype_named(dtype_name, &dtype));
  WK_EXPECT(json_is_array(sizes) && ndim <= WK_MAX_DIMS, "its shape must list at most %d sizes",
            WK_MAX_DIMS);
  for (int i = 0; i < ndim; i++) WK_TRY(read_size(r, s, json_array_get(sizes, i), &shape[i]));
  wk_tensor *symbolic;
  WK_TRY(wk_trace_input(r->trace, name, dtype, ndim, shape, &symbolic));
  WK_TRY(label(r, s, attributes, symbolic));
  return define(r, number, symbolic);
}

static wk_status read_block_input(reader *r, wk_scope *s, json_t *json) {
  json_t *number, *attributes = NULL;
  WK_TRY(wk_json_unpack(json, "{s:o, s?o}", "value", &number, "attributes", &attributes));
  const wk_tensor *operand =
      r->values.count < r->operands.count ? r->operands.tensors[r->values.count] : NULL;
  WK_EXPECT(operand, "its node has no operand for it");
  wk_tensor *symbolic;
  WK_TRY(wk_trace_input_like(r->trace, "", operand, &symbolic));
  WK_TRY(label(r, s, attributes, symbolic));
  return define(r, number, symbolic);
}

static wk_status read_capture(reader *r, wk_scope *s, json_t *json) {
  json_t *number, *literal = NULL, *data = NULL, *grad = NULL, *attributes = NULL;
  int requires_grad = false;
  WK_TRY(wk_json_unpack(json, "{s:o, s?o, s?o, s?o, s?b, s?o}", "value", &number, "number",
                        &literal, "data", &data, "grad", &grad, "requires_grad", &requires_grad,
                        "attributes", &attributes));
  wk_value value = wk_none();
  WK_EXPECT(data ? !literal : read_number(literal, &value) && !grad,
            "it must have either data or a number");
  wk_tensor *t = NULL;
  WK_TRY(data ? wk_view_load(r->ctx, r->archive, data, &t) : wk_number_new(r->ctx, value, &t));
  wk_hold(s, t);
  WK_TRY(s->status);
  WK_TRY(wk_set_requires_grad(t, requires_grad));
  if (grad) {
    WK_TRY(wk_view_load(r->ctx, r->archive, grad, &t->grad));
    WK_EXPECT(t->grad->dtype == t->dtype && wk_same_shape(&t->grad->layout, &t->layout),
              "its gradient has another shape or dtype");
  }
  WK_TRY(label(r, s, attributes, t));
  return define(r, number, t);
}

static wk_status read_integers(wk_scope *s, const json_t *list, wk_value *arg) {
  int count = (int)json_array_size(list);
  int64_t *items = wk_scope_alloc(s, count + 1, sizeof *items);
  if (!items) return WK_ERR_MEMORY;
  for (int i = 0; i < count; i++) {
    items[i] = json_integer_value(json_array_get(list, i));
    WK_EXPECT(json_is_integer(json_array_get(list, i)) && wk_known(items[i]),
              "a list has an item that is not an integer in range");
  }
  *arg = wk_ints(count, items);
  return WK_OK;
}

static wk_status read_operands(const reader *r, wk_scope *s, const json_t *list, wk_value *arg) {
  int count = (int)json_array_size(list);
  wk_tensor **items = wk_scope_alloc(s, count + 1, sizeof(wk_tensor *));
  if (!items) return WK_ERR_MEMORY;
  for (int i = 0; i < count; i++) {
    items[i] = NULL;
    const json_t *number = json_array_get(list, i);
    if (!json_is_null(number)) WK_TRY(look_up(r, number, &items[i]));
  }
  *arg = wk_operands(count, items);
  return WK_OK;
}

static wk_status read_argument(const reader *r, wk_scope *s, const json_t *json, wk_value *arg) {
  const json_t *one = wk_json_tagged(json, "value"), *several = wk_json_tagged(json, "values");
  if (read_number(json, arg)) return WK_OK;
  if (json_is_array(json)) return read_integers(s, json, arg);
  if (json_is_array(several)) return read_operands(r, s, several, arg);
  arg->kind = one ? WK_TENSOR : WK_STRING;
  if (one) return look_up(r, one, &arg->tensor);
  WK_EXPECT(wk_json_to_bytes(json, NULL) >= 0, "an argument is of a kind that wick %s lacks",
            wk_version());
  return read_text(s, json, &arg->string);
}

static wk_status read_block(reader *r, json_t *json);

/* Blocks are numbered in the order that they are used, so none is read twice. */
static wk_status read_inner_block(const reader *outer, const json_t *number, wk_value operands,
                                  wk_value *arg) {
  size_t next = ++*outer->blocks_read;
  WK_EXPECT(json_integer_value(number) == (json_int_t)next &&
                next <= json_array_size(outer->blocks),
            "it must use block %zu next", next);
  WK_EXPECT(operands.kind == WK_TENSORS, "its block needs a list of operands");
  reader r = {.ctx = outer->ctx,
              .blocks = outer->blocks,
              .blocks_read = outer->blocks_read,
              .operands = operands};
  wk_tensors shared;
  wk_tensors_init(&shared);
  wk_tensors_init(&r.values);
  wk_status status = wk_trace_begin_block(r.ctx, &shared, &r.trace);
  if (status == WK_OK) status = read_block(&r, json_array_get(r.blocks, next - 1));
  if (status == WK_OK) status = wk_trace_finish(r.trace, &arg->block);
  if (status == WK_OK) arg->kind = WK_BLOCK;
  wk_tensors_clear(&r.values);
  wk_trace_end(r.trace);
  wk_tensors_clear(&shared);
  return status;
}

static wk_status read_arguments(const reader *r, wk_scope *s, const wk_op *op, json_t *json,
                                wk_value *args) {
  WK_EXPECT(json_is_object(json), "its arguments are not named");
  const char *name;
  json_t *value;
  json_object_foreach(json, name, value) {
    int index = wk_find_param(op, name);
    WK_EXPECT(index >= 0, "it has no argument \"%s\" in wick %s", name, wk_version());
    if (op->schema->params[index].type != WK_PARAM_BLOCK)
      WK_TRY(read_argument(r, s, value, &args[index]));
  }
  for (int i = 0; i < op->schema->param_count; i++) {
    if (op->schema->params[i].type != WK_PARAM_BLOCK) continue;
    const json_t *number =
        wk_json_tagged(json_object_get(json, op->schema->params[i].name), "block");
    WK_TRY(read_inner_block(r, number, args[wk_find_param(op, "operands")], &args[i]));
  }
  return WK_OK;
}

static wk_status define_results(reader *r, wk_scope *s, const json_t *numbers,
                                const wk_tensors *results) {
  WK_EXPECT((int)json_array_size(numbers) == results->count, "it gives %d results, not %zu",
            results->count, json_array_size(numbers));
  for (int i = 0; i < results->count; i++) {
    const json_t *number = json_array_get(numbers, i);
    WK_EXPECT(json_is_null(number) == !results->items[i], "result %d is %s, unlike when traced",
              i + 1, results->items[i] ? "present" : "absent");
    if (!results->items[i]) continue;
    WK_TRY(define(r, number, results->items[i]));
    char key[16];
    snprintf(key, sizeof key, "%d", r->values.count);
    WK_TRY(label(r, s, json_object_get(r->result_attributes, key), results->items[i]));
  }
  return WK_OK;
}

static wk_status record_node(reader *r, wk_scope *s, json_t *json, wk_value *args) {
  json_t *given, *results = NULL, *out = NULL, *place = NULL, *attributes = NULL;
  const char *name, *line = "";
  int grad_mode = -1;
  WK_TRY(wk_json_unpack(json, "{s:s, s:o, s?o, s?o, s?b, s?o, s?o}", "op", &name, "args", &given,
                        "results", &results, "out", &out, "grad_mode", &grad_mode, "place", &place,
                        "attributes", &attributes));
  const wk_op *op = wk_find_op(name);
  WK_EXPECT(op, "there is no such op in wick %s", wk_version());
  wk_tensor *dest = NULL;
  if (out) WK_TRY(look_up(r, out, &dest));
  if (place) WK_TRY(read_text(s, place, &line));

  wk_context *ctx = r->ctx;
  wk_modes modes = ctx->modes;
  wk_attributes *own;
  WK_TRY(read_attributes(s, attributes, &own));
  ctx->modes.attributes = own;
  snprintf(ctx->tracer->place, WK_PLACE_SIZE, "%.*s", WK_PLACE_SIZE - 1, WK_SHOWN(line));
  if (grad_mode >= 0) {
    ctx->modes.grad = grad_mode;
    ctx->modes.grad_depth++;
  }
  wk_status status = read_arguments(r, s, op, given, args);
  if (status == WK_OK)
    status = wk_dispatch(ctx, op, op->schema->param_count, args, dest, s->results);
  ctx->modes = modes;
  wk_attributes_release(own);
  WK_TRY(status);
  if (!dest && op->schema->returns != WK_RETURNS_SELF)
    return define_results(r, s, results, s->results);
  WK_EXPECT(!results, "it writes in place, so it defines no results");
  return WK_OK;
}

static wk_status read_node(reader *r, wk_scope *s, json_t *json) {
  wk_value args[WK_MAX_ARGS] = {0};
  wk_status status = record_node(r, s, json, args);
  for (int i = 0; i < WK_MAX_ARGS; i++)
    if (args[i].kind == WK_BLOCK) wk_program_release(args[i].block);
  return status;
}

static wk_status read_output(reader *r, wk_scope *s, json_t *json) {
  json_t *number, *text, *attributes;
  const char *name;
  wk_tensor *tensor;
  WK_TRY(wk_json_unpack(json, "{s:o, s:o, s?o}", "value", &number, "name", &text, "attributes",
                        &attributes));
  WK_TRY(read_text(s, text, &name));
  WK_TRY(look_up(r, number, &tensor));
  return wk_trace_output(r->trace, name, tensor);
}

static wk_status read_list(reader *r, const json_t *list, const char *what, item_reader read) {
  WK_EXPECT(json_is_array(list), "its %ss are not a list", what);
  for (size_t i = 0; i < json_array_size(list); i++) {
    WK_TRY(wk_check_interrupt(r->ctx));
    json_t *json = json_array_get(list, i);
    wk_tensors results;
    wk_scope s;
    wk_tensors_init(&results);
    wk_scope_open(&s, r->ctx, &results);
    wk_scope_note(&s, read(r, &s, json));
    wk_status status = wk_scope_close(&s);
    wk_tensors_clear(&results);
    if (status == WK_OK) continue;
    const char *op = wk_json_to_name(json_object_get(json, "op"));
    if (op) return wk_fail(status, "%s %zu (%.64s): %s", what, i + 1, op, wk_last_error());
    return wk_fail(status, "%s %zu: %s", what, i + 1, wk_last_error());
  }
  return WK_OK;
}

static wk_status read_block(reader *r, json_t *json) {
  json_t *inputs, *captures, *nodes, *outputs, *attributes = NULL;
  bool is_inner = wk_given(r->operands);
  WK_TRY(wk_json_unpack(json, "{s:o, s:o, s:o, s:o, s?o}", "inputs", &inputs, "captures", &captures,
                        "nodes", &nodes, "outputs", &outputs, "attributes", &attributes));
  r->result_attributes = json_object_get(attributes, "values");
  WK_EXPECT(is_inner || json_array_size(inputs) <= WK_MOST_INPUTS,
            "it has %zu inputs; the limit is %d", json_array_size(inputs), WK_MOST_INPUTS);
  WK_EXPECT(!is_inner || json_array_size(captures) == 0, "only the main block has captures");
  WK_TRY(read_list(r, inputs, "input", is_inner ? read_block_input : read_input));
  WK_TRY(read_list(r, captures, "capture", read_capture));
  WK_TRY(read_list(r, nodes, "node", read_node));
  return read_list(r, outputs, "output", read_output);
}

static wk_status read_all(reader *r, json_t *structure, const wk_program_options *options) {
  json_t *blocks, *ignored;
  int grad_mode = true;
  WK_TRY(wk_json_unpack(structure, "{s:o, s?b, s?o, s?o}", "blocks", &blocks, "grad_mode",
                        &grad_mode, "results", &ignored, "attributes", &ignored));
  WK_EXPECT(json_array_size(blocks) > 0, "it has no blocks");
  r->blocks = blocks;
  r->ctx->modes.grad = grad_mode;
  WK_TRY(wk_trace_begin(r->ctx, options, &r->trace));
  return read_block(r, json_array_get(blocks, 0));
}

wk_status wk_program_from_archive(wk_context *ctx, const wk_archive *archive, json_t *structure,
                                  const wk_program_options *options, wk_program **program) {
  size_t blocks_read = 1;
  reader r = {.ctx = ctx, .archive = archive, .blocks_read = &blocks_read};
  wk_modes modes = ctx->modes;
  wk_tensors_init(&r.values);
  *program = NULL;
  wk_status status = read_all(&r, structure, options);
  if (status != WK_OK && status != WK_ERR_MEMORY && status != WK_ERR_INTERRUPTED)
    status = wk_fail(WK_ERR_FORMAT, "its program is not valid: %s", WK_SHOWN(wk_last_error()));
  if (status == WK_OK) status = wk_trace_finish(r.trace, program);
  wk_tensors_clear(&r.values);
  wk_trace_end(r.trace);
  ctx->modes = modes;
  return status;
}
