/* The contents of a safetensors file: named tensors, and metadata that may hold our structure.
 * docs/files.md describes the format. */
#ifndef WK_IO_ARCHIVE_H
#define WK_IO_ARCHIVE_H

#include "io/json.h"
#include "io/source.h"
#include "tensor/tensor.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "elements are stored as they lie");

enum { WK_FORMAT_VERSION = 1, WK_MOST_TENSORS = 250 * 1000 };

#define WK_METADATA_KEY "__metadata__"
#define WK_VERSION_KEY "wick.format"
#define WK_VALUE_KEY "wick.value"
#define WK_PROGRAM_KEY "wick.program"

typedef struct wk_entry {
  char *name;
  wk_tensor *tensor;
} wk_entry;

/* A zeroed one is empty. After any call, failed or not, wk_archive_clear releases it. */
typedef struct wk_archive {
  WK_ARRAY(wk_entry) entries;
  json_t *places;   /* from names to indices into `entries` */
  json_t *metadata; /* an object of strings, or NULL */
} wk_archive;

void wk_archive_clear(wk_archive *archive);

/* Whether a safetensors file can call a tensor that. */
bool wk_is_tensor_name(const char *name, size_t size);

/* Retains the tensor, under `wish` if that is a free name and otherwise under one like it. */
wk_status wk_archive_add(wk_heap *heap, wk_archive *archive, const char *wish, wk_tensor *tensor,
                         const char **name);

/* NULL if there is none. */
wk_tensor *wk_archive_find(const wk_archive *archive, const char *name);

/* Stores a structure under WK_VALUE_KEY or WK_PROGRAM_KEY, with the format version. */
wk_status wk_archive_set_structure(wk_heap *heap, wk_archive *archive, const char *key,
                                   const json_t *structure);

/* Gives NULL when there is none under that key. The caller releases it. */
wk_status wk_archive_get_structure(const wk_archive *archive, const char *key, json_t **structure);

/* Fails if the metadata is ours but of a version or a kind that this release does not know. */
wk_status wk_archive_check_version(const wk_archive *archive);

typedef struct wk_reading {
  bool check_version;  /* before any tensor is read */
  bool map;            /* the tensors that allow it */
  bool is_last_resort; /* the readers of all other formats have passed the file by */
} wk_reading;

/* Reads into an empty archive. */
wk_status wk_archive_read(wk_context *ctx, const wk_source *source, wk_reading how,
                          wk_archive *archive);

/* Writes to `path`, or if that is NULL to `*bytes`, which the caller frees with wk_free. */
wk_status wk_archive_write(wk_context *ctx, const wk_archive *archive, const char *path,
                           char **bytes, int64_t *size);

/* What safetensors calls each dtype. */
extern const char *const wk_safetensors_dtypes[WK_DTYPE_COUNT];

#endif
