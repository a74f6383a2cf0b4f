/* Loading a program for a C host. */
#include "io/messages.h"
#include "io/program_file.h"

static wk_status load(wk_context *ctx, const wk_source *source, wk_program **program) {
  wk_archive archive = {0};
  json_t *structure = NULL;
  wk_status status = wk_archive_read(ctx, source, (wk_reading){.check_version = true}, &archive);
  if (status == WK_OK) status = wk_archive_get_structure(&archive, WK_PROGRAM_KEY, &structure);
  if (status == WK_OK && !structure)
    status = wk_fail(WK_ERR_FORMAT, "it holds tensors, not a program");
  if (status == WK_OK)
    status = wk_program_from_archive(ctx, &archive, structure, &WK_DEFAULT_OPTIONS, program);
  json_decref(structure);
  wk_archive_clear(&archive);
  return status;
}

wk_status wk_program_load(wk_context *ctx, const char *path, wk_program **program) {
  *program = NULL;
  WK_REQUIRE(path, "the path is NULL");
  wk_source source;
  WK_TRY(wk_about_file(path, wk_source_open(path, &source)));
  wk_status status = load(ctx, &source, program);
  wk_source_close(&source);
  return wk_about_file(path, status);
}
