// Runs the Lua script that the first argument names. The declarations spare it Lua's headers.
#include <stdint.h>
#include <stdio.h>

typedef struct lua_State lua_State;
lua_State *luaL_newstate(void);
void luaL_openlibs(lua_State *);
int luaL_loadfilex(lua_State *, const char *file, const char *mode);
int lua_pcallk(lua_State *, int arguments, int results, int handler, intptr_t context, void *next);
const char *lua_tolstring(lua_State *, int index, size_t *length);
void lua_close(lua_State *);

int main(int count, char **arguments) {
  lua_State *lua = luaL_newstate();
  luaL_openlibs(lua);
  int failed = count != 2 || luaL_loadfilex(lua, arguments[1], NULL) || lua_pcallk(lua, 0, 0, 0, 0, NULL);
  if (failed) fprintf(stderr, "%s\n", count == 2 ? lua_tolstring(lua, -1, NULL) : "usage: lua SCRIPT");
  lua_close(lua);
  return failed;
}
