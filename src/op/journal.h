/* What a stretch of eager calls does with storage that is older than it, so that it can be
 * repeated: the version of all that it reads, and the earlier contents of all that it writes. */
#ifndef WK_OP_JOURNAL_H
#define WK_OP_JOURNAL_H

#include "op/op.h"

typedef struct wk_journal_entry {
  wk_storage *storage;
  uint64_t version;
  void *before; /* NULL if it was only read */
} wk_journal_entry;

typedef struct wk_journal {
  struct wk_journal *outer;
  uint64_t era;
  int count, capacity;
  wk_journal_entry *entries;
} wk_journal;

/* Journals nest, and each hears of all that happens until it is closed. */
void wk_journal_open(wk_context *ctx, wk_journal *journal);
void wk_journal_close(wk_context *ctx, wk_journal *journal);
void wk_journal_free(wk_journal *journal);

/* Tells the open journals of a use that is about to happen. */
wk_status wk_journal_note(wk_context *ctx, const wk_storage *storage, bool writes);

#endif
