/* The loops of running totals, for each instruction set. */
#include "cpu/scan.h"

#include <math.h>

#include "cpu/cpu.h"
#include "cpu/vec.h"

enum { TILE = 512 };

static inline double log_add_exp(double a, double b) {
  if (a == b) return a + M_LN2; /* equal infinities have no difference */
  return (a > b ? a : b) + log1p(exp(-fabs(a - b)));
}

#define T float
#define TOTAL double
#define TYPED(name) name##_f32
#include "cpu/isa/scan_typed.inc"

#define T double
#define TOTAL double
#define TYPED(name) name##_f64
#include "cpu/isa/scan_typed.inc"

#define T int64_t
#define TOTAL uint64_t
#define TYPED(name) name##_i64
#include "cpu/isa/scan_typed.inc"

const wk_scan_kernels WK_ISA_SYMBOL(wk_scan_kernels) = {scan_f32, scan_f64, scan_i64};
