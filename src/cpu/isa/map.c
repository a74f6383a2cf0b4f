/* The loops of the elementwise table, which the compiler vectorises for each instruction set. */
#include "cpu/map.h"

#include <stdbool.h>

#include "base/scalar_math.h"
#include "cpu/cpu.h"

/* A result is either an operand or apart from it, so no iteration depends on another. */
#ifdef __clang__
#define INDEPENDENT_ITERATIONS
#else
#define INDEPENDENT_ITERATIONS _Pragma("GCC ivdep")
#endif

#include "generated/row_loops.h"
