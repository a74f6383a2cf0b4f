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

# This one hosts Lua.
host = executable('host_test', 'c/main.c', 'c/host_test.c', link_with: binding, dependencies: [core, check, lua], build_by_default: false)
test('host', host, suite: 'c', timeout: 300)
