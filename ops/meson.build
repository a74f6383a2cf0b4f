op_sources = files(
  'autograd/autograd.c',
  'create/fill.c',
  'create/range.c',
  'elementwise/row.c',
  'elementwise/variants.c',
  'index/slice.c',
  'reduce/sum.c',
  'shape/arrange.c',
  'shape/copy.c',
  'shape/reshape.c',
)
