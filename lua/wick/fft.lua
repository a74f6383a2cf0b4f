--- Fourier transforms.
return require "wick.op_module" "fft"
