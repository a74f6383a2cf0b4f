/* wick.cli.editor: reads a line from the terminal, with editing and history. */
#include <histedit.h>
#include <lauxlib.h>
#include <locale.h>
#include <signal.h>

#include "lua/cli/cli.h"

enum { HISTORY_LINES = 1000 };

/* A process has one terminal. */
static EditLine *editor;
static History *past_lines;
static const char *prompt;
static volatile sig_atomic_t cancelled;

static const char *current_prompt(EditLine *unused) {
  (void)unused;
  return prompt;
}

static void on_interrupt(int number) {
  (void)number;
  cancelled = 1;
}

static bool start_editor(void) {
  if (!past_lines) past_lines = history_init();
  if (past_lines) editor = el_init("wick", stdin, stdout, stderr);
  if (!editor) return false;
  HistEvent event;
  history(past_lines, &event, H_SETSIZE, HISTORY_LINES);
  history(past_lines, &event, H_SETUNIQUE, 1);
  el_set(editor, EL_HIST, history, past_lines);
  el_set(editor, EL_PROMPT, current_prompt);
  el_set(editor, EL_EDITOR, "emacs");
  el_set(editor, EL_SIGNAL, 1);
  el_set(editor, EL_BIND, "^R", "em-inc-search-prev", NULL);
  el_set(editor, EL_BIND, "^W", "ed-delete-prev-word", NULL);
  el_set(editor, EL_BIND, "\033[3~", "ed-delete-next-char", NULL);
  el_source(editor, NULL);
  return true;
}

/* read(prompt) gives a line, false after Ctrl-C, or nil at the end of input. */
static int read_line(lua_State *L) {
  prompt = luaL_checkstring(L, 1);
  /* The editor needs the user's encoding, which would change what Lua's patterns match. */
  const char *lua_locale = lua_pushstring(L, setlocale(LC_CTYPE, NULL));
  setlocale(LC_CTYPE, "");
  struct sigaction catch = {.sa_handler = on_interrupt}, before;
  sigaction(SIGINT, &catch, &before);
  cancelled = 0;
  int length = 0;
  const char *line = editor || start_editor() ? el_gets(editor, &length) : NULL;
  sigaction(SIGINT, &before, NULL);

  if (line && !cancelled) {
    lua_pushlstring(L, line, length > 0 && line[length - 1] == '\n' ? length - 1 : length);
    HistEvent event;
    if (lua_rawlen(L, -1)) history(past_lines, &event, H_ENTER, lua_tostring(L, -1));
  } else if (cancelled) {
    lua_pushboolean(L, false);
  } else {
    lua_pushnil(L);
  }
  setlocale(LC_CTYPE, lua_locale);
  return editor ? 1 : luaL_error(L, "cannot start the line editor");
}

int wk_open_editor(lua_State *L) {
  static const luaL_Reg functions[] = {{"read", read_line}, {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
