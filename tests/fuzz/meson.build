# docs/files.md says how to build these with libFuzzer. Without it they are tests.
with_libfuzzer = '-fsanitize=fuzzer-no-link' in get_option('c_args')

fuzz_seeds = {
  'idx': files('../fixtures/array.idx', '../fixtures/array.idx.gz'),
  'program': files('../fixtures/program_v1.wick', '../fixtures/training_v1.wick'),
  'value': files('../fixtures/python.safetensors', '../fixtures/value_v1.wick'),
}

foreach name, seeds : fuzz_seeds
  fuzzer = executable(
    'fuzz_' + name,
    name + '.c',
    'loading.c',
    with_libfuzzer ? [] : 'replay.c',
    link_args: with_libfuzzer ? '-fsanitize=fuzzer' : [],
    link_with: binding,
    dependencies: [core, lua],
    build_by_default: false,
  )
  if not with_libfuzzer
    test('fuzz_' + name, fuzzer, args: ['1000', seeds], suite: 'c', timeout: 300)
  endif
endforeach
