/* Makes the nth request of one kind fail, and counts what is held. */
#ifndef WK_TESTS_INJECTION_H
#define WK_TESTS_INJECTION_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum fault_kind {
  FAULT_NONE,
  FAULT_HEAP,      /* a request to wick's heap */
  FAULT_ALLOCATOR, /* one that the heap passes on to the host's allocator */
  FAULT_LUA,
  FAULT_MALLOC,
  FAULT_DISK, /* a system call that writes, which finds the disk full */
  FAULT_KILL, /* the same, before which the process is killed */
} fault_kind;

typedef struct fault {
  fault_kind kind;
  int64_t nth;
  bool lasts; /* all later requests fail too */
  _Atomic int64_t requests;
} fault;

extern fault injected;
extern _Atomic int64_t heap_blocks, malloc_blocks;
extern bool has_unnamed_files; /* false acts as a file system without O_TMPFILE */
extern const bool can_fail_malloc;

void *allocate_for_lua(void *unused, void *block, size_t old_size, size_t size);
void *allocate_for_heap(void *unused, size_t size);
void release_for_heap(void *unused, void *block, size_t size);

#endif
