/* Parts of the messages about files, each of which stays on one line. */
#ifndef WK_IO_MESSAGES_H
#define WK_IO_MESSAGES_H

#include "base/status.h"

/* Fails with "`action`: " and the text for errno. */
void wk_set_system_error(const char *action);
#define wk_system_error(action) (wk_set_system_error(action), WK_ERR_IO)

typedef struct wk_excerpt {
  char text[400];
} wk_excerpt;

/* Text from outside, with control characters escaped and the middle of a long one left out. */
wk_excerpt wk_excerpt_of(const char *text, size_t length);
wk_excerpt wk_excerpt_of_string(const char *text);
#define WK_SHOWN(string) (wk_excerpt_of_string(string).text)

/* Puts the path before the message unless `status` is WK_OK, and gives `status`. */
wk_status wk_about_file(const char *path, wk_status status);

#endif
