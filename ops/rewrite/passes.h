/* The passes that name ops. docs/passes.md says what each does. */
#ifndef WK_OPS_REWRITE_PASSES_H
#define WK_OPS_REWRITE_PASSES_H

#include "generated/ops.h"
#include "graph/rewrite.h"

wk_status wk_fuse_attention(wk_rewriter *r, const wk_step *step);
wk_status wk_merge_projections(wk_rewriter *r, const wk_step *step);
wk_status wk_recognise_norms(wk_rewriter *r, const wk_step *step);
wk_status wk_fuse_summed_norms(wk_rewriter *r, const wk_step *step);
wk_status wk_concatenate_in_place(wk_rewriter *r, const wk_step *step);
wk_status wk_find_activations(wk_rewriter *r, const wk_step *step);
wk_status wk_fuse_optimizer_steps(wk_rewriter *r, const wk_step *step);
wk_status wk_fuse_product_bias(wk_rewriter *r, const wk_step *step);
wk_status wk_fuse_product_epilogue(wk_rewriter *r, const wk_step *step);
wk_status wk_fuse_product_layout(wk_rewriter *r, const wk_step *step);
wk_status wk_fuse_product_scale(wk_rewriter *r, const wk_step *step);
wk_status wk_pack_product_weights(wk_rewriter *r, const wk_step *step);
wk_status wk_group_elementwise(wk_rewriter *r, const wk_step *step);

#endif
