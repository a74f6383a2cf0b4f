#include "autograd/hooks.h"

#include <pthread.h>

#include "autograd/recorded.h"
#include "base/fork.h"
#include "generated/ops.h"

typedef struct wk_hook {
  struct wk_hook *_Atomic next;
  wk_callback *callback;
  unsigned removals; /* of the callback, when this was added */
  int output;
} wk_hook;

/* Guards every node's list, since a run on another thread looks for hooks on its parameters. */
static pthread_mutex_t lists = PTHREAD_MUTEX_INITIALIZER;

static void lock(void) {
  wk_delay_forks();
  pthread_mutex_lock(&lists);
}

static void unlock(void) {
  pthread_mutex_unlock(&lists);
  wk_allow_forks();
}

static bool is_removed(const wk_hook *hook) {
  return hook->callback && hook->callback->removals != hook->removals;
}

static void unlink_hook(wk_hook *_Atomic *link) {
  wk_hook *hook = *link;
  *link = hook->next;
  wk_callback_release(hook->callback);
  wk_free(hook);
}

/* Takes the lock and drops the removed hooks. Gives the end of the list. */
static wk_hook *_Atomic *lock_hooks(wk_tape_node *node) {
  lock();
  wk_hook *_Atomic *link = &node->hooks;
  for (wk_hook *hook = *link; hook; hook = *link) {
    if (is_removed(hook))
      unlink_hook(link);
    else
      link = &hook->next;
  }
  return link;
}

void wk_free_hooks(wk_tape_node *node) {
  while (node->hooks) unlink_hook(&node->hooks);
}

/* A view that a compiled call returns gets its history from its base. No pass would come by it for
 * what the call itself did with it, so that is refused beforehand. */
static wk_status check_view(wk_context *ctx, wk_tensor *view, const wk_tape_node *node) {
  const wk_value *args;
  if (wk_recorded_op(node, &args) != &wk_op_as_strided) return WK_OK;
  wk_edge base = node->edges[0];
  if (!base.node || !base.node->class->check_target) return WK_OK;
  wk_tensor **grads = wk_alloc_zeroed(ctx->heap, base.node->output_count, sizeof(wk_tensor *));
  if (!grads) return WK_ERR_MEMORY;
  for (int i = 0; i < base.node->output_count; i++) grads[i] = view;
  wk_status status = base.node->class->check_target(base.node, base.output, grads);
  wk_free(grads);
  return status;
}

wk_status wk_add_hook(wk_context *ctx, wk_tensor *tensor, wk_callback *callback) {
  wk_edge edge;
  WK_TRY(wk_tape_edge(ctx, tensor, &edge));
  if (!edge.node) return wk_fail(WK_ERR_STATE, "the tensor does not require gradients");
  WK_TRY(check_view(ctx, tensor, edge.node));
  wk_hook *hook = wk_alloc(ctx->heap, sizeof *hook);
  if (!hook) return WK_ERR_MEMORY;
  *hook = (wk_hook){.callback = wk_callback_retain(callback),
                    .removals = callback ? callback->removals : 0,
                    .output = edge.output};
  *lock_hooks(edge.node) = hook;
  unlock();
  return WK_OK;
}

bool wk_find_hook(wk_tape_node *node, const wk_callback *callback) {
  lock_hooks(node);
  const wk_hook *hook = node->hooks;
  while (hook && callback && hook->callback != callback) hook = hook->next;
  unlock();
  return hook != NULL;
}

static wk_status replace_gradient(wk_tensor **gradient, wk_tensor *replacement) {
  wk_tensor *old = *gradient;
  WK_REQUIRE(replacement->dtype == old->dtype && wk_same_shape(&replacement->layout, &old->layout),
             "it must return nothing or a tensor like the gradient, %s %s, but returned %s %s",
             wk_dtype_name(old->dtype), WK_SHAPE_OF(old), wk_dtype_name(replacement->dtype),
             WK_SHAPE_OF(replacement));
  *gradient = wk_tensor_retain(replacement);
  wk_tensor_release(old);
  return WK_OK;
}

static wk_status run_hook(wk_context *ctx, const wk_tape_node *node, const wk_hook *hook,
                          wk_tensor **grads) {
  wk_tensor **gradient = &grads[hook->output];
  if (is_removed(hook)) return WK_OK;
  if (node->class->check_target) WK_TRY(node->class->check_target(node, hook->output, grads));
  if (!*gradient) return WK_OK;
  wk_value args[] = {wk_flag(ctx->modes.grad), wk_operand(*gradient)};
  wk_tensors results;
  wk_tensors_init(&results);
  wk_status status =
      wk_call_host(ctx, wk_function(hook->callback), WK_LENGTH(args), args, &results);
  if (status == WK_OK && results.count > 0 && results.items[0])
    status = replace_gradient(gradient, results.items[0]);
  wk_tensors_clear(&results);
  return status;
}

wk_status wk_run_hooks(wk_context *ctx, wk_tape_node *node, wk_tensor **grads) {
  /* A hook may add and remove others, so they run from a copy of the list. */
  WK_ARRAY(wk_hook) due = {0};
  wk_status status = WK_OK;
  lock_hooks(node);
  for (const wk_hook *hook = node->hooks; hook && status == WK_OK; hook = hook->next) {
    status = WK_PUSH(ctx->heap, due, *hook);
    if (status == WK_OK) wk_callback_retain(hook->callback);
  }
  unlock();
  for (int i = 0; i < due.count; i++) {
    if (status == WK_OK) status = run_hook(ctx, node, &due.items[i], grads);
    wk_callback_release(due.items[i].callback);
  }
  wk_free(due.items);
  if (status != WK_OK) wk_prefix_error("in a hook: ");
  return status;
}

wk_status wk_adopt_with_hooks(wk_context *ctx, wk_tensor *tensor, const wk_tensor *source) {
  wk_tape_node *old = (wk_tape_node *)tensor->history, *renewed = NULL;
  if (wk_is_hooked(old) && old->history.leaf == tensor) {
    WK_TRY(wk_tape_node_new(ctx, old->class, old->name, sizeof *old, 0, NULL, 1, &renewed));
    lock();
    renewed->hooks = atomic_exchange(&old->hooks, NULL);
    unlock();
    renewed->history.leaf = tensor;
  }
  wk_tensor_adopt(tensor, source);
  if (renewed) tensor->history = &renewed->history;
  return WK_OK;
}
