/* wick.h declares the exchange itself. */
#ifndef WK_TENSOR_DLPACK_H
#define WK_TENSOR_DLPACK_H

#include "tensor/tensor.h"

/* Calls the deleter of a DLManagedTensor, if there is one. Accepts NULL. */
void wk_dlpack_delete(void *managed);

#endif
