lua_modules = files(
  'init.lua',
  'progress.lua',
)
