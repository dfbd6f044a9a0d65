#include "curfew/base/random.h"

#include <stdlib.h>

struct random random_from_system(void)
{
    struct random random;
    arc4random_buf(&random.state, sizeof random.state);
    return random;
}
