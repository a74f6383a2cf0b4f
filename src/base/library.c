#include "base/library.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <string.h>

#include "base/fork.h"

static wk_status load(wk_library *library) {
  void *handle = NULL;
  errno = 0;
  for (int i = 0; !handle && i < WK_LENGTH(library->files) && library->files[i]; i++)
    handle = dlopen(library->files[i], RTLD_LAZY | RTLD_LOCAL);
  if (!handle && errno == ENOMEM)
    return wk_fail(WK_ERR_MEMORY, "out of memory while loading %s", library->title);
  if (!handle)
    return wk_fail(WK_ERR_UNSUPPORTED, "this needs %s (%s): install the package %s", library->title,
                   library->files[0], library->packages);
  for (int i = 0; i < library->symbol_count; i++) {
    const wk_symbol *symbol = &library->symbols[i];
    void *address = dlsym(handle, symbol->name);
    if (!address) {
      dlclose(handle);
      return wk_fail(WK_ERR_UNSUPPORTED, "this needs a %s that has %s: update the package %s",
                     library->title, symbol->name, library->packages);
    }
    memcpy((char *)library->table + symbol->offset, &address, sizeof address);
  }
  library->is_loaded = true;
  return WK_OK;
}

wk_status wk_library_load(wk_library *library) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  wk_delay_forks();
  pthread_mutex_lock(&lock);
  wk_status status = library->is_loaded ? WK_OK : load(library);
  pthread_mutex_unlock(&lock);
  wk_allow_forks();
  return status;
}
