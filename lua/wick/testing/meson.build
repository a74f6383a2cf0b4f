lua_modules += files(
  'compare.lua',
  'derivatives.lua',
  'expected.lua',
  'init.lua',
  'modes.lua',
  'settings.lua',
  'timing.lua',
  'values.lua',
)
