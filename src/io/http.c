#include "io/http.h"

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/library.h"
#include "io/signals.h"

// clang-format off
#define FUNCTIONS(X)                                                                               \
  X(curl_easy_cleanup) X(curl_easy_getinfo) X(curl_easy_init) X(curl_easy_setopt)                  \
  X(curl_easy_strerror) X(curl_global_init) X(curl_multi_add_handle) X(curl_multi_cleanup)         \
  X(curl_multi_info_read) X(curl_multi_init) X(curl_multi_perform) X(curl_multi_poll)              \
  X(curl_multi_remove_handle) X(curl_multi_strerror) X(curl_slist_append) X(curl_slist_free_all)
// clang-format on

static struct functions { FUNCTIONS(WK_LIBRARY_MEMBER) } lib;
#define SYMBOL(name) WK_LIBRARY_SYMBOL(struct functions, name)
static const wk_symbol SYMBOLS[] = {FUNCTIONS(SYMBOL)};
static wk_library library = {.title = "libcurl",
                             .packages = "libcurl4 or curl",
                             .files = {"libcurl.so.4", "libcurl-gnutls.so.4", "libcurl.4.dylib"},
                             .symbols = SYMBOLS,
                             .symbol_count = WK_LENGTH(SYMBOLS),
                             .table = &lib};

/* curl.h has a macro of this name. */
#define SET(http, option, value) (lib.curl_easy_setopt)((http)->easy, option, value)

enum { STEP_MILLISECONDS = 100 };

typedef struct inbox {
  wk_http *http;
  WK_ARRAY(char) bytes;
} inbox;

struct wk_http {
  wk_heap *heap;
  CURL *easy;
  CURLM *multi;
  struct curl_slist *headers;
  bool is_started;
  wk_status status; /* of the callbacks */
  inbox head, body;
  char reason[CURL_ERROR_SIZE];
};

static wk_status out_of_memory(void) { return wk_fail(WK_ERR_MEMORY, "out of memory in libcurl"); }

static size_t receive(char *bytes, size_t item_size, size_t count, void *to) {
  inbox *box = to;
  size_t size = item_size * count;
  if (size == 0) return 0;
  if (WK_RESERVE(box->http->heap, box->bytes, (int64_t)size) != WK_OK) {
    box->http->status = WK_ERR_MEMORY;
    return 0;
  }
  memcpy(box->bytes.items + box->bytes.count, bytes, size);
  box->bytes.count += (int)size;
  return size;
}

static const char *variable(const char *name) {
  const char *value = getenv(name);
  return value && value[0] ? value : NULL;
}

/* The curl command reads these, but the library does not. */
static void trust_as_told(wk_http *http) {
  const char *file = variable("CURL_CA_BUNDLE"), *folder = variable("SSL_CERT_DIR");
  if (!file) file = variable("SSL_CERT_FILE");
  if (file) SET(http, CURLOPT_CAINFO, file), SET(http, CURLOPT_PROXY_CAINFO, file);
  if (folder) SET(http, CURLOPT_CAPATH, folder), SET(http, CURLOPT_PROXY_CAPATH, folder);
}

static void start_library(void) { lib.curl_global_init(CURL_GLOBAL_DEFAULT); }

wk_status wk_http_new(wk_heap *heap, const char *url, bool verify, wk_http **result) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  WK_TRY(wk_library_load(&library));
  pthread_once(&once, start_library);
  wk_http *http = *result = wk_alloc_zeroed(heap, 1, sizeof *http);
  if (!http) return WK_ERR_MEMORY;
  http->heap = heap;
  http->head.http = http->body.http = http;
  http->easy = lib.curl_easy_init();
  http->multi = lib.curl_multi_init();
  if (!http->easy || !http->multi) return out_of_memory();
  if (SET(http, CURLOPT_URL, url) != CURLE_OK)
    return wk_fail(WK_ERR_ARGUMENT, "the URL is too long");
  SET(http, CURLOPT_NOSIGNAL, 1L);
  SET(http, CURLOPT_USERAGENT, "wick/" WK_VERSION);
  SET(http, CURLOPT_ERRORBUFFER, http->reason);
  SET(http, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  SET(http, CURLOPT_HEADERFUNCTION, receive);
  SET(http, CURLOPT_HEADERDATA, &http->head);
  SET(http, CURLOPT_WRITEFUNCTION, receive);
  SET(http, CURLOPT_WRITEDATA, &http->body);
  SET(http, CURLOPT_SSL_VERIFYPEER, verify ? 1L : 0L);
  SET(http, CURLOPT_SSL_VERIFYHOST, verify ? 2L : 0L);
  trust_as_told(http);
  return WK_OK;
}

wk_status wk_http_add_header(wk_http *http, const char *line) {
  struct curl_slist *longer = lib.curl_slist_append(http->headers, line);
  if (!longer) return out_of_memory();
  http->headers = longer;
  SET(http, CURLOPT_HTTPHEADER, longer);
  return WK_OK;
}

static bool is_transient(CURLcode code) {
  static const CURLcode CODES[] = {CURLE_COULDNT_RESOLVE_PROXY,
                                   CURLE_COULDNT_RESOLVE_HOST,
                                   CURLE_COULDNT_CONNECT,
                                   CURLE_SSL_CONNECT_ERROR,
                                   CURLE_OPERATION_TIMEDOUT,
                                   CURLE_GOT_NOTHING,
                                   CURLE_PARTIAL_FILE,
                                   CURLE_SEND_ERROR,
                                   CURLE_RECV_ERROR,
                                   CURLE_HTTP2,
                                   CURLE_HTTP2_STREAM};
  for (int i = 0; i < WK_LENGTH(CODES); i++)
    if (CODES[i] == code) return true;
  return false;
}

static CURLMcode advance(wk_http *http) {
  CURLMcode code = http->is_started
                       ? lib.curl_multi_poll(http->multi, NULL, 0, STEP_MILLISECONDS, NULL)
                       : lib.curl_multi_add_handle(http->multi, http->easy);
  http->is_started = true;
  if (code != CURLM_OK) return code;
  int running;
  sigset_t before = wk_hold_write_signals();
  code = lib.curl_multi_perform(http->multi, &running);
  wk_drop_write_signals(&before, true);
  return code;
}

wk_status wk_http_step(wk_http *http, wk_http_news *news) {
  http->head.bytes.count = http->body.bytes.count = 0;
  CURLMcode code = advance(http);
  WK_TRY(http->status);
  if (code != CURLM_OK) return wk_fail(WK_ERR_IO, "libcurl: %s", lib.curl_multi_strerror(code));
  *news = (wk_http_news){.head = http->head.bytes.items,
                         .body = http->body.bytes.items,
                         .head_size = http->head.bytes.count,
                         .body_size = http->body.bytes.count};
  int others;
  const CURLMsg *end = lib.curl_multi_info_read(http->multi, &others);
  if (!end) return WK_OK;
  news->is_over = true;
  CURLcode result = end->data.result;
  if (result == CURLE_OK)
    (lib.curl_easy_getinfo)(http->easy, CURLINFO_REDIRECT_URL, &news->redirect);
  else
    news->failure = http->reason[0] ? http->reason : lib.curl_easy_strerror(result);
  news->is_transient = is_transient(result);
  return WK_OK;
}

void wk_http_free(wk_http *http) {
  if (!http) return;
  sigset_t before = wk_hold_write_signals();
  if (http->is_started) lib.curl_multi_remove_handle(http->multi, http->easy);
  lib.curl_easy_cleanup(http->easy);
  lib.curl_multi_cleanup(http->multi);
  wk_drop_write_signals(&before, true);
  lib.curl_slist_free_all(http->headers);
  wk_free(http->head.bytes.items);
  wk_free(http->body.bytes.items);
  wk_free(http);
}
