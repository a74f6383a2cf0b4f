/* Contractions that are given by an equation or by lists of dims. */
#include "generated/ops.h"
#include "ops/linalg/contraction.h"

/* Labels are these letters, and then the dims of an ellipsis, aligned at their end. */
static const char LETTERS[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
enum { LETTER_COUNT = sizeof LETTERS - 1, LABEL_END = LETTER_COUNT + WK_MAX_DIMS };

typedef struct subscripts {
  wk_term letters;
  int ellipsis_at; /* or -1 */
} subscripts;

/* Stops at a comma, an arrow or the end. */
static wk_status read_subscripts(const char **text, subscripts *read) {
  *read = (subscripts){.ellipsis_at = -1};
  for (const char *at; *(at = *text) && *at != ',' && strncmp(at, "->", 2) != 0; ++*text) {
    const char *letter = strchr(LETTERS, *at);
    if (letter) {
      WK_TRY(wk_check_rank(read->letters.ndim + 1));
      read->letters.label[read->letters.ndim++] = (unsigned char)(letter - LETTERS);
    } else if (*at != ' ') {
      WK_REQUIRE(strncmp(at, "...", 3) == 0 && read->ellipsis_at < 0,
                 "subscripts are letters and at most one \"...\", got \"%.20s\"", at);
      read->ellipsis_at = read->letters.ndim;
      *text += 2;
    }
  }
  return WK_OK;
}

/* The labels, with an ellipsis standing for `hidden` dims. */
static wk_term spell_out(const subscripts *read, int hidden) {
  wk_term t = {.ndim = read->letters.ndim + hidden};
  for (int d = 0, next = 0; d < t.ndim; d++) {
    int place = d - read->ellipsis_at;
    bool is_hidden = place >= 0 && place < hidden;
    t.label[d] =
        is_hidden ? (unsigned char)(LABEL_END - hidden + place) : read->letters.label[next++];
  }
  return t;
}

typedef struct tally {
  int uses[WK_LABELS], hidden;
  int64_t sizes[WK_LABELS];
} tally;

static wk_status count_labels(const wk_term *t, int number, tally *seen) {
  const int64_t *shape = t->tensor->shape;
  for (int d = 0; d < t->ndim; d++) {
    int label = t->label[d];
    bool is_letter = label < LETTER_COUNT;
    for (int other = 0; other < d; other++)
      WK_REQUIRE(t->label[other] != label || wk_sizes_agree(shape[other], shape[d]),
                 "subscript %c is repeated for unequal dims of operand %d, %s", LETTERS[label],
                 number, WK_SHAPE_OF(t->tensor));
    if (seen->uses[label]++ == 0) seen->sizes[label] = shape[d];
    int64_t before = seen->sizes[label];
    WK_REQUIRE(wk_broadcast(&(int){1}, &seen->sizes[label], 1, &shape[d]),
               "subscript %.*s has size %" PRId64 " in operand %d, but %" PRId64 " before it",
               is_letter ? 1 : 3, is_letter ? LETTERS + label : "...", shape[d], number, before);
  }
  return WK_OK;
}

static wk_status read_operand(const char **text, wk_tensor *x, int number, tally *seen,
                              wk_term *t) {
  subscripts read;
  WK_TRY(read_subscripts(text, &read));
  int hidden = x->ndim - read.letters.ndim;
  WK_REQUIRE(hidden == 0 || (hidden > 0 && read.ellipsis_at >= 0),
             "operand %d has %d subscripts but the shape %s", number, read.letters.ndim,
             WK_SHAPE_OF(x));
  seen->hidden = (int)wk_max(seen->hidden, hidden);
  *t = spell_out(&read, hidden);
  t->tensor = x;
  return count_labels(t, number, seen);
}

static wk_status read_output(const char *text, const tally *seen, wk_term *output) {
  subscripts read = {.ellipsis_at = 0};
  if (*text) {
    text += 2;
    WK_TRY(read_subscripts(&text, &read));
    WK_REQUIRE(!*text, "the equation goes on after its output: \"%.20s\"", text);
  } else {
    for (int label = 0; label < LETTER_COUNT; label++) {
      if (seen->uses[label] != 1) continue;
      WK_TRY(wk_check_rank(read.letters.ndim + 1));
      read.letters.label[read.letters.ndim++] = (unsigned char)label;
    }
  }
  for (int d = 0; d < read.letters.ndim; d++) {
    int label = read.letters.label[d];
    WK_REQUIRE(seen->uses[label] > 0, "no operand has the output's subscript %c", LETTERS[label]);
    WK_REQUIRE(!memchr(read.letters.label, label, d), "the output repeats subscript %c",
               LETTERS[label]);
  }
  int hidden = read.ellipsis_at >= 0 ? seen->hidden : 0;
  WK_TRY(wk_check_rank(read.letters.ndim + hidden));
  *output = spell_out(&read, hidden);
  return WK_OK;
}

static wk_status einsum_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(einsum, args);
  const char *text = a->equation.string;
  int count = a->operands.count, named = 1;
  WK_REQUIRE(count > 0 && count <= WK_MOST_TERMS, "takes 1 to %d operands, got %d", WK_MOST_TERMS,
             count);
  for (const char *at = text; *at && *at != '>'; at++) named += *at == ',';
  WK_REQUIRE(named == count, "the equation has subscripts for %d operands, got %d", named, count);
  wk_term terms[WK_MOST_TERMS], output;
  tally seen = {.hidden = 0};
  for (int i = 0; i < count; i++) {
    text += i > 0;
    WK_TRY(read_operand(&text, a->operands.tensors[i], i + 1, &seen, &terms[i]));
  }
  WK_TRY(read_output(text, &seen, &output));
  return wk_emit_contraction(s, count, terms, &output);
}

WK_OP(einsum, "(str equation, Tensor... operands) -> Tensor",
      "Multiplies the operands and sums over the subscripts that the output lacks, as in "
      "`\"ij,jk->ik\"`. A subscript repeated in an operand takes a diagonal, `...` stands for dims "
      "that broadcast, and without `->` the output has the subscripts used once, in alphabetical "
      "order. Operands are paired greedily, to keep intermediate results small.",
      .expand = einsum_expand);

static wk_status emit_tensordot(wk_scope *s, wk_tensor *a, wk_tensor *b, wk_value of_a,
                                wk_value of_b) {
  WK_REQUIRE(of_a.count == of_b.count, "the lists of dims have %d and %d items", of_a.count,
             of_b.count);
  WK_REQUIRE(of_a.count <= a->ndim && of_b.count <= b->ndim, "cannot contract %d dims of %s and %s",
             of_a.count, WK_SHAPE_OF(a), WK_SHAPE_OF(b));
  WK_TRY(wk_check_rank(a->ndim + b->ndim - 2 * of_a.count));
  wk_term terms[] = {{a, .ndim = a->ndim}, {b, .ndim = b->ndim}}, output = {0};
  for (int i = 0; i < 2; i++) {
    wk_value dims = i == 0 ? of_a : of_b;
    unsigned summed;
    WK_TRY(wk_axes(dims.count, dims.ints, terms[i].ndim, &summed));
    for (int d = 0; d < terms[i].ndim; d++) {
      terms[i].label[d] = (unsigned char)(i * WK_MAX_DIMS + d);
      if (!(summed >> d & 1)) output.label[output.ndim++] = terms[i].label[d];
    }
  }
  for (int i = 0, left, right; i < of_a.count; i++) {
    WK_TRY(wk_axis(of_a.ints[i], a->ndim, &left));
    WK_TRY(wk_axis(of_b.ints[i], b->ndim, &right));
    WK_REQUIRE(wk_broadcast(&(int){1}, &(int64_t){a->shape[left]}, 1, &b->shape[right]),
               "cannot contract dim %d of %s with dim %d of %s", left + 1, WK_SHAPE_OF(a),
               right + 1, WK_SHAPE_OF(b));
    terms[1].label[right] = terms[0].label[left];
  }
  return wk_emit_contraction(s, 2, terms, &output);
}

static wk_status tensordot_expand(wk_scope *s, const wk_value *args) {
  return emit_tensordot(s, args[0].tensor, args[1].tensor, args[2], args[3]);
}

WK_OP(tensordot, "(Tensor a, Tensor b, Dim[] dims_a, Dim[] dims_b) -> Tensor",
      "Sums the products over pairs of dims.", .flags = WK_OP_INTERNAL, .expand = tensordot_expand);

static wk_status inner_expand(wk_scope *s, const wk_value *args) {
  wk_tensor *a = args[0].tensor, *b = args[1].tensor;
  if (a->ndim == 0 || b->ndim == 0) return wk_emit(s, op_mul(s, a, b));
  WK_REQUIRE(wk_sizes_agree(a->shape[a->ndim - 1], b->shape[b->ndim - 1]),
             "the last dims of %s and %s must match", WK_SHAPE_OF(a), WK_SHAPE_OF(b));
  return emit_tensordot(s, a, b, WK_INTS_OF(-1), WK_INTS_OF(-1));
}

WK_OP(inner, "(Tensor input, Tensor other) -> Tensor",
      "The inner product of each vector in the last dim of `input` with each of `other`.",
      .expand = inner_expand);
