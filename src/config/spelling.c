#include "spelling.h"

#include <stdio.h>

constexpr int LONGEST_COMPARED = 64;
constexpr int STEM_LENGTH = 4;

/* Insertions, deletions, substitutions and swaps of neighbours, ignoring case. */
static size_t edit_distance(struct text a, struct text b)
{
    size_t table[LONGEST_COMPARED + 1][LONGEST_COMPARED + 1];
    for (size_t j = 0; j <= b.length; j++)
        table[0][j] = j;
    for (size_t i = 1; i <= a.length; i++) {
        table[i][0] = i;
        for (size_t j = 1; j <= b.length; j++) {
            size_t best = table[i - 1][j - 1] + (ascii_lower(a.data[i - 1]) != ascii_lower(b.data[j - 1]));
            best = size_min(best, size_min(table[i - 1][j], table[i][j - 1]) + 1);
            if (i > 1 && j > 1 && a.data[i - 1] == b.data[j - 2] && a.data[i - 2] == b.data[j - 1])
                best = size_min(best, table[i - 2][j - 2] + 1);
            table[i][j] = best;
        }
    }
    return table[a.length][b.length];
}

/* As "retries" and "retry" do, or "cert" and "certificate". */
static bool share_stem(struct text a, struct text b)
{
    size_t length = size_min(STEM_LENGTH, size_min(a.length, b.length));
    return length >= STEM_LENGTH - 1 && text_starts_with_nocase(a, text_first(b, length));
}

void spelling_consider(struct spelling *spelling, struct text candidate)
{
    struct text written = spelling->written;
    size_t longer = size_max(written.length, candidate.length);
    if (longer > LONGEST_COMPARED || written.length == 0)
        return;
    size_t distance = edit_distance(written, candidate);
    bool is_near = distance <= (longer + 1) / 3 || share_stem(written, candidate);
    if (is_near && (spelling->nearest.length == 0 || distance < spelling->distance)) {
        spelling->nearest = candidate;
        spelling->distance = distance;
    }
}

struct hint spelling_hint(const struct spelling *spelling)
{
    struct hint hint = {""};
    if (spelling->nearest.length)
        snprintf(hint.string, sizeof hint.string, "; did you mean %s?", quote(spelling->nearest).string);
    return hint;
}
