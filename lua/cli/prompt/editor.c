/* wick.cli.editor: reads a line from the terminal with libedit. keys.lua decides what Tab, Enter,
 * the arrows and a paste do. */
#include <histedit.h>
#include <lauxlib.h>
#include <locale.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "lua/cli/cli.h"
#include "lua/cli/interrupt.h"
#include "lua/cli/prompt/keyboard.h"

enum { MOST_ENTRIES = 2000, TAB_STOP = 8, USUAL_COLUMNS = 80, ON_KEY = 2 };
enum { CONTROL_R = 18, ESCAPE = 27 };

typedef struct binding {
  const char *keys, *command;
} binding;

/* Starts keys that no terminal sends, as it is the quit signal. Escape has a use of its own in vi.
 */
#define PRIVATE "\034"
#define PASTE_START "\033[200~"

/* ~/.editrc can change these. */
static const binding USUAL_KEYS[] = {{"^R", "em-inc-search-prev"},
                                     {"^W", "ed-delete-prev-word"},
                                     {"\033[3~", "ed-delete-next-char"},
                                     {"\033[1~", "ed-move-to-beg"},
                                     {"\033[4~", "ed-move-to-end"},
                                     {"\033[1;5D", "ed-prev-word"},
                                     {"\033[1;5C", "em-next-word"},
                                     {"\033[A", "wick-key"},
                                     {"\033OA", "wick-key"},
                                     {"\033[B", "wick-key"},
                                     {PASTE_START, "wick-key"},
                                     {"\033OB", "wick-key"},
                                     {"\033\n", "wick-new-line"},
                                     {NULL, NULL}};
static const binding FIXED_KEYS[] = {
    {"^I", "wick-key"}, {"^J", "wick-key"}, {PRIVATE "~", "wick-key"}, {NULL, NULL}};

/* libedit runs a command only for a key, so these have private ones. */
static const binding COMMANDS[] = {
    {PRIVATE "1", "ed-newline"},      {PRIVATE "2", "ed-prev-history"},
    {PRIVATE "3", "ed-next-history"}, {PRIVATE "4", "ed-prev-line"},
    {PRIVATE "5", "ed-next-line"},    {NULL, NULL}};

/* A process has one terminal. */
static EditLine *editor;
static History *entries;
static lua_State *reader;
static const char *prompt;
static bool is_dumb, is_cancelled, is_searching;

static const char *current_prompt(EditLine *unused) {
  (void)unused;
  return prompt;
}

static int columns(void) {
  struct winsize size = {0};
  ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
  return size.ws_col ? size.ws_col : USUAL_COLUMNS;
}

/* The row of a place in the line, counted from the prompt's. */
static int row_of(const wchar_t *place) {
  int width = columns(), column = (int)mbstowcs(NULL, prompt, 0), row = 0;
  for (const wchar_t *c = el_wline(editor)->buffer; c < place; c++) {
    int cells = *c == '\t' ? TAB_STOP - column % TAB_STOP : wcwidth(*c) < 0 ? 2 : wcwidth(*c);
    column += cells;
    if (*c != '\n' && column < width) continue;
    row++;
    column = *c != '\n' && *c != '\t' && column > width ? cells : 0;
  }
  return row;
}

static void move_below_line(void) {
  const LineInfoW *line = el_wline(editor);
  for (int rows = row_of(line->lastchar) - row_of(line->cursor); rows >= 0; rows--) putchar('\n');
}

/* Most terminals wrap their text anew when the width changes, which libedit does not expect. */
static void redraw(void) {
  int rows = row_of(el_wline(editor)->cursor);
  if (rows > 0 && !is_dumb) printf("\033[%dA", rows);
  fputs(is_dumb ? "\n" : "\r\033[J", stdout);
  el_resize(editor);
  el_set(editor, EL_REFRESH);
}

/* While we have the terminal, keys come one by one and a paste comes between brackets. */
static void hold_terminal(bool holds) {
  el_set(editor, EL_PREP_TERM, holds);
  if (!is_dumb) fputs(holds ? "\033[?2004h" : "\033[?2004l", stdout);
  fflush(stdout);
}

static void answer_signal(int number) {
  const LineInfoW *line = el_wline(editor);
  if (number == SIGINT) {
    if (line->cursor == line->lastchar) fputs("^C", stdout);
    is_cancelled = true;
  } else if (number == SIGWINCH) {
    redraw();
  } else {
    if (number != SIGCONT) move_below_line();
    hold_terminal(false);
    wk_keyboard_pass_on(number);
    hold_terminal(true);
    el_set(editor, EL_REFRESH);
  }
}

/* Gives a byte, or EOF after Ctrl-C and at the end of input. */
static int next_byte(void) {
  for (size_t count = 0; !is_cancelled && !wk_keyboard_has_ended();) {
    int number = wk_keyboard_signal();
    if (number) answer_signal(number);
    if (number) continue;
    bool has_waited = count > 0; /* and has looked for signals since */
    const char *bytes = wk_keyboard_peek(-1, &count);
    if (!has_waited) continue;
    int byte = (unsigned char)bytes[0];
    if (count >= strlen(PASTE_START) && memcmp(bytes, PASTE_START, strlen(PASTE_START)) == 0) {
      wk_keyboard_skip(strlen(PASTE_START) - 2);
      byte = PRIVATE[0]; /* and then its "~" */
    }
    /* The search swallows the escape that ends it, so an arrow key needs another. */
    if (!(is_searching && byte == ESCAPE && count > 1)) wk_keyboard_skip(1);
    if (byte < ' ' && byte != '\b') is_searching = byte == CONTROL_R;
    return byte;
  }
  return EOF;
}

/* Bytes that the locale cannot decode are dropped. */
static int next_character(EditLine *unused, wchar_t *character) {
  (void)unused;
  mbstate_t state = {0};
  for (int byte; (byte = next_byte()) != EOF;) {
    size_t length = mbrtowc(character, &(char){(char)byte}, 1, &state);
    if (length <= 1) return 1;
    if (length == (size_t)-1) state = (mbstate_t){0};
  }
  return 0;
}

static int call_on_key(lua_State *L) {
  const LineInfo *line = el_line(editor);
  lua_pushlstring(L, line->buffer, line->cursor - line->buffer);
  lua_pushlstring(L, line->cursor, line->lastchar - line->cursor);
  lua_call(L, 3, 1);
  if (!lua_istable(L, 1)) return 0;
  if (lua_getfield(L, 1, "insert") == LUA_TSTRING) el_insertstr(editor, lua_tostring(L, -1));
  if (lua_getfield(L, 1, "list") == LUA_TSTRING) {
    move_below_line();
    puts(lua_tostring(L, -1));
    el_set(editor, EL_REFRESH);
  }
  if (lua_getfield(L, 1, "command") == LUA_TSTRING)
    for (const binding *b = COMMANDS; b->keys; b++)
      if (strcmp(b->command, lua_tostring(L, -1)) == 0) el_push(editor, b->keys);
  return 1;
}

static unsigned char answer_key(EditLine *unused, wint_t last) {
  (void)unused;
  lua_pushcfunction(reader, call_on_key);
  lua_pushvalue(reader, ON_KEY);
  lua_pushfstring(reader, "%c", (int)last);
  int top = lua_gettop(reader) - 3;
  bool has_acted = lua_pcall(reader, 2, LUA_MULTRET, 0) == LUA_OK && lua_gettop(reader) > top;
  lua_settop(reader, top);
  return has_acted ? CC_REFRESH : CC_ERROR;
}

static unsigned char insert_new_line(EditLine *line_editor, wint_t last) {
  (void)last;
  el_insertstr(line_editor, "\n");
  return CC_REFRESH;
}

static void bind_keys(const binding *list) {
  for (; list->keys; list++) el_set(editor, EL_BIND, list->keys, list->command, NULL);
}

/* The editor needs the user's encoding, which would change what Lua's patterns match. Where none is
 * set, the terminal most likely sends UTF-8. Pushes and gives the locale to go back to. */
static const char *enter_locale(lua_State *L) {
  const char *before = lua_pushstring(L, setlocale(LC_CTYPE, NULL));
  const char *name = setlocale(LC_CTYPE, "");
  if (!name || strcmp(name, "C") == 0) setlocale(LC_CTYPE, "C.UTF-8");
  return before;
}

static void start_editor(void) {
  const char *terminal = getenv("TERM");
  is_dumb = !terminal || !terminal[0] || strcmp(terminal, "dumb") == 0;
  HistEvent event;
  history(entries, &event, H_SETSIZE, MOST_ENTRIES);
  history(entries, &event, H_SETUNIQUE, 1);
  el_set(editor, EL_HIST, history, entries);
  el_set(editor, EL_PROMPT, current_prompt);
  el_set(editor, EL_EDITOR, "emacs");
  el_wset(editor, EL_GETCFN, next_character);
  el_wset(editor, EL_ADDFN, L"wick-key", L"Complete, accept, paste or move", answer_key);
  el_wset(editor, EL_ADDFN, L"wick-new-line", L"Insert a line break", insert_new_line);
  bind_keys(USUAL_KEYS);
  el_source(editor, NULL);
  bind_keys(FIXED_KEYS);
  bind_keys(COMMANDS);
  el_set(editor, EL_BIND, "-a", PRIVATE "~", "wick-key", NULL); /* for vi's command mode */
  wk_guard_session();
}

/* read(prompt, on_key) gives a line, false after Ctrl-C, or nil at the end of input.
 * on_key(last byte of the key, text before the cursor, text after it) gives a wick.cli.Reply. */
static int read_line(lua_State *L) {
  prompt = luaL_checkstring(L, 1);
  luaL_checktype(L, ON_KEY, LUA_TFUNCTION);
  reader = L;
  is_cancelled = is_searching = false;
  const char *lua_locale = enter_locale(L);
  /* These wrap only after output that did not end its line, which the prompt would cover. */
  if (!is_dumb) printf("%*s\r\033[K", columns(), "");
  hold_terminal(true);
  wk_keyboard_open(wk_take_interrupted());
  int length = 0;
  const char *line = el_gets(editor, &length);
  if (is_cancelled) move_below_line();
  hold_terminal(false);
  wk_keyboard_close();
  setlocale(LC_CTYPE, lua_locale);

  if (is_cancelled)
    lua_pushboolean(L, false);
  else if (line)
    lua_pushlstring(L, line, length > 0 && line[length - 1] == '\n' ? length - 1 : length);
  else
    lua_pushnil(L);
  return 1;
}

/* peek(seconds), inside on_key, gives bytes that came after the key, or waits so long for some. */
static int peek(lua_State *L) {
  size_t count;
  const char *bytes = wk_keyboard_peek(luaL_checknumber(L, 1), &count);
  lua_pushlstring(L, bytes, count);
  return 1;
}

/* skip(count) drops that many of those bytes. */
static int skip(lua_State *L) {
  wk_keyboard_skip((size_t)luaL_checkinteger(L, 1));
  return 0;
}

/* remember(entry) adds to what the arrows and Ctrl-R find. */
static int remember(lua_State *L) {
  history(entries, &(HistEvent){0}, H_ENTER, luaL_checkstring(L, 1));
  return 0;
}

int wk_open_editor(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"peek", peek}, {"read", read_line}, {"remember", remember}, {"skip", skip}, {NULL, NULL}};
  const char *lua_locale = enter_locale(L);
  if (!entries) entries = history_init();
  if (entries && !editor && (editor = el_init("wick", stdin, stdout, stderr))) start_editor();
  setlocale(LC_CTYPE, lua_locale);
  if (!editor) return luaL_error(L, "cannot start the line editor");
  luaL_newlib(L, functions);
  return 1;
}
