#include "curfew/base/json.h"

enum {
    LONGEST_ESCAPE = sizeof "\\u0000" - 1,
};

/* The length of the well-formed UTF-8 sequence that starts with a byte of 0x80 or more (RFC 3629), or 0. */
static size_t utf8_sequence_length(struct text text)
{
    const unsigned char *bytes = (const unsigned char *)text.data;
    size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    if (bytes[0] < 0xc2 || bytes[0] > 0xf4 || text.length < length)
        return 0;
    uint32_t code = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3fU);
    }
    static const uint32_t smallest[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
    return code < smallest[length] || code > 0x10ffff || is_surrogate ? 0 : length;
}

static char *write_escape(char *out, unsigned char byte)
{
    if (byte == '"' || byte == '\\')
        return mempcpy(out, (char[]){'\\', (char)byte}, 2);
    if (byte >= 0x80)
        return mempcpy(out, "\\ufffd", LONGEST_ESCAPE);
    const char *hex = "0123456789abcdef";
    return mempcpy(out, (char[]){'\\', 'u', '0', '0', hex[byte >> 4], hex[byte & 15]}, LONGEST_ESCAPE);
}

void json_append_string(struct buffer *out, struct text text)
{
    char *start = buffer_reserve(out, text.length * LONGEST_ESCAPE + 2), *end = start;
    *end++ = '"';
    for (size_t i = 0; i < text.length;) {
        unsigned char byte = (unsigned char)text.data[i];
        if (byte >= ' ' && byte < 0x7f && byte != '"' && byte != '\\') {
            *end++ = text.data[i++];
            continue;
        }
        size_t sequence = byte >= 0x80 ? utf8_sequence_length(text_skip(text, i)) : 0;
        end = sequence ? mempcpy(end, text.data + i, sequence) : write_escape(end, byte);
        i += size_max(sequence, 1);
    }
    *end++ = '"';
    buffer_commit(out, (size_t)(end - start));
}
