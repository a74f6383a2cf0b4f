/* Calls that a row of the table hands to other ops, because of an option or for speed. */
#ifndef WK_OPS_ELEMENTWISE_VARIANTS_H
#define WK_OPS_ELEMENTWISE_VARIANTS_H

#include "op/op.h"

typedef bool wk_variant_test(const wk_value *args);
typedef wk_status wk_variant_expansion(wk_scope *s, const wk_value *args);

wk_variant_test wk_is_add_variant, wk_is_sub_variant, wk_is_div_variant, wk_is_pow_variant,
    wk_is_clamp_variant, wk_is_gelu_variant, wk_is_silu_variant, wk_is_hardswish_variant,
    wk_is_round_variant, wk_is_where_variant;
wk_variant_expansion wk_expand_add, wk_expand_sub, wk_expand_div, wk_expand_pow, wk_expand_clamp,
    wk_expand_gelu, wk_expand_silu, wk_expand_hardswish, wk_expand_round, wk_expand_where;

#endif
