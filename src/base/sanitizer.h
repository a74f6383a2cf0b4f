#ifndef WK_BASE_SANITIZER_H
#define WK_BASE_SANITIZER_H

/* Under the address sanitizer small blocks are not reused, which would hide their misuse. */
#ifdef __SANITIZE_ADDRESS__
#define WK_CHECKS_ADDRESSES 1
#elif defined(__has_feature)
#define WK_CHECKS_ADDRESSES __has_feature(address_sanitizer)
#else
#define WK_CHECKS_ADDRESSES 0
#endif

#endif
