--- Linear algebra on batches of matrices.
return require "wick.op_module" "linalg"
