#include "op/value.h"

static size_t payload_size(const wk_value *value) {
  switch (value->kind) {
  case WK_STRING: return strlen(value->string) + 1;
  case WK_INTS: return value->count * sizeof(int64_t);
  case WK_TENSORS: return value->count * sizeof(wk_tensor *);
  default: return 0;
  }
}

static size_t padded(size_t size) { return (size + 7) & ~(size_t)7; }

int wk_count_tensors(int count, const wk_value *values) {
  int tensors = 0;
  for (int i = 0; i < count; i++) tensors += wk_tensor_count(&values[i]);
  return tensors;
}

uint64_t wk_sum_versions(int count, const wk_value *values) {
  uint64_t sum = 0;
  for (int i = 0; i < count; i++) {
    for (int j = 0; j < wk_tensor_count(&values[i]); j++) {
      const wk_tensor *t = wk_tensor_at(&values[i], j);
      if (t && t->storage) sum += t->storage->version;
    }
  }
  return sum;
}

size_t wk_values_size(int count, const wk_value *values) {
  size_t size = count * sizeof *values;
  for (int i = 0; i < count; i++) size += padded(payload_size(&values[i]));
  return size;
}

wk_value *wk_values_copy(void *memory, int count, const wk_value *values) {
  wk_value *copies = memory;
  char *rest = (char *)(copies + count);
  for (int i = 0; i < count; i++) {
    copies[i] = values[i];
    size_t size = payload_size(&values[i]);
    if (size == 0) continue;
    /* The three pointers share their place in the union. */
    copies[i].string = memcpy(rest, values[i].string, size);
    rest += padded(size);
  }
  return copies;
}
