/* GELU and SiLU, which exporters spell out in several ways, become one op again. */
#include <math.h>

#include "ops/rewrite/passes.h"

enum { DEGREE = 3, MOST_FACTORS = 2, DEEPEST = 6 };

typedef struct polynomial {
  double of[DEGREE + 1]; /* the coefficient of each power of x */
} polynomial;

/* The step that made a part of the formula, which nothing else may use. */
static const wk_step *part_of(const wk_rewriter *r, const wk_step_operand *operand) {
  const wk_buffer_use *use = wk_use_of(r, operand);
  if (use->writes != 1 || use->reads != 1 || use->escapes || operand->layout.dtype != WK_FLOAT32)
    return NULL;
  const wk_op *op = wk_step_at(r, use->writer)->op;
  return op ? wk_made_by(r, operand, op) : NULL;
}

static bool multiply(polynomial *p, polynomial a, polynomial b) {
  *p = (polynomial){{0}};
  for (int i = 0; i <= DEGREE; i++) {
    for (int j = 0; j <= DEGREE; j++) {
      if (i + j <= DEGREE) p->of[i + j] += a.of[i] * b.of[j];
      if (i + j > DEGREE && a.of[i] * b.of[j] != 0) return false;
    }
  }
  return true;
}

static bool read_polynomial(const wk_rewriter *r, const wk_step_operand *operand,
                            const wk_step_operand *x, int depth, polynomial *p) {
  *p = (polynomial){{0, wk_same_view(operand, x)}};
  if (wk_same_view(operand, x) || wk_number_of(r, operand, &p->of[0])) return true;
  const wk_step *step = depth < DEEPEST ? part_of(r, operand) : NULL;
  const wk_op *op = step ? step->op : NULL;
  if (op != &wk_op_square && op != &wk_op_mul && op != &wk_op_div && op != &wk_op_add) return false;
  polynomial a, b = {{0}};
  if (!read_polynomial(r, wk_arg_of(r, step, 0), x, depth + 1, &a)) return false;
  if (op == &wk_op_square) return multiply(p, a, a);
  if (op == &wk_op_div)
    return wk_number_of(r, wk_arg_of(r, step, 1), &b.of[0]) &&
           multiply(p, a, (polynomial){{1 / b.of[0]}});
  if (!read_polynomial(r, wk_arg_of(r, step, 1), x, depth + 1, &b)) return false;
  if (op == &wk_op_mul) return multiply(p, a, b);
  for (int i = 0; i <= DEGREE; i++) p->of[i] = a.of[i] + b.of[i];
  return true;
}

/* Constants have been rounded to float32. */
static bool is_about(double found, double wanted) { return fabs(found - wanted) <= 4e-7 * wanted; }

/* Whether the operand is op(linear * x + cubic * x^3). */
static bool is_call(const wk_rewriter *r, const wk_step_operand *operand, const wk_op *op,
                    const wk_step_operand *x, double linear, double cubic) {
  const wk_step *step = operand ? part_of(r, operand) : NULL;
  polynomial p;
  return step && step->op == op && read_polynomial(r, wk_arg_of(r, step, 0), x, 0, &p) &&
         p.of[0] == 0 && is_about(p.of[1], linear) && p.of[2] == 0 && is_about(p.of[3], cubic);
}

/* The y of 1 + y, or NULL. */
static const wk_step_operand *after_one(const wk_rewriter *r, const wk_step_operand *operand) {
  const wk_step *sum = part_of(r, operand);
  double number;
  for (int i = 0; sum && sum->op == &wk_op_add && i < 2; i++)
    if (wk_number_of(r, wk_arg_of(r, sum, i), &number) && number == 1) return wk_arg_of(r, sum, !i);
  return NULL;
}

typedef struct term {
  double scale;
  int count;
  const wk_step_operand *factors[MOST_FACTORS];
} term;

static bool read_term(const wk_rewriter *r, const wk_step *product, int depth, term *t) {
  for (int i = 0; i < 2; i++) {
    const wk_step_operand *factor = wk_arg_of(r, product, i);
    const wk_step *inner = depth < DEEPEST ? part_of(r, factor) : NULL;
    double number;
    if (wk_number_of(r, factor, &number)) {
      t->scale *= number;
    } else if (inner && inner->op == &wk_op_mul) {
      if (!read_term(r, inner, depth + 1, t)) return false;
    } else {
      if (t->count == MOST_FACTORS) return false;
      t->factors[t->count++] = factor;
    }
  }
  return true;
}

static const wk_op *activation_of(const wk_rewriter *r, double scale, const wk_step_operand *x,
                                  const wk_step_operand *gate) {
  const double slope = sqrt(2 / M_PI);
  if (scale == 1) return is_call(r, gate, &wk_op_sigmoid, x, 1, 0) ? &wk_op_silu : NULL;
  if (scale != 0.5) return NULL;
  gate = after_one(r, gate);
  if (is_call(r, gate, &wk_op_erf, x, M_SQRT1_2, 0)) return &wk_op_gelu;
  return is_call(r, gate, &wk_op_tanh, x, slope, slope * 0.044715) ? &wk_op_gelu_tanh : NULL;
}

wk_status wk_find_activations(wk_rewriter *r, const wk_step *step) {
  term t = {.scale = 1};
  if (step->op != &wk_op_mul || !read_term(r, step, 0, &t) || t.count != 2) return WK_OK;
  for (int i = 0; i < 2; i++) {
    const wk_step_operand *x = t.factors[i];
    const wk_op *op = activation_of(r, t.scale, x, t.factors[!i]);
    if (!op || x->layout.dtype != WK_FLOAT32) continue;
    wk_value input = wk_operand(wk_tensor_of(r, x));
    return wk_replace(r, (wk_tensor *[]){wk_apply(&r->scope, op, 1, &input, NULL)});
  }
  return WK_OK;
}
