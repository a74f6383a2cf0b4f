lua_modules += files(
  'annotations.lua',
  'anomaly.lua',
  'chrome.lua',
  'init.lua',
  'listener.lua',
  'monitor.lua',
  'results.lua',
  'session.lua',
  'summary.lua',
)
