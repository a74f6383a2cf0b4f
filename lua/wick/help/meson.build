lua_modules += files()
