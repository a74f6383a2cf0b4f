/* Names the format of a file that a reader refuses, since a wrong file is likelier than a damaged
 * one. No reader is chosen by it. */
#ifndef WK_IO_SIGNATURES_H
#define WK_IO_SIGNATURES_H

#include <stdint.h>

enum { WK_SIGNATURE_SIZE = 256 };

/* What a file that starts so seems to be, such as "an HTML page"; or NULL. */
const char *wk_guess_format(const unsigned char *start, int64_t size);

/* The same, but NULL for JSON and for text of no known kind. */
const char *wk_guess_non_json(const unsigned char *start, int64_t size);

#endif
