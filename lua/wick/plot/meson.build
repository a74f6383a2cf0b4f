lua_modules += files(
  'axis.lua',
  'charts.lua',
  'figure.lua',
  'font.lua',
  'geometry.lua',
  'init.lua',
  'inputs.lua',
  'layout.lua',
  'pictures.lua',
  'raster.lua',
  'svg.lua',
  'terminal.lua',
)
