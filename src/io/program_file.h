/* Programs in archives. docs/files.md describes the format. */
#ifndef WK_IO_PROGRAM_FILE_H
#define WK_IO_PROGRAM_FILE_H

#include "graph/program.h"
#include "io/archive.h"

enum { WK_MOST_INPUTS = 4096 };

/* Fills an empty archive, which must not outlive the program. `results`, if not NULL, is stored
 * for the language that arranges the outputs. Fails for a program that would not load. */
wk_status wk_program_to_archive(wk_context *ctx, const wk_program *program, json_t *results,
                                wk_archive *archive);

/* Rebuilds a program from the structure under WK_PROGRAM_KEY. The tracer checks every node. */
wk_status wk_program_from_archive(wk_context *ctx, const wk_archive *archive, json_t *structure,
                                  const wk_program_options *options, wk_program **program);

#endif
