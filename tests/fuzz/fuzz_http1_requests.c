#include "fuzzing.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_requests(TEXT(""), (struct text){(const char *)data, size});
    return 0;
}
