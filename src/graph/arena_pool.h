/* Arenas that no run is using. Several programs may share a pool, and any thread may use it. */
#ifndef WK_GRAPH_ARENA_POOL_H
#define WK_GRAPH_ARENA_POOL_H

#include "graph/program.h"

typedef struct wk_arena_pool wk_arena_pool;

/* NULL on failure. */
wk_arena_pool *wk_arena_pool_new(wk_heap *heap);
void wk_arena_pool_release(wk_arena_pool *pool);

/* NULL if there is none. */
wk_storage *wk_arena_pool_take(wk_arena_pool *pool);

/* Takes over the reference, unless the pool is full. */
bool wk_arena_pool_keep(wk_arena_pool *pool, wk_storage *arena);

/* Has `program` give up its pool for that of `other`. Either may be running. */
void wk_share_arenas(wk_program *program, wk_program *other);

#endif
