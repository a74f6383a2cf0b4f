command_modules += files(
  'discover.lua',
  'init.lua',
  'json.lua',
  'options.lua',
  'pool.lua',
  'suite.lua',
  'worker.lua',
)
