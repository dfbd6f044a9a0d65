#include "curfew/base/json.h"

constexpr int LONGEST_ESCAPE = sizeof "\\u0000" - 1;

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
static bool is_plain_word(uint64_t word)
{
    uint64_t control = word - EACH_BYTE(' '), delete_or_above = (word + EACH_BYTE(1)) | word;
    uint64_t quote = (word ^ EACH_BYTE('"')) - EACH_BYTE(1), backslash = (word ^ EACH_BYTE('\\')) - EACH_BYTE(1);
    return ((control | delete_or_above | quote | backslash) & EACH_BYTE(0x80)) == 0;
}

static bool is_plain(struct text text)
{
    for (size_t i = 0; i + sizeof(uint64_t) < text.length; i += sizeof(uint64_t))
        if (!is_plain_word(word_at(text.data + i)))
            return false;
    return text.length == 0 || is_plain_word(text_last_word(text));
}

static char *write_escaped(char *end, struct text text)
{
    for (size_t length; text.length; text = text_skip(text, size_max(length, 1))) {
        unsigned char byte = (unsigned char)text.data[0];
        length = byte >= 0x80 ? text_utf8_sequence_length(text) : is_plain_word(EACH_BYTE(byte));
        end = length ? text_copy(end, text_first(text, length)) : write_escape(end, byte);
    }
    return end;
}

void json_append_string(struct buffer *out, struct text text)
{
    bool needs_escapes = !is_plain(text);
    char *end = buffer_reserve(out, text.length * (needs_escapes ? LONGEST_ESCAPE : 1) + 2);
    *end++ = '"';
    end = needs_escapes ? write_escaped(end, text) : text_copy(end, text);
    *end++ = '"';
    buffer_commit_to(out, end);
}
