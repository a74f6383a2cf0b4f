/* Reads safetensors. The whole header is checked before any tensor is allocated. */
#include <stdlib.h>

#include "io/archive.h"
#include "io/mapping.h"
#include "io/messages.h"
#include "io/signatures.h"

enum { LENGTH_SIZE = 8, READ_STEP = 64 << 20 };

typedef struct extent {
  const char *name;
  wk_layout layout;
  int64_t begin, end;
} extent;

typedef struct reader {
  wk_context *ctx;
  const wk_source *source;
  wk_reading how;
  wk_archive *archive;
  wk_storage *mapping;
  json_t *header;
  int64_t data_start;
  WK_ARRAY(extent) extents;
} reader;

static wk_status read_header_size(const wk_source *source, bool is_last_resort, int64_t *size) {
  unsigned char start[WK_SIGNATURE_SIZE] = {0};
  int64_t count = wk_min(source->size, sizeof start);
  WK_EXPECT(count > 0, "it is empty");
  WK_TRY(wk_source_read(source, 0, start, count));
  uint64_t stated;
  memcpy(&stated, start, sizeof stated);
  if (count <= LENGTH_SIZE || start[LENGTH_SIZE] != '{' || stated > UINT32_MAX) {
    const char *guess = wk_guess_format(start, count);
    const char *refusal = is_last_resort ? "it is in no format that wick.load reads"
                                         : "it is not a wick or safetensors file";
    WK_EXPECT(!guess || count <= 2, "%s; it looks like %s", refusal, guess);
    WK_EXPECT(count > LENGTH_SIZE, "it is truncated: it has only %" PRId64 " byte%s", count,
              count == 1 ? "" : "s");
    return wk_fail(WK_ERR_FORMAT, "%s", refusal);
  }
  *size = (int64_t)stated;
  WK_EXPECT(*size <= WK_JSON_MOST_BYTES, "its header takes %" PRId64 " bytes; the limit is %d",
            *size, WK_JSON_MOST_BYTES);
  WK_EXPECT(*size <= source->size - LENGTH_SIZE,
            "it is truncated: its header needs %" PRId64 " bytes, and it has %" PRId64,
            LENGTH_SIZE + *size, source->size);
  return WK_OK;
}

static wk_status read_header(reader *r) {
  int64_t size;
  WK_TRY(read_header_size(r->source, r->how.is_last_resort, &size));
  r->data_start = LENGTH_SIZE + size;
  char *text = wk_alloc(r->ctx->heap, size);
  if (!text) return WK_ERR_MEMORY;
  wk_status status = wk_source_read(r->source, LENGTH_SIZE, text, size);
  if (status == WK_OK) status = wk_json_parse(text, size, "its header", &r->header);
  wk_free(text);
  return status;
}

static wk_status take_metadata(reader *r) {
  json_t *metadata = json_object_get(r->header, WK_METADATA_KEY), *value;
  if (!metadata || json_is_null(metadata)) return WK_OK;
  WK_EXPECT(json_is_object(metadata), "its metadata is not a JSON object");
  const char *key;
  json_object_foreach(metadata, key, value) {
    WK_EXPECT(json_is_string(value), "metadata \"%s\" is not a string", WK_SHOWN(key));
  }
  r->archive->metadata = json_incref(metadata);
  return WK_OK;
}

static wk_status parse_dtype(const json_t *json, wk_dtype *dtype) {
  const char *name = wk_json_to_name(json);
  WK_EXPECT(name, "it has no dtype");
  for (int i = 0; i < WK_DTYPE_COUNT; i++) {
    *dtype = (wk_dtype)i;
    if (strcmp(name, wk_safetensors_dtypes[i]) == 0) return WK_OK;
  }
  return wk_fail(WK_ERR_UNSUPPORTED, "wick has no dtype %s", WK_SHOWN(name));
}

static wk_status parse_extent(const json_t *json, extent *e) {
  wk_dtype dtype;
  WK_TRY(parse_dtype(json_object_get(json, "dtype"), &dtype));
  const json_t *sizes = json_object_get(json, "shape");
  const json_t *offsets = json_object_get(json, "data_offsets");
  int64_t shape[WK_MAX_DIMS] = {0}, range[2] = {0}, numel;
  WK_EXPECT(json_array_size(sizes) <= WK_MAX_DIMS, "it has %zu dims; the limit is %d",
            json_array_size(sizes), WK_MAX_DIMS);
  WK_EXPECT(wk_json_to_counts(sizes, shape), "its shape is not a list of sizes");
  WK_EXPECT(json_array_size(offsets) == 2 && wk_json_to_counts(offsets, range) &&
                range[0] <= range[1],
            "its offsets are not a range of bytes");
  wk_layout_contiguous(&e->layout, dtype, (int)json_array_size(sizes), shape);
  if (wk_layout_count(&e->layout, false, &numel) != WK_OK) return WK_ERR_FORMAT;
  e->begin = range[0];
  e->end = range[1];
  WK_EXPECT(numel * wk_dtype_size(dtype) == e->end - e->begin,
            "%s %s needs %" PRId64 " bytes, and its offsets give it %" PRId64, wk_dtype_name(dtype),
            WK_SHAPE_OF(&e->layout), numel * wk_dtype_size(dtype), e->end - e->begin);
  return WK_OK;
}

static wk_status parse_extents(reader *r) {
  size_t count = json_object_size(r->header) - !!json_object_get(r->header, WK_METADATA_KEY);
  WK_EXPECT(count <= WK_MOST_TENSORS, "it has %zu tensors; the limit is %d", count,
            WK_MOST_TENSORS);
  WK_TRY(WK_RESERVE(r->ctx->heap, r->extents, (int)count + 1));
  const char *name;
  json_t *json;
  json_object_foreach(r->header, name, json) {
    if (strcmp(name, WK_METADATA_KEY) == 0) continue;
    extent *e = &r->extents.items[r->extents.count++];
    e->name = name;
    wk_status status = parse_extent(json, e);
    if (status != WK_OK)
      return wk_fail(status, "tensor \"%s\": %s", WK_SHOWN(name), wk_last_error());
  }
  return WK_OK;
}

static int by_place(const void *first, const void *second) {
  const extent *a = first, *b = second;
  if (a->begin != b->begin) return a->begin < b->begin ? -1 : 1;
  return a->end != b->end ? (a->end < b->end ? -1 : 1) : strcmp(a->name, b->name);
}

/* The tensors must tile the data, so together they are never larger than the file. */
static wk_status check_extents(reader *r) {
  int64_t covered = 0, available = r->source->size - r->data_start;
  qsort(r->extents.items, r->extents.count, sizeof(extent), by_place);
  for (int i = 0; i < r->extents.count; i++) {
    const extent *e = &r->extents.items[i];
    WK_EXPECT(e->begin >= covered, "tensors \"%s\" and \"%s\" overlap", WK_SHOWN(e[-1].name),
              WK_SHOWN(e->name));
    WK_EXPECT(e->end <= available,
              "it is truncated: tensor \"%s\" ends at byte %" PRId64
              " of the data, and there are %" PRId64,
              WK_SHOWN(e->name), e->end, available);
    WK_EXPECT(e->begin == covered, "there is a gap before tensor \"%s\"", WK_SHOWN(e->name));
    covered = e->end;
  }
  WK_EXPECT(covered == available, "it has %" PRId64 " stray bytes after its last tensor",
            available - covered);
  return WK_OK;
}

static wk_status read_tensor(reader *r, const extent *e) {
  wk_tensor *tensor;
  int64_t start = r->data_start + e->begin;
  bool maps = r->how.map && wk_can_map(r->source, start, &e->layout);
  WK_TRY(maps ? wk_map_tensor(r->ctx, r->source, &r->mapping, start, &e->layout, &tensor)
              : wk_tensor_make(r->ctx, &e->layout, &tensor));
  uint8_t *data = tensor->data;
  wk_status status = wk_archive_add(r->ctx->heap, r->archive, e->name, tensor, NULL);
  wk_tensor_release(tensor);
  if (status != WK_OK || maps) return status;
  int64_t size = e->end - e->begin;
  for (int64_t done = 0; done < size; done += READ_STEP) {
    WK_TRY(wk_check_interrupt(r->ctx));
    WK_TRY(wk_source_read(r->source, start + done, data + done, wk_min(size - done, READ_STEP)));
  }
  /* Kernels rely on a bool being 0 or 1. */
  for (int64_t i = 0; e->layout.dtype == WK_BOOL && i < size; i++) data[i] = data[i] != 0;
  return WK_OK;
}

static wk_status read_all(reader *r) {
  WK_TRY(read_header(r));
  WK_TRY(take_metadata(r));
  if (r->how.check_version) WK_TRY(wk_archive_check_version(r->archive));
  WK_TRY(parse_extents(r));
  WK_TRY(check_extents(r));
  for (int i = 0; i < r->extents.count; i++) WK_TRY(read_tensor(r, &r->extents.items[i]));
  return WK_OK;
}

wk_status wk_archive_read(wk_context *ctx, const wk_source *source, wk_reading how,
                          wk_archive *archive) {
  reader r = {.ctx = ctx, .source = source, .how = how, .archive = archive};
  wk_status status = read_all(&r);
  wk_storage_release(r.mapping);
  json_decref(r.header);
  wk_free(r.extents.items);
  return status;
}
