/* SentencePiece's compiled table of replacements: the size of a double-array trie, the trie, and
 * the strings that it leads to, each ending in a zero byte. */
#ifndef WK_TEXT_CHARSMAP_H
#define WK_TEXT_CHARSMAP_H

#include "text/utf8.h"

/* Decodes the table from base64, and checks it. */
wk_status wk_charsmap_read(wk_span base64, wk_text_buffer *table);

wk_status wk_charsmap_apply(wk_span table, wk_span text, wk_text_buffer *to);

#endif
