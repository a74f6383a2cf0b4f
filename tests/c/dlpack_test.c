/* A consumer and a producer that know only DLPack's own header. */
#include <dlpack/dlpack.h>
#include <lauxlib.h>
#include <lualib.h>
#include <string.h>

#include "suite.h"
#include "wick_lua.h"

static lua_State *open_lua(void) {
  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  luaL_requiref(L, "wick", luaopen_wick, 1);
  lua_pop(L, 1);
  return L;
}

static void run(lua_State *L, const char *code) {
  ck_assert_msg(luaL_dostring(L, code) == LUA_OK, "%s", lua_tostring(L, -1));
}

static DLManagedTensor *consume(lua_State *L, const char *code) {
  run(L, code);
  DLManagedTensor **capsule = luaL_checkudata(L, -1, WK_LUA_DLPACK), *taken = *capsule;
  *capsule = NULL;
  return taken;
}

static void produce(lua_State *L, DLManagedTensor *managed) {
  *(DLManagedTensor **)lua_newuserdatauv(L, sizeof(void *), 0) = managed;
  luaL_setmetatable(L, WK_LUA_DLPACK);
  lua_setglobal(L, "capsule");
}

static void count_deletion(DLManagedTensor *self) { ++*(int *)self->manager_ctx; }

START_TEST(a_consumer_shares_a_view_and_outlives_the_state) {
  lua_State *L = open_lua();
  DLManagedTensor *taken =
      consume(L, "x = wick.arange(6):reshape(2, 3); return wick.to_dlpack(x[{{}, {2, 3}}]:t())");
  const DLTensor *t = &taken->dl_tensor;
  ck_assert(t->device.device_type == kDLCPU && t->device.device_id == 0 && t->ndim == 2);
  ck_assert_mem_eq(t->shape, ((int64_t[]){2, 2}), 2 * sizeof(int64_t));
  ck_assert_mem_eq(t->strides, ((int64_t[]){1, 3}), 2 * sizeof(int64_t));
  int64_t *first = (int64_t *)((char *)t->data + t->byte_offset);
  first[t->strides[1]] = 40;
  run(L, "assert(x:get(2, 2) == 40); x:add_(1)");
  lua_close(L);
  ck_assert(first[0] == 2 && first[3] == 41);
  taken->deleter(taken);
}

START_TEST(each_dtype_has_its_code_both_ways) {
  enum { BOOL_CODE = 6 }; /* kDLBool, from DLPack 0.8 on */
  static const DLDataType TYPES[] = {
      [WK_BOOL] = {BOOL_CODE, 8, 1},    [WK_UINT8] = {kDLUInt, 8, 1},
      [WK_INT8] = {kDLInt, 8, 1},       [WK_INT16] = {kDLInt, 16, 1},
      [WK_INT32] = {kDLInt, 32, 1},     [WK_INT64] = {kDLInt, 64, 1},
      [WK_FLOAT16] = {kDLFloat, 16, 1}, [WK_BFLOAT16] = {kDLBfloat, 16, 1},
      [WK_FLOAT32] = {kDLFloat, 32, 1}, [WK_FLOAT64] = {kDLFloat, 64, 1},
  };
  wk_context *ctx;
  ASSERT_OK(wk_context_new(&ctx));
  for (int dtype = WK_BOOL; dtype <= WK_FLOAT64; dtype++) {
    wk_tensor *made, *back;
    DLManagedTensor *managed;
    ASSERT_OK(wk_tensor_new(ctx, (wk_dtype)dtype, 0, NULL, &made));
    ASSERT_OK(wk_tensor_to_dlpack(ctx, made, &managed));
    ck_assert_mem_eq(&managed->dl_tensor.dtype, &TYPES[dtype], sizeof *TYPES);
    DLManagedTensor foreign = {.dl_tensor = managed->dl_tensor};
    ASSERT_OK(wk_tensor_from_dlpack(ctx, &foreign, &back));
    ck_assert_int_eq(wk_tensor_dtype(back), dtype);
    ck_assert_ptr_eq(wk_tensor_data(back), wk_tensor_data(made));
    wk_tensor_release(back);
    wk_tensor_release(made);
    managed->deleter(managed);
  }
  wk_context_free(ctx);
}

START_TEST(a_producers_memory_is_used_until_the_last_view_goes) {
  float data[] = {0, 1, 2, 3, 4, 5, 6};
  int deletions = 0;
  DLTensor t = {data, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, (int64_t[]){2, 2}, (int64_t[]){1, 4}, 4};
  DLManagedTensor managed = {t, &deletions, count_deletion};
  lua_State *L = open_lua();
  produce(L, &managed);
  run(L, "local x = wick.from_dlpack(capsule)\n"
         "assert(x:numel() == 4 and x:equal{{1, 5}, {2, 6}})\n"
         "row = x[2]; x, capsule = nil; collectgarbage(); row:mul_(10)");
  ck_assert_mem_eq(data, ((float[]){0, 1, 20, 3, 4, 5, 60}), sizeof data);
  ck_assert_int_eq(deletions, 0);
  run(L, "row:free()");
  ck_assert_int_eq(deletions, 1);

  managed.dl_tensor.strides = NULL;
  produce(L, &managed);
  run(L, "assert(wick.from_dlpack(capsule):equal{{1, 20}, {3, 4}})");
  DLManagedTensor empty = managed;
  empty.dl_tensor.data = NULL, empty.dl_tensor.shape = (int64_t[]){0, 2};
  produce(L, &empty);
  run(L, "assert(wick.from_dlpack(capsule):size(2) == 2)");
  produce(L, &managed); /* and nobody takes it */
  lua_close(L);
  ck_assert_int_eq(deletions, 4);
}

START_TEST(a_refused_tensor_stays_with_its_producer) {
  float data[4] = {0};
  int deletions = 0;
  DLTensor good = {data, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, (int64_t[]){3}, NULL, 0};
  DLTensor bad[] = {good, good, good, good, good, good, good, good, good};
  const char *causes[] = {"device type", "type code", "4 lanes", "at most", "negative size",
                          "negative",    "too many",  "aligned", "not NULL"};
  bad[0].device.device_type = kDLCUDA;
  bad[1].dtype.code = kDLComplex;
  bad[2].dtype.lanes = 4;
  bad[3].ndim = 9;
  bad[4].shape = (int64_t[]){-1};
  bad[5].strides = (int64_t[]){-1};
  bad[6].strides = (int64_t[]){INT64_MAX};
  bad[7].byte_offset = 1;
  bad[8].data = NULL;
  wk_context *ctx;
  wk_tensor *tensor;
  ASSERT_OK(wk_context_new(&ctx));
  for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
    DLManagedTensor managed = {bad[i], &deletions, count_deletion};
    ck_assert(wk_tensor_from_dlpack(ctx, &managed, &tensor) != WK_OK);
    ck_assert_msg(strstr(wk_last_error(), causes[i]), "%s", wk_last_error());
  }
  ck_assert_int_eq(deletions, 0);
  wk_context_free(ctx);
}

void add_tests(TCase *tests) {
  tcase_add_test(tests, a_consumer_shares_a_view_and_outlives_the_state);
  tcase_add_test(tests, each_dtype_has_its_code_both_ways);
  tcase_add_test(tests, a_producers_memory_is_used_until_the_last_view_goes);
  tcase_add_test(tests, a_refused_tensor_stays_with_its_producer);
}
