command_modules += files(
  'init.lua',
)
command_c += files('editor.c')
