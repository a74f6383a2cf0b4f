# The module for the other Luas, from the same core, so that testing them takes no second build.
# `ninja -C build lua5.3` makes build/lua5.3/wick.so, and `ninja -C build luajit` build/luajit/wick.so.
variant_hosts = {}
if meson.is_subproject()
  subdir_done()
endif

foreach name, folder : {'5.3': 'lua5.3', 'jit': 'luajit'}
  headers = dependency(luas[name]['packages'][0], version: luas[name]['version'], required: false)
  if not headers.found()
    continue
  endif
  variant_binding = static_library(
    'binding-' + name,
    binding_sources,
    custom_target(
      input: lua_modules,
      output: folder + '_modules.c',
      command: [python, embed_lua, lua_compilers[name], '@OUTPUT@', 'wk_library_modules', '@INPUT@'],
      depend_files: embed_lua,
    ),
    dependencies: [binding_core, headers.partial_dependency(compile_args: true, includes: true)],
    c_args: binding_args,
    pic: true,
    build_by_default: false,
  )
  variant_hosts += {folder: declare_dependency(link_with: variant_binding, dependencies: headers)}
  variant = shared_module(
    'wick-' + name,
    name_prefix: '',
    link_whole: [variant_binding, libwick.get_static_lib()],
    dependencies: core_deps,
    link_args: [stay_loaded, own_calls],
    build_by_default: false,
  )
  # Meson puts a target only in the folder that mirrors its source, so this is a link to it.
  run_target(
    folder,
    command: ['sh', '-c', 'mkdir -p "$1" && ln -sf "$0" "$1/wick.so"', variant.full_path(), meson.project_build_root() / folder],
    depends: variant,
  )
endforeach
