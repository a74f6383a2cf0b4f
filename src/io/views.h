/* Tensors that keep their memory order and their overlaps in a file. Each is described as a view
 * of one of the archive's tensors. */
#ifndef WK_IO_VIEWS_H
#define WK_IO_VIEWS_H

#include "io/archive.h"

typedef struct wk_view {
  const wk_tensor *tensor;
  json_t *json; /* an empty object, to be filled */
  int number;   /* of its value, which names it in the archive; negated for a gradient */
} wk_view;

/* Adds the elements to the archive, which then borrows them. Reorders `views`. */
wk_status wk_views_store(wk_context *ctx, wk_archive *archive, wk_view *views, int count,
                         bool keep_overlaps);

/* A new tensor, with no history. */
wk_status wk_view_load(wk_context *ctx, const wk_archive *archive, json_t *json,
                       wk_tensor **tensor);

#endif
