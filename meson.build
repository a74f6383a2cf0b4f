project(
  'wick',
  'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=0.61',
  default_options: ['c_std=gnu11', 'warning_level=2', 'optimization=2', 'debug=false', 'b_lundef=false'],
)

cc = meson.get_compiler('c')
python = find_program('python3')

# Fused multiply-adds are written out, so that a result does not depend on the compiler's mood.
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DWK_VERSION="@0@"'.format(meson.project_version()),
  '-fvisibility=hidden',
  '-ffp-contract=off',
  '-fno-math-errno',
  '-Wshadow',
  '-Wvla',
  language: 'c',
)

core_deps = [
  cc.find_library('m'),
  cc.find_library('dl', required: false),
  dependency('threads'),
  dependency('zlib'),
  dependency('jansson'),
  # Only its headers: the library itself is loaded at first use.
  dependency('openblas').partial_dependency(compile_args: true, includes: true),
]
core_includes = include_directories('src', 'src/include', '.')

# Pool workers may outlive lua_close, so the code they run must stay mapped.
stay_loaded = cc.get_supported_link_arguments('-Wl,-z,nodelete')

# The op descriptors are full of addresses, whose relocations take 280 KB unless they are packed.
# The loader of glibc reads that form from 2.36.
compact = []
if cc.get_define('__GLIBC_MINOR__', prefix: '#include <limits.h>').version_compare('>=36')
  compact = cc.get_supported_link_arguments('-Wl,-z,pack-relative-relocs')
endif

subdir('ops')
subdir('src')

libwick = both_libraries(
  'libwick',
  core_sources,
  name_prefix: '',
  soversion: 0,
  include_directories: core_includes,
  dependencies: core_deps,
  link_whole: [isa_libraries, conversions, io_loaders],
  link_args: stay_loaded,
)
core = declare_dependency(
  link_with: libwick.get_static_lib(),
  sources: generated_headers,
  include_directories: core_includes,
  dependencies: core_deps,
)

subdir('lua')

wick_module = shared_module(
  'wick',
  name_prefix: '',
  link_whole: [binding, libwick.get_static_lib()],
  dependencies: core_deps,
  link_args: [stay_loaded, compact],
)
if has_command
  wick_command = executable(
    'wick',
    command_sources,
    link_with: binding,
    dependencies: [core, command_lua, command_deps],
    export_dynamic: true,
  )
endif

# The definitions for editors come from running the command, which a cross build cannot do.
if has_command and not meson.is_cross_build() and get_option('b_sanitize') == 'none'
  custom_target(
    'definitions',
    output: 'luals',
    command: [wick_command, files('scripts/generate/definitions.lua'), '@OUTPUT@'],
    depend_files: definition_sources,
    install: true,
    install_dir: get_option('datadir') / 'wick',
  )
endif

predict_example = executable(
  'predict',
  'scripts/examples/predict.c',
  link_with: libwick.get_shared_lib(),
  include_directories: 'src/include',
  dependencies: dependency('threads'),
)

# For the benchmarks. It measures fused multiply-adds, so here the compiler may make them.
executable(
  'ceiling',
  'scripts/bench/ceiling.c',
  c_args: '-ffp-contract=fast',
  dependencies: dependency('threads'),
)

subdir('tests')
