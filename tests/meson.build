subdir('fuzz')

check = dependency('check', required: false)
if not check.found()
  subdir_done()
endif

# Each is tests/c/NAME_test.c, which defines add_tests().
c_tests = [
  'api',
  'base',
  'conv',
  'gemm',
  'pool',
  'program',
  'random',
]

foreach name : c_tests
  program = executable(name + '_test', 'c/main.c', 'c/' + name + '_test.c', dependencies: [core, check], build_by_default: false)
  test(name, program, suite: 'c', timeout: 300, workdir: meson.current_source_dir())
endforeach

if lua_abi != '5.4'
  subdir_done()
endif

subdir('faults')

# These host Lua. Lua tests run those for overlaps and states, so these are always built.
sanitized = get_option('b_sanitize') == 'none' ? [] : ['-DWK_SANITIZED']
hosts = meson.get_compiler('c').has_header('dlpack/dlpack.h') ? ['dlpack'] : []
foreach name : hosts + ['host', 'interrupt', 'malloc', 'overlap', 'states', 'streams']
  program = executable(name + '_test', 'c/main.c', 'c/' + name + '_test.c', c_args: sanitized, link_with: binding, dependencies: [core, check, lua], build_by_default: name in ['overlap', 'states'])
  test(name, program, suite: 'c', timeout: 300)
endforeach

executable('sandbox_host', 'c/sandbox_host.c', link_with: binding, dependencies: [core, lua])
