/* Every pass, in the default order. Patterns come before the groups that would hide them. */
#include "graph/passes.h"
#include "ops/rewrite/passes.h"

const wk_pass wk_passes[] = {
    {"in_place", .run = wk_separate_overwrites},
    {"dead_code", .run = wk_remove_dead_code},
    {"common_code", .run = wk_merge_common_code},

    {"elementwise_groups", wk_group_elementwise, .backwards = true},

    {"constant_folding", .run = wk_fold_constants},
};
const int wk_pass_count = WK_LENGTH(wk_passes);
