/* Making a program. Between begin and end, every op call on the context is checked and recorded,
 * and none runs; its results are symbolic tensors. */
#ifndef WK_GRAPH_TRACE_H
#define WK_GRAPH_TRACE_H

#include "graph/program.h"

typedef struct wk_trace wk_trace;

wk_status wk_trace_begin(wk_context *ctx, const wk_program_options *options, wk_trace **trace);

/* Begins a block of the trace under way. It captures nothing: an outer tensor that it uses becomes
 * its next input, and is added to `shared`, for the node to pass as an operand. */
wk_status wk_trace_begin_block(wk_context *ctx, wk_tensors *shared, wk_trace **trace);

/* Makes the tensors that earlier blocks have put in `shared` the next inputs. */
wk_status wk_trace_take_shared(wk_trace *trace);

/* Always call it, innermost trace first. It accepts NULL. */
void wk_trace_end(wk_trace *trace);

/* The size that stands for the free dimension of this name. */
wk_status wk_trace_free_size(wk_trace *trace, const char *name, int64_t *size);

/* Both add an input and give its symbolic tensor, which the trace owns. */
wk_status wk_trace_input(wk_trace *trace, const char *name, wk_dtype dtype, int ndim,
                         const int64_t *shape, wk_tensor **symbolic);
wk_status wk_trace_input_like(wk_trace *trace, const char *name, const wk_tensor *example,
                              wk_tensor **symbolic);

wk_status wk_trace_output(wk_trace *trace, const char *name, wk_tensor *tensor);

/* Gives the program, to which nothing more can be added. */
wk_status wk_trace_finish(wk_trace *trace, wk_program **program);

#endif
