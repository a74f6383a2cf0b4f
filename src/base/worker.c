#include "base/worker.h"

#include <stdlib.h>
#include <time.h>

#include "base/fork.h"
#include "base/threads.h"

enum { WAIT_NANOSECONDS = 20 * 1000 * 1000, SECOND = 1000 * 1000 * 1000 };

static pthread_mutex_t registry_lock = PTHREAD_MUTEX_INITIALIZER;
static wk_worker *registry;

static void finish_first(wk_worker *w) {
  wk_job *job = w->first;
  w->first = job->next;
  atomic_store(&job->is_done, true);
  pthread_cond_broadcast(&w->changed);
}

static void *work(void *argument) {
  wk_worker *w = argument;
  pthread_mutex_lock(&w->lock);
  while (w->first || !w->is_stopping) {
    wk_job *job = w->first;
    bool is_cancelled = w->is_stopping;
    if (!job || (job->is_held && !is_cancelled)) {
      pthread_cond_wait(&w->changed, &w->lock);
      continue;
    }
    pthread_mutex_unlock(&w->lock);
    job->run(job, is_cancelled);
    pthread_mutex_lock(&w->lock);
    finish_first(w);
  }
  pthread_mutex_unlock(&w->lock);
  return NULL;
}

/* Takes the lock as held. */
static void wait_briefly(wk_worker *w, wk_job *job) {
  if (job->is_held) {
    job->is_held = false;
    pthread_cond_broadcast(&w->changed);
  }
  struct timespec until;
  clock_gettime(CLOCK_REALTIME, &until);
  until.tv_sec += (until.tv_nsec + WAIT_NANOSECONDS) / SECOND;
  until.tv_nsec = (until.tv_nsec + WAIT_NANOSECONDS) % SECOND;
  pthread_cond_timedwait(&w->changed, &w->lock, &until);
}

static void stop(wk_worker *w) {
  pthread_mutex_lock(&w->lock);
  bool had_thread = w->has_thread;
  w->has_thread = false;
  w->is_stopping = true;
  pthread_cond_broadcast(&w->changed);
  /* Again and again, since a job may take one failure as a reason to try another way. */
  for (; w->first; wait_briefly(w, w->first)) atomic_store(w->interrupt, true);
  pthread_mutex_unlock(&w->lock);
  if (had_thread) pthread_join(w->thread, NULL);
}

/* Libraries that a job is using are about to be torn down. */
static void before_exit(void) {
  pthread_mutex_lock(&registry_lock);
  for (wk_worker *w = registry; w; w = w->next) stop(w);
  pthread_mutex_unlock(&registry_lock);
}

static void before_fork(void) {
  pthread_mutex_lock(&registry_lock);
  for (wk_worker *w = registry; w; w = w->next) {
    pthread_mutex_lock(&w->lock);
    while (w->first) wait_briefly(w, w->first);
  }
}

static void after_fork(void) {
  for (wk_worker *w = registry; w; w = w->next) pthread_mutex_unlock(&w->lock);
  pthread_mutex_unlock(&registry_lock);
}

static void after_fork_in_child(void) {
  for (wk_worker *w = registry; w; w = w->next) {
    w->has_thread = false;
    pthread_cond_init(&w->changed, NULL);
  }
  after_fork();
}

static bool is_process_watched;

static void watch_process(void) {
  wk_watch_for_fork(); /* first, since the jobs that a fork waits for take locks */
  is_process_watched =
      pthread_atfork(before_fork, after_fork, after_fork_in_child) == 0 && atexit(before_exit) == 0;
}

void wk_worker_open(wk_worker *worker, atomic_bool *interrupt) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_process);
  *worker = (wk_worker){.interrupt = interrupt, .is_stopping = !is_process_watched};
  pthread_mutex_init(&worker->lock, NULL);
  pthread_cond_init(&worker->changed, NULL);
  pthread_mutex_lock(&registry_lock);
  worker->next = registry;
  registry = worker;
  pthread_mutex_unlock(&registry_lock);
}

void wk_worker_close(wk_worker *worker) {
  /* Not under the registry's lock, which a fork may hold while it waits for these very jobs. */
  stop(worker);
  pthread_mutex_lock(&registry_lock);
  wk_worker **link = &registry;
  while (*link != worker) link = &(*link)->next;
  *link = worker->next;
  pthread_mutex_unlock(&registry_lock);
  pthread_cond_destroy(&worker->changed);
  pthread_mutex_destroy(&worker->lock);
}

bool wk_worker_wake(wk_worker *worker) {
  pthread_mutex_lock(&worker->lock);
  if (!worker->has_thread && !worker->is_stopping)
    worker->has_thread = wk_start_joinable_thread(&worker->thread, work, worker);
  bool has_thread = worker->has_thread;
  pthread_mutex_unlock(&worker->lock);
  return has_thread;
}

void wk_worker_add(wk_worker *worker, wk_job *job) {
  pthread_mutex_lock(&worker->lock);
  *(worker->first ? &worker->last->next : &worker->first) = job;
  worker->last = job;
  pthread_mutex_unlock(&worker->lock);
  pthread_cond_broadcast(&worker->changed);
}

bool wk_worker_wait(wk_worker *worker, wk_job *job) {
  pthread_mutex_lock(&worker->lock);
  if (!job->is_done) wait_briefly(worker, job);
  pthread_mutex_unlock(&worker->lock);
  return job->is_done;
}
