#ifndef WK_TESTS_SUITE_H
#define WK_TESTS_SUITE_H

#include <check.h>

#include "wick.h"

#define ASSERT_OK(call) ck_assert_msg((call) == WK_OK, "%s: %s", #call, wk_last_error())

/* Each test file adds its tests here. */
void add_tests(TCase *tests);

#endif
