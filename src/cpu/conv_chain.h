/* Packed convolutions in a row, done a band of rows at a time, so that what passes between them
 * stays in the cache. The results have the bits that they would have one by one. */
#ifndef WK_CPU_CONV_CHAIN_H
#define WK_CPU_CONV_CHAIN_H

#include "cpu/conv_packed.h"

enum { WK_MOST_CHAINED = 3 };

/* Each link reads the dense target of the one before, and only the last may have a residual. */
typedef struct wk_conv_chain {
  int count, parts;
  int64_t band_rows;                              /* of the last target */
  int64_t bands_at[WK_MOST_CHAINED], part_floats; /* the place for the last link is for scratch */
  wk_packed_conv links[WK_MOST_CHAINED];
} wk_conv_chain;

bool wk_can_chain(const wk_packed_conv *conv);

/* Whether the two are faster in a chain. */
bool wk_chain_pays(const wk_packed_conv *first, const wk_packed_conv *second);

/* Takes `count` and `links`, which are prepared and can be chained, and fills in the rest. */
wk_status wk_conv_chain_prepare(wk_conv_chain *chain, int64_t *scratch_bytes);

/* `data` has an entry for each link, without the sources and targets between them or the scratch.
 */
void wk_conv_chain_run(const wk_conv_chain *chain, const wk_packed_conv_data *data, void *scratch);

#endif
