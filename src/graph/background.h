/* Running programs on another thread, with the results that calls in the same order would give.
 *
 * A background belongs to one context, and all of these are called on that context's thread. */
#ifndef WK_GRAPH_BACKGROUND_H
#define WK_GRAPH_BACKGROUND_H

#include "graph/program.h"

typedef struct wk_background wk_background;
typedef struct wk_started wk_started;

/* `keep_waiting` is asked every few milliseconds of a wait, which ends if it fails. */
wk_status wk_background_new(wk_context *ctx, wk_status (*keep_waiting)(wk_context *ctx),
                            wk_background **background);

/* Interrupts the pending runs. Gives the failure of an earlier one that nobody has collected. */
wk_status wk_background_free(wk_background *background);

/* Waits for all runs, and collects their failures: gives the first, and counts the rest. */
wk_status wk_background_synchronize(wk_background *background);

/* The context has been given a new place in the random sequence, which pending runs must leave. */
void wk_background_note_seeding(wk_background *background);

/* For tests: runs that are started from now on begin only when something waits for them. */
void wk_background_hold(wk_background *background, bool holds);

/* Fails only if there is no run; a run's own failure comes from wk_started_wait. */
wk_status wk_start(wk_background *background, wk_program *program, wk_tensor *const *inputs,
                   wk_started **run);

bool wk_started_is_ready(wk_started *run);

/* The results are the run's, and last as long as it does. */
wk_status wk_started_wait(wk_started *run, const wk_tensors **results);

/* The run goes on without its caller. Accepts NULL, and a run whose background has gone. */
void wk_started_drop(wk_started *run);

/* Waits for all pending runs, and leaves their failures to be asked for. */
wk_status wk_background_drain(wk_background *b);

#endif
