/* Finding NaNs and infinities in values. */
#ifndef WK_OP_ANOMALY_H
#define WK_OP_ANOMALY_H

#include "op/value.h"

enum { WK_ANOMALY_NAN = 1, WK_ANOMALY_INFINITY = 2 };

/* The bits of those that numbers or tensors among the values hold. */
unsigned wk_anomalies_in(int count, const wk_value *values);

/* As in "a NaN at [2, 1] of float32 [3, 4]", for the first tensor of the list that has one. */
void wk_describe_anomaly(wk_value tensors, unsigned anomaly, char *text, size_t size);

#endif
