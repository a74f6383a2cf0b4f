/* The process's named counters. Lua knows one by its position. */
#include "base/counters.h"

#include <math.h>

#include "lua/bind/fields.h"
#include "lua/bind/observer.h"

static void push_value(lua_State *L, double value) {
  if (value == floor(value) && fabs(value) <= 0x1p53)
    lua_pushinteger(L, (lua_Integer)value);
  else
    lua_pushnumber(L, value);
}

/* core.counter_named(name) */
static int counter_named(lua_State *L) {
  int count;
  wk_named_counter *counter;
  wk_lua_try(L, "Counter", wk_counter_named(luaL_checkstring(L, 1), &counter));
  lua_pushinteger(L, counter - wk_all_counters(&count) + 1);
  return 1;
}

/* core.change_counter(position, amount, sets) adds or sets, and gives the new value. */
static int change_counter(lua_State *L) {
  int count;
  wk_named_counter *all = wk_all_counters(&count), *counter = &all[wk_lua_check_item(L, 1, count)];
  double amount = luaL_checknumber(L, 2);
  if (lua_toboolean(L, 3))
    counter->value = amount;
  else
    amount = wk_counter_add(counter, amount);
  push_value(L, amount);
  return 1;
}

/* core.counters() gives all values by name. */
static int counters(lua_State *L) {
  int count;
  wk_named_counter *all = wk_all_counters(&count);
  lua_createtable(L, 0, count);
  for (int i = 0; i < count; i++) {
    push_value(L, all[i].value);
    lua_setfield(L, -2, all[i].name);
  }
  return 1;
}

void wk_open_counters(lua_State *L, wk_lua_state *state) {
  static const luaL_Reg FUNCTIONS[] = {{"counter_named", counter_named},
                                       {"change_counter", change_counter},
                                       {"counters", counters},
                                       {NULL, NULL}};
  wk_lua_set_functions(L, state, FUNCTIONS);
}
