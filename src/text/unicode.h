/* What needs Unicode's tables, which are utf8proc's. Call wk_unicode_load before the rest. */
#ifndef WK_TEXT_UNICODE_H
#define WK_TEXT_UNICODE_H

#include "text/utf8.h"

wk_status wk_unicode_load(void);

bool wk_is_space(int32_t point);
bool wk_is_in_word(int32_t point);

/* Where the grapheme cluster that starts at `at` ends. */
int wk_grapheme_end(wk_span text, int at);

/* Character by character, so a final sigma is not special. */
wk_status wk_lowercase(wk_span text, wk_text_buffer *to);

typedef enum wk_normal_form { WK_NFD, WK_NFC, WK_NFKD, WK_NFKC } wk_normal_form;

wk_status wk_normalize(wk_span text, wk_normal_form form, wk_text_buffer *to);

#endif
