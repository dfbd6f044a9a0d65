#include "curfew/base/json.h"

enum {
    LONGEST_ESCAPE = sizeof "\\u0000" - 1,
};

static char *write_escape(char *out, unsigned char byte)
{
    if (byte == '"' || byte == '\\')
        return mempcpy(out, (char[]){'\\', (char)byte}, 2);
    if (byte >= 0x80)
        return mempcpy(out, "\\ufffd", LONGEST_ESCAPE);
    const char *hex = "0123456789abcdef";
    return mempcpy(out, (char[]){'\\', 'u', '0', '0', hex[byte >> 4], hex[byte & 15]}, LONGEST_ESCAPE);
}

/* Whether eight bytes need no escape. A byte that does borrows or carries into its top bit in one of these. */
static bool is_plain_word(const char *bytes)
{
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    uint64_t control = word - EACH_BYTE(' '), delete_or_above = (word + EACH_BYTE(1)) | word;
    uint64_t quote = (word ^ EACH_BYTE('"')) - EACH_BYTE(1), backslash = (word ^ EACH_BYTE('\\')) - EACH_BYTE(1);
    return ((control | delete_or_above | quote | backslash) & EACH_BYTE(0x80)) == 0;
}

void json_append_string(struct buffer *out, struct text text)
{
    char *start = buffer_reserve(out, text.length * LONGEST_ESCAPE + 2), *end = start;
    *end++ = '"';
    for (size_t i = 0; i < text.length;) {
        if (i + sizeof(uint64_t) <= text.length && is_plain_word(text.data + i)) {
            end = mempcpy(end, text.data + i, sizeof(uint64_t));
            i += sizeof(uint64_t);
            continue;
        }
        unsigned char byte = (unsigned char)text.data[i];
        if (byte >= ' ' && byte < 0x7f && byte != '"' && byte != '\\') {
            *end++ = text.data[i++];
            continue;
        }
        size_t sequence = byte >= 0x80 ? text_utf8_sequence_length(text_skip(text, i)) : 0;
        end = sequence ? mempcpy(end, text.data + i, sequence) : write_escape(end, byte);
        i += size_max(sequence, 1);
    }
    *end++ = '"';
    buffer_commit(out, (size_t)(end - start));
}
