command_modules += files(
  'commands.lua',
  'compile.lua',
  'complete.lua',
  'folds.lua',
  'history.lua',
  'init.lua',
  'keys.lua',
  'locals.lua',
  'members.lua',
  'show.lua',
  'sources.lua',
  'tokens.lua',
)
command_c += files('editor.c', 'history_file.c', 'keyboard.c')
