core_sources = files(
  'autograd/engine.c',
  'autograd/op_node.c',
  'autograd/tape.c',
  'autograd/write_node.c',
  'base/context.c',
  'base/heap.c',
  'base/status.c',
  'base/threads.c',
  'op/dispatch.c',
  'op/launch.c',
  'op/registry.c',
  'op/schema.c',
  'op/scope.c',
  'op/value.c',
  'tensor/convert.c',
  'tensor/dtype.c',
  'tensor/layout.c',
  'tensor/loop.c',
  'tensor/sizes.c',
  'tensor/tensor.c',
)

subdir('generated')
subdir('cpu')
