command_modules = files(
  'errors.lua',
  'flags.lua',
  'main.lua',
  'model/bench.lua',
  'model/init.lua',
  'model/inspect.lua',
  'model/run.lua',
  'model/sizes.lua',
  'model/text.lua',
  'prompt.lua',
  'test/discover.lua',
  'test/init.lua',
  'test/json.lua',
  'test/options.lua',
  'test/pool.lua',
  'test/suite.lua',
  'test/worker.lua',
)

command_sources = [
  files('allocator.c', 'editor.c', 'main.c', 'system.c'),
  custom_target(
    input: command_modules,
    output: 'command_modules.c',
    command: [python, embed_lua, lua_compiler, '@OUTPUT@', 'wk_command_modules', '@INPUT@'],
    depend_files: embed_lua,
  ),
]
command_deps = [dependency('libedit')]
