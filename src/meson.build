core_sources = files(
  'base/context.c',
  'base/heap.c',
  'base/status.c',
  'base/threads.c',
)

subdir('cpu')
