#include <stdlib.h>

#include "curfew/base/memory.h"
#include "curfew/config/load.h"
#include "judges.h"

static bool repeats_earlier_path(char *const *paths, size_t index)
{
    for (size_t i = 0; i < index; i++)
        if (strcmp(paths[i], paths[index]) == 0)
            return true;
    return false;
}

void review_files(struct review *review, char *const *paths, size_t count)
{
    review->files.items = allocate_zeroed(count, sizeof(struct config *));
    for (size_t i = 0; i < count; i++) {
        struct config *config =
            repeats_earlier_path(paths, i) ? nullptr : config_examine_file(paths[i], &review->findings);
        if (!config)
            continue;
        review->files.items[review->files.count++] = config;
        warn_of_waste(config, &review->findings);
        warn_of_dead_limits(config, &review->findings);
    }
    find_chain_links(review);
    warn_of_chains(review);
    findings_sort(&review->findings);
}

void review_clear(struct review *review)
{
    for (size_t i = 0; i < review->files.count; i++)
        config_free(review->files.items[i]);
    free(review->files.items);
    findings_clear(&review->findings);
    buffer_clear(&review->links);
}
