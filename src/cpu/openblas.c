#include "cpu/openblas.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>

#include "base/fork.h"

#ifdef __APPLE__
#define LIBRARY "libopenblas.0.dylib"
#else
#define LIBRARY "libopenblas.so.0"
#endif

static wk_openblas table;
static char failure[256];

/* While it loads, OpenBLAS starts a thread for each further processor that the caller may use. */
static void *open_on_one_processor(void) {
#ifdef CPU_COUNT
  cpu_set_t allowed, one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0 &&
      sched_setaffinity(0, sizeof one, &one) == 0) {
    void *library = dlopen(LIBRARY, RTLD_LAZY | RTLD_LOCAL);
    sched_setaffinity(0, sizeof allowed, &allowed);
    return library;
  }
#endif
  return dlopen(LIBRARY, RTLD_LAZY | RTLD_LOCAL);
}

static void *find(const char *name) {
  void *symbol = dlsym(table.library, name);
  if (!symbol) snprintf(failure, sizeof failure, LIBRARY " has no %s", name);
  return symbol;
}

static void load(void) {
  void *hosts_copy = dlopen(LIBRARY, RTLD_LAZY | RTLD_LOCAL | RTLD_NOLOAD);
  table.library = hosts_copy ? hosts_copy : open_on_one_processor();
  if (!table.library) {
    const char *reason = dlerror();
    snprintf(failure, sizeof failure, "%s", reason ? reason : LIBRARY " did not load");
    return;
  }
  table.sgemm = find("cblas_sgemm");
  table.dgemm = find("cblas_dgemm");
  table.sgemv = find("cblas_sgemv");
  table.dgemv = find("cblas_dgemv");
  table.threads = find("openblas_get_num_threads");
  __typeof__(openblas_set_num_threads) *set_threads = find("openblas_set_num_threads");
  if (!failure[0] && !hosts_copy && table.threads() > 1) set_threads(1);
}

wk_status wk_openblas_load(const wk_openblas **blas) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  wk_delay_forks();
  pthread_once(&once, load);
  wk_allow_forks();
  if (failure[0])
    return wk_fail(WK_ERR_UNSUPPORTED,
                   "this needs OpenBLAS: install the package libopenblas0 or openblas (%s)",
                   failure);
  *blas = &table;
  return WK_OK;
}
