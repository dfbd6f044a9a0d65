/* cmocka, with the headers that it expects to come first. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "curfew/base/text.h"

#define assert_text_equal(actual, expected)                                        \
    do {                                                                           \
        struct text found = (actual);                                              \
        if (!text_equal(found, text_from_string(expected)))                        \
            fail_msg("\"%.*s\" is not \"%s\"", TEXT_ARGUMENTS(found), (expected)); \
    } while (0)
