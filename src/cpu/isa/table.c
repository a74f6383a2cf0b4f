#include "cpu/cpu.h"

#define QUOTE(word) #word
#define NAME_OF(isa) QUOTE(isa)

const wk_cpu WK_ISA_SYMBOL(wk_cpu) = {
    .name = NAME_OF(WK_ISA),
};
