#include "graph/arena_pool.h"

enum { SLOTS = 16 };

struct wk_arena_pool {
  atomic_int refs;
  _Atomic(wk_storage *) arenas[SLOTS];
};

wk_arena_pool *wk_arena_pool_new(wk_heap *heap) {
  wk_arena_pool *pool = wk_alloc_zeroed(heap, 1, sizeof *pool);
  if (pool) atomic_init(&pool->refs, 1);
  return pool;
}

void wk_arena_pool_release(wk_arena_pool *pool) {
  if (!pool || atomic_fetch_sub(&pool->refs, 1) != 1) return;
  for (int i = 0; i < SLOTS; i++) wk_storage_release(pool->arenas[i]);
  wk_free(pool);
}

wk_storage *wk_arena_pool_take(wk_arena_pool *pool) {
  for (int i = 0; i < SLOTS; i++) {
    wk_storage *arena = atomic_exchange(&pool->arenas[i], NULL);
    if (arena) return arena;
  }
  return NULL;
}

bool wk_arena_pool_keep(wk_arena_pool *pool, wk_storage *arena) {
  for (int i = 0; i < SLOTS; i++) {
    wk_storage *none = NULL;
    if (atomic_compare_exchange_strong(&pool->arenas[i], &none, arena)) return true;
  }
  return false;
}

void wk_share_arenas(wk_program *program, wk_program *other) {
  pthread_mutex_lock(&other->lock);
  wk_arena_pool *shared = other->arenas;
  atomic_fetch_add(&shared->refs, 1);
  pthread_mutex_unlock(&other->lock);

  pthread_mutex_lock(&program->lock);
  wk_arena_pool *own = program->arenas;
  program->arenas = shared;
  pthread_mutex_unlock(&program->lock);
  wk_arena_pool_release(own);
}
