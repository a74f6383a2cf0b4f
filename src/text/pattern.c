#include "text/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/library.h"

#define FUNCTIONS(X)                                                                               \
  X(pcre2_code_free_8)                                                                             \
  X(pcre2_compile_8)                                                                               \
  X(pcre2_compile_context_create_8)                                                                \
  X(pcre2_compile_context_free_8)                                                                  \
  X(pcre2_general_context_create_8)                                                                \
  X(pcre2_general_context_free_8)                                                                  \
  X(pcre2_get_error_message_8)                                                                     \
  X(pcre2_get_ovector_pointer_8)                                                                   \
  X(pcre2_jit_compile_8)                                                                           \
  X(pcre2_match_8)                                                                                 \
  X(pcre2_match_context_create_8)                                                                  \
  X(pcre2_match_context_free_8)                                                                    \
  X(pcre2_match_data_create_8)                                                                     \
  X(pcre2_match_data_free_8)                                                                       \
  X(pcre2_set_heap_limit_8)                                                                        \
  X(pcre2_set_match_limit_8)

static struct table { FUNCTIONS(WK_LIBRARY_MEMBER) } lib;

/* An honest pattern may step back over all that is left of the text, a few times. */
enum { LEAST_STEPS = 10000, STEPS_PER_BYTE = 16, MOST_KIBIBYTES = 64 << 10 };

struct wk_pattern {
  wk_heap *heap;
  bool lacked_memory;
  pcre2_general_context *memory;
  pcre2_code *code;
  pcre2_match_context *limits;
  pcre2_match_data *found;
};

static wk_status load(void) {
#define SYMBOL(name) WK_LIBRARY_SYMBOL(struct table, name)
  static const wk_symbol SYMBOLS[] = {FUNCTIONS(SYMBOL)};
  static wk_library library = {
      .title = "PCRE2",
      .packages = "libpcre2-8-0 or pcre2",
      .files = {"libpcre2-8.so.0", "libpcre2-8.0.dylib"},
      .symbols = SYMBOLS,
      .symbol_count = WK_LENGTH(SYMBOLS),
      .table = &lib,
  };
  return wk_library_load(&library);
}

static void *allocate(size_t size, void *owner) {
  wk_pattern *pattern = owner;
  void *block = wk_alloc(pattern->heap, size);
  pattern->lacked_memory |= !block;
  return block;
}

static void release(void *block, void *owner) {
  (void)owner;
  wk_free(block);
}

static wk_status fail(wk_pattern *pattern, const char *what, int code) {
  if (pattern->lacked_memory) return wk_fail(WK_ERR_MEMORY, "out of memory");
  PCRE2_UCHAR cause[200] = "";
  lib.pcre2_get_error_message(code, cause, sizeof cause);
  return wk_fail(WK_ERR_FORMAT, "%s: %s", what, (const char *)cause);
}

wk_status wk_pattern_new(wk_heap *heap, wk_span source, wk_pattern **pattern) {
  WK_TRY(load());
  wk_pattern *p = *pattern = wk_alloc_zeroed(heap, 1, sizeof *p);
  if (!p) return WK_ERR_MEMORY;
  p->heap = heap;
  if (!(p->memory = lib.pcre2_general_context_create(allocate, release, p)) ||
      !(p->limits = lib.pcre2_match_context_create(p->memory)) ||
      !(p->found = lib.pcre2_match_data_create(1, p->memory)))
    return WK_ERR_MEMORY;
  lib.pcre2_set_heap_limit(p->limits, MOST_KIBIBYTES);

  pcre2_compile_context *compiling = lib.pcre2_compile_context_create(p->memory);
  if (!compiling) return WK_ERR_MEMORY;
  const uint32_t options = PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C;
  int code;
  PCRE2_SIZE offset;
  p->code = lib.pcre2_compile(source.bytes, source.size, options, &code, &offset, compiling);
  lib.pcre2_compile_context_free(compiling);
  if (!p->code) return fail(p, "a pattern does not compile", code);
  /* Where this fails, as when the host forbids new machine code, the pattern is interpreted. */
  lib.pcre2_jit_compile(p->code, PCRE2_JIT_COMPLETE);
  return WK_OK;
}

void wk_pattern_free(wk_pattern *pattern) {
  if (!pattern) return;
  lib.pcre2_match_data_free(pattern->found);
  lib.pcre2_match_context_free(pattern->limits);
  lib.pcre2_code_free(pattern->code);
  lib.pcre2_general_context_free(pattern->memory);
  wk_free(pattern);
}

static wk_status find(wk_pattern *p, wk_span text, int from, wk_match *match) {
  int64_t steps = LEAST_STEPS + STEPS_PER_BYTE * (int64_t)(text.size - from);
  lib.pcre2_set_match_limit(p->limits, wk_min(steps, INT32_MAX));
  p->lacked_memory = false;
  int code = lib.pcre2_match(p->code, text.bytes, text.size, from, PCRE2_NO_UTF_CHECK, p->found,
                             p->limits);
  if (code == PCRE2_ERROR_JIT_STACKLIMIT)
    code = lib.pcre2_match(p->code, text.bytes, text.size, from, PCRE2_NO_UTF_CHECK | PCRE2_NO_JIT,
                           p->found, p->limits);
  *match = WK_NO_MATCH;
  if (code == PCRE2_ERROR_NOMATCH) return WK_OK;
  if (code < 0) return fail(p, "a pattern of the tokenizer gave up on this text", code);
  const PCRE2_SIZE *ends = lib.pcre2_get_ovector_pointer(p->found);
  if (ends[0] < (size_t)from || ends[1] < ends[0])
    return wk_fail(WK_ERR_FORMAT, "a pattern of the tokenizer matches backwards");
  *match = (wk_match){(int)ends[0], (int)ends[1]};
  return WK_OK;
}

wk_status wk_pattern_next(wk_pattern *pattern, wk_span text, wk_match *match) {
  int last_stop = match->stop;
  *match = WK_NO_MATCH;
  if (last_stop == text.size) return WK_OK;
  WK_TRY(find(pattern, text, wk_max(last_stop, 0), match));
  if (last_stop < 0 || match->stop != last_stop) return WK_OK;
  return find(pattern, text, last_stop + wk_utf8_width(text.bytes[last_stop]), match);
}
