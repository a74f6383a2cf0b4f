/* Runs a saved program from several threads, with no Lua:
 *   cc scripts/examples/predict.c -Isrc/include -Lbuild -lwick -pthread -Wl,-rpath,"$PWD/build"
 *   ./a.out fashion_mnist.wick
 * Each thread feeds zeros from a buffer of its own, at a batch size of its own. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <wick.h>

enum { THREADS = 4, LARGEST_ELEMENT = 8 };

typedef struct job {
  wk_program *program;
  int batch;
  bool done;
} job;

static wk_status predict(wk_context *ctx, const job *j) {
  wk_port_info port;
  wk_status status = wk_program_input(j->program, 1, &port);
  if (status != WK_OK) return status;
  size_t count = 1;
  for (int i = 0; i < port.ndim; i++) {
    if (port.shape[i] < 0) port.shape[i] = j->batch;
    count *= port.shape[i];
  }

  /* wick reads the buffer where it lies, and calls free once no tensor needs it. */
  void *buffer = calloc(count, LARGEST_ELEMENT);
  wk_tensor *input = NULL, *output = NULL;
  status = wk_tensor_borrow(ctx, port.dtype, port.ndim, port.shape, buffer, free, buffer, &input);
  if (status != WK_OK) free(buffer);
  if (status == WK_OK) status = wk_program_run(ctx, j->program, &input, 1, &output, 1);
  if (status == WK_OK && wk_tensor_ndim(output) > 0)
    printf("batch %d gives %d rows\n", j->batch, (int)wk_tensor_shape(output)[0]);
  wk_tensor_release(output);
  wk_tensor_release(input);
  return status;
}

/* The program is shared. A context belongs to one thread. */
static void *work(void *argument) {
  job *j = argument;
  wk_context *ctx = NULL;
  j->done = wk_context_new(&ctx) == WK_OK && predict(ctx, j) == WK_OK;
  if (!j->done) fprintf(stderr, "%s\n", wk_last_error());
  wk_context_free(ctx);
  return NULL;
}

int main(int argc, char **argv) {
  wk_context *ctx = NULL;
  wk_program *program = NULL;
  bool loaded = argc == 2 && wk_context_new(&ctx) == WK_OK &&
                wk_program_load(ctx, argv[1], &program) == WK_OK;
  wk_context_free(ctx);
  if (!loaded) {
    fprintf(stderr, "%s\n", argc == 2 ? wk_last_error() : "usage: predict PROGRAM");
    return EXIT_FAILURE;
  }

  job jobs[THREADS];
  pthread_t threads[THREADS];
  int started = 0, done = 0;
  for (; started < THREADS; started++) {
    jobs[started] = (job){program, started + 1, false};
    if (pthread_create(&threads[started], NULL, work, &jobs[started]) != 0) break;
  }
  for (int i = 0; i < started; i++) {
    pthread_join(threads[i], NULL);
    done += jobs[i].done;
  }
  wk_program_release(program);
  return done == THREADS ? EXIT_SUCCESS : EXIT_FAILURE;
}
