/* Exchange with other libraries. The structs restate the binary layout of DLPack's unversioned
 * DLManagedTensor, so that building needs no header; the tests hold them against the real one. */
#include "tensor/dlpack.h"

enum { DEVICE_CPU = 1, DEVICE_PINNED = 3 };
enum { KIND_INT = 0, KIND_UINT = 1, KIND_FLOAT = 2, KIND_BFLOAT = 4, KIND_BOOL = 6 };

typedef struct DLManagedTensor {
  char *data;
  int32_t device_type, device_id, ndim;
  uint8_t kind, bits;
  uint16_t lanes;
  int64_t *shape, *strides;
  uint64_t byte_offset;
  void *manager;
  void (*deleter)(struct DLManagedTensor *self);
} managed_tensor;

static const uint8_t KINDS[WK_DTYPE_COUNT] = {
    [WK_BOOL] = KIND_BOOL,     [WK_UINT8] = KIND_UINT,      [WK_INT8] = KIND_INT,
    [WK_INT16] = KIND_INT,     [WK_INT32] = KIND_INT,       [WK_INT64] = KIND_INT,
    [WK_FLOAT16] = KIND_FLOAT, [WK_BFLOAT16] = KIND_BFLOAT, [WK_FLOAT32] = KIND_FLOAT,
    [WK_FLOAT64] = KIND_FLOAT,
};

typedef struct exported {
  managed_tensor managed;
  wk_layout layout;
  wk_storage *storage;
} exported;

static void delete_exported(managed_tensor *managed) {
  exported *self = managed->manager;
  wk_storage_release(self->storage);
  wk_free(self);
}

void wk_dlpack_delete(void *managed) {
  managed_tensor *self = managed;
  if (self && self->deleter) self->deleter(self);
}

wk_status wk_tensor_to_dlpack(wk_context *ctx, const wk_tensor *tensor, managed_tensor **managed) {
  WK_REQUIRE(tensor && tensor->storage && !tensor->trace, "the tensor has no data");
  exported *self = wk_alloc(ctx->heap, sizeof *self);
  if (!self) return WK_ERR_MEMORY;
  self->layout = tensor->layout;
  self->storage = wk_storage_retain(tensor->storage);
  self->storage->borrowed = true; /* from now on it may change, or come back, unseen */
  self->managed = (managed_tensor){.data = tensor->data,
                                   .device_type = DEVICE_CPU,
                                   .ndim = tensor->ndim,
                                   .kind = KINDS[tensor->dtype],
                                   .bits = (uint8_t)(8 * wk_dtype_size(tensor->dtype)),
                                   .lanes = 1,
                                   .shape = self->layout.shape,
                                   .strides = self->layout.stride,
                                   .manager = self,
                                   .deleter = delete_exported};
  *managed = &self->managed;
  return WK_OK;
}

static wk_status find_dtype(const managed_tensor *from, wk_dtype *dtype) {
  for (int i = 0; i < WK_DTYPE_COUNT && from->lanes == 1; i++) {
    *dtype = (wk_dtype)i;
    if (KINDS[i] == from->kind && 8 * wk_dtype_size(*dtype) == from->bits) return WK_OK;
  }
  return wk_fail(WK_ERR_UNSUPPORTED, "no dtype has DLPack's type code %d, %d bits and %d lanes",
                 from->kind, from->bits, from->lanes);
}

static wk_status read_layout(const managed_tensor *from, wk_layout *layout) {
  wk_dtype dtype = WK_FLOAT32;
  int64_t numel, span = 1;
  WK_TRY(find_dtype(from, &dtype));
  WK_TRY(wk_check_rank(from->ndim));
  WK_REQUIRE(from->shape || from->ndim == 0, "shape is NULL");
  wk_layout_contiguous(layout, dtype, from->ndim, from->shape);
  WK_TRY(wk_layout_count(layout, false, &numel));
  for (int i = 0; from->strides && numel > 0 && i < from->ndim; i++) {
    if (layout->shape[i] == 1) continue;
    int64_t stride = layout->stride[i] = from->strides[i];
    WK_REQUIRE(stride >= 0, "strides must not be negative; have the producer make a copy");
    span = wk_size_add(span, wk_size_mul(layout->shape[i] - 1, stride));
    WK_REQUIRE(span <= WK_LARGEST_SIZE, "these strides span too many elements");
  }
  return WK_OK;
}

wk_status wk_tensor_from_dlpack(wk_context *ctx, managed_tensor *managed, wk_tensor **tensor) {
  WK_REQUIRE(managed, "the DLPack tensor is NULL");
  if (managed->deleter == delete_exported) { /* one storage lets the tape see writes to either */
    const exported *own = managed->manager;
    WK_TRY(wk_tensor_over(ctx, own->storage, &own->layout, tensor));
    delete_exported(managed);
    return WK_OK;
  }
  if (managed->device_type != DEVICE_CPU && managed->device_type != DEVICE_PINNED)
    return wk_fail(WK_ERR_UNSUPPORTED, "DLPack's device type %d is not the processor's memory",
                   managed->device_type);
  wk_layout layout;
  WK_TRY(read_layout(managed, &layout));
  int64_t span = wk_layout_span(&layout);
  if (span == 0) { /* its pointer may be anything */
    WK_TRY(wk_tensor_make(ctx, &layout, tensor));
    wk_dlpack_delete(managed);
    return WK_OK;
  }
  char *first = managed->data ? managed->data + managed->byte_offset : NULL;
  WK_TRY(wk_tensor_borrow(ctx, layout.dtype, 1, &span, first, wk_dlpack_delete, managed, tensor));
  (*tensor)->layout = layout;
  return wk_layout_count(&layout, false, &(*tensor)->numel);
}
