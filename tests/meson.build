check = dependency('check', required: false)
if not check.found()
  subdir_done()
endif

# Each is tests/c/NAME_test.c, which defines add_tests().
c_tests = [
  'base',
  'conv',
  'gemm',
  'pool',
]

foreach name : c_tests
  program = executable(name + '_test', 'c/main.c', 'c/' + name + '_test.c', dependencies: [core, check], build_by_default: false)
  test(name, program, suite: 'c', timeout: 300)
endforeach
