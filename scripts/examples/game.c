/* A game loop whose Lua script steers the agents with a neural network:
 *   cc scripts/examples/game.c $(pkg-config --cflags --libs wick-lua) -lm -o game
 *   ./game scripts/examples/game.lua
 * The script sees the game's own array of agents as a tensor, so nothing is copied in or out. */
#include <lauxlib.h>
#include <lualib.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <wick_lua.h>

enum { AGENTS = 100, FRAMES = 300, FRAMES_A_SECOND = 30 };

/* Only floats, so that an array of them is a matrix with a row for each. */
typedef struct agent {
  float goal[2], position[2], velocity[2];
  float thrust[2]; /* the script's part */
} agent;

static agent agents[AGENTS];

static void place_agents(void) {
  for (int i = 0; i < AGENTS; i++) {
    float angle = (float)i;
    agents[i] =
        (agent){.position = {cosf(angle), sinf(angle)}, .goal = {cosf(3 * angle), sinf(2 * angle)}};
  }
}

static void move_agents(void) {
  for (agent *a = agents; a < agents + AGENTS; a++) {
    for (int axis = 0; axis < 2; axis++) {
      a->velocity[axis] += a->thrust[axis] / FRAMES_A_SECOND;
      a->position[axis] += a->velocity[axis] / FRAMES_A_SECOND;
    }
  }
}

static int count_arrivals(void) {
  int count = 0;
  for (const agent *a = agents; a < agents + AGENTS; a++)
    count += hypotf(a->goal[0] - a->position[0], a->goal[1] - a->position[1]) < 0.05F;
  return count;
}

/* The array outlives the Lua state, so it needs no release callback. */
static void push_agents(lua_State *L) {
  int64_t shape[] = {AGENTS, sizeof(agent) / sizeof(float)};
  wk_tensor *tensor;
  if (wk_tensor_borrow(wk_lua_get_context(L), WK_FLOAT32, 2, shape, agents, NULL, NULL, &tensor))
    luaL_error(L, "%s", wk_last_error());
  wk_lua_push(L, tensor);
  wk_tensor_release(tensor);
}

/* The script gets the agents once, and returns the function to call in each frame. */
static int play(lua_State *L) {
  luaL_openlibs(L);
  luaL_requiref(L, "wick", luaopen_wick, 0);
  wk_context_limit_memory(wk_lua_get_context(L), 64 << 20);
  wk_context_limit_threads(wk_lua_get_context(L), 1); /* the other cores are the game's */

  place_agents();
  if (luaL_loadfile(L, lua_touserdata(L, 1)) != LUA_OK) lua_error(L);
  push_agents(L);
  lua_call(L, 1, 1);

  for (int frame = 0; frame <= FRAMES; frame++) {
    if (frame % (2 * FRAMES_A_SECOND) == 0)
      printf("frame %3d: %3d of %d agents at their goals\n", frame, count_arrivals(), AGENTS);
    lua_pushvalue(L, -1);
    lua_call(L, 0, 0);
    move_agents();
  }
  return 0;
}

int main(int argc, char **argv) {
  lua_State *L = argc == 2 ? luaL_newstate() : NULL;
  if (!L) {
    fprintf(stderr, "usage: game SCRIPT\n");
    return EXIT_FAILURE;
  }
  lua_pushcfunction(L, play);
  lua_pushlightuserdata(L, argv[1]);
  bool has_failed = lua_pcall(L, 1, 0, 0) != LUA_OK;
  if (has_failed) fprintf(stderr, "game: %s\n", lua_tostring(L, -1));
  lua_close(L);
  return has_failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
