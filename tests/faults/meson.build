# Lua tests run this host, so it is always built.
wrapped_calls = []
foreach name : ['close', 'fsync', 'linkat', 'open', 'open64', 'rename', 'write']
  wrapped_calls += '-Wl,--wrap=' + name
endforeach

executable(
  'fault_host',
  'host.c',
  'injection.c',
  link_with: binding,
  link_args: wrapped_calls,
  dependencies: [core, lua],
)
