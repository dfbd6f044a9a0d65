#include "fuzzing.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_requests(TEXT(NGHTTP2_CLIENT_MAGIC HTTP2_EMPTY_SETTINGS), (struct text){(const char *)data, size});
    return 0;
}
