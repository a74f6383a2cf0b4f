lua_modules += files(
  'compare.lua',
  'derivatives.lua',
  'init.lua',
  'modes.lua',
  'values.lua',
)
