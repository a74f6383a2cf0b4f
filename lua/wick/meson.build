lua_modules = files(
  'arguments.lua',
  'gradients.lua',
  'init.lua',
  'overloads.lua',
  'printing.lua',
  'progress.lua',
  'tensor.lua',
  'watch.lua',
)
