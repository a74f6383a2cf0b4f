command_sources = files('main.c')
command_deps = []
