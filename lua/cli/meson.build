command_modules = files(
  'errors.lua',
  'flags.lua',
  'main.lua',
  'model/bench.lua',
  'model/init.lua',
  'model/inspect.lua',
  'model/run.lua',
  'model/sizes.lua',
)
command_c = files('allocator.c', 'interrupt.c', 'main.c', 'system.c')

subdir('prompt')
subdir('test')

command_sources = [
  command_c,
  custom_target(
    input: command_modules,
    output: 'command_modules.c',
    command: [python, embed_lua, lua_compiler, '@OUTPUT@', 'wk_command_modules', '@INPUT@'],
    depend_files: embed_lua,
  ),
]
command_deps = [libedit]
