lua_modules += files('init.lua')
