/* Functions of the host that see a gradient, and may replace it, once it is complete. */
#ifndef WK_AUTOGRAD_HOOKS_H
#define WK_AUTOGRAD_HOOKS_H

#include "autograd/tape.h"
#include "op/callback.h"

/* Hooks the present value of a tensor that requires gradients. Without a callback, it marks the
 * stand-in of a hooked tensor. */
wk_status wk_add_hook(wk_context *ctx, wk_tensor *tensor, wk_callback *callback);

/* Ends every hook that has been added with this callback. */
static inline void wk_remove_hooks(wk_callback *callback) { callback->removals++; }

/* Whether the node has a hook with this callback, or any if that is NULL. */
bool wk_find_hook(wk_tape_node *node, const wk_callback *callback);

static inline bool wk_is_hooked(wk_tape_node *node) {
  return node && atomic_load_explicit(&node->hooks, memory_order_relaxed) &&
         wk_find_hook(node, NULL);
}

/* `grads` owns the gradients of the node's outputs, and is NULL where none arrived. */
wk_status wk_run_hooks(wk_context *ctx, wk_tape_node *node, wk_tensor **grads);

/* Only for a node that is being destroyed. */
void wk_free_hooks(wk_tape_node *node);

/* wk_tensor_adopt, after which a leaf still has its hooks. */
wk_status wk_adopt_with_hooks(wk_context *ctx, wk_tensor *tensor, const wk_tensor *source);

#endif
