/* One GET at a time, through libcurl, which is loaded at first use. Redirects are not followed. */
#ifndef WK_IO_HTTP_H
#define WK_IO_HTTP_H

#include "base/heap.h"

typedef struct wk_http wk_http;

/* What has come since the last step. The pointers last until the next one. */
typedef struct wk_http_news {
  const char *head, *body;
  int head_size, body_size;
  bool is_over;
  const char *redirect; /* the absolute URL that a finished response points to, or NULL */
  const char *failure;  /* why the transfer broke, or NULL */
  bool is_transient;    /* another try might go better */
} wk_http_news;

/* The caller frees `*http`, also after a failure. */
wk_status wk_http_new(wk_heap *heap, const char *url, bool verify, wk_http **http);
void wk_http_free(wk_http *http);

/* Adds a line such as "Accept: text/plain", before the first step. */
wk_status wk_http_add_header(wk_http *http, const char *line);

/* Moves the transfer on, waiting a tenth of a second at most. */
wk_status wk_http_step(wk_http *http, wk_http_news *news);

#endif
