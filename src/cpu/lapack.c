#include "cpu/lapack.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

_Static_assert(sizeof(blasint) == sizeof(int), "OpenBLAS must have 32-bit integers");

static wk_lapack tables[2];
static char missing[16];

static void *find(const wk_lapack *table, const char *routine) {
  char name[sizeof missing];
  snprintf(name, sizeof name, "%c%s_", "sd"[table - tables], routine);
  void *symbol = dlsym(table->blas->library, name);
  if (!symbol) snprintf(missing, sizeof missing, "%s", name);
  return symbol;
}

static void load(void) {
  for (wk_lapack *table = tables; table < tables + 2; table++) {
    if (wk_openblas_load(&table->blas) != WK_OK) return;
    table->getrf = find(table, "getrf");
    table->getrs = find(table, "getrs");
    table->potrf = find(table, "potrf");
    table->trsm = find(table, "trsm");
    table->geqrf = find(table, "geqrf");
    table->orgqr = find(table, "orgqr");
    table->syevd = find(table, "syevd");
    table->gesdd = find(table, "gesdd");
  }
}

wk_status wk_lapack_load(wk_dtype dtype, const wk_lapack **lapack) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  const wk_openblas *blas;
  WK_TRY(wk_openblas_load(&blas));
  pthread_once(&once, load);
  if (missing[0])
    return wk_fail(WK_ERR_UNSUPPORTED,
                   "this needs an OpenBLAS with LAPACK, such as the package libopenblas0 (the one "
                   "that is loaded has no %s)",
                   missing);
  *lapack = &tables[dtype == WK_FLOAT64];
  return WK_OK;
}
