#include "curfew/base/text.h"

#include <endian.h>
#include <stdckdint.h>

int ascii_hex_value(char byte)
{
    char lower = ascii_lower(byte);
    if (ascii_is_digit(byte))
        return byte - '0';
    return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
}

/* Eight bytes in lower case. Each sum carries into a byte's top bit exactly when that byte passes the bound. */
static uint64_t lower_word(uint64_t word)
{
    uint64_t low_bits = word & EACH_BYTE(0x7f);
    uint64_t is_upper = (low_bits + EACH_BYTE(0x80 - 'A')) & ~(low_bits + EACH_BYTE(0x7f - 'Z')) & ~word;
    return word | (is_upper & EACH_BYTE(0x80)) >> 2;
}

static bool words_equal_nocase(uint64_t a, uint64_t b)
{
    return a == b || lower_word(a) == lower_word(b);
}

bool text_equal_nocase(struct text a, struct text b)
{
    if (a.length != b.length)
        return false;
    for (size_t i = 0; i + sizeof(uint64_t) < a.length; i += sizeof(uint64_t))
        if (!words_equal_nocase(word_at(a.data + i), word_at(b.data + i)))
            return false;
    return a.length == 0 || words_equal_nocase(text_last_word(a), text_last_word(b));
}

bool text_starts_with_nocase(struct text text, struct text prefix)
{
    return text_equal_nocase(text_first(text, prefix.length), prefix);
}

size_t text_find(struct text text, char byte)
{
    const char *found = text.length ? memchr(text.data, byte, text.length) : nullptr;
    return found ? (size_t)(found - text.data) : text.length;
}

static bool is_blank(char byte)
{
    return byte == ' ' || byte == '\t';
}

struct text text_trim(struct text text)
{
    while (text.length && is_blank(text.data[0]))
        text = text_skip(text, 1);
    while (text.length && is_blank(text.data[text.length - 1]))
        text.length--;
    return text;
}

struct text text_cut(struct text *rest, char separator)
{
    struct text piece = text_first(*rest, text_find(*rest, separator));
    *rest = text_skip(*rest, piece.length + 1);
    return piece;
}

struct text text_cut_digits(struct text *rest)
{
    struct text digits = {rest->data, 0};
    while (digits.length < rest->length && ascii_is_digit(rest->data[digits.length]))
        digits.length++;
    *rest = text_skip(*rest, digits.length);
    return digits;
}

/* Given a literal, the first loop leaves two constants. */
INLINE_ACROSS_FILES bool text_is_made_of(struct text text, const char *others)
{
    const uint64_t digits = UINT64_C(0x3ff) << '0', letters = UINT64_C(0x3ffffff) << 'A' % 64;
    uint64_t allowed[4] = {digits, letters | letters << ('a' - 'A')};
#pragma GCC unroll 32
    for (size_t i = 0; i < strlen(others); i++)
        allowed[(uint8_t)others[i] / 64] |= UINT64_C(1) << (uint8_t)others[i] % 64;
    for (size_t i = 0; i < text.length; i++)
        if (!(allowed[(uint8_t)text.data[i] / 64] >> (uint8_t)text.data[i] % 64 & 1))
            return false;
    return true;
}

size_t text_utf8_sequence_length(struct text text)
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

bool text_is_ascii(struct text text)
{
    uint64_t all = text.length ? text_last_word(text) : 0;
    for (size_t i = 0; i + sizeof all < text.length; i += sizeof all)
        all |= word_at(text.data + i);
    return (all & EACH_BYTE(0x80)) == 0;
}

bool text_is_utf8(struct text text)
{
    for (size_t length; text.length; text = text_skip(text, length))
        if ((length = (unsigned char)text.data[0] < 0x80 ? 1 : text_utf8_sequence_length(text)) == 0)
            return false;
    return true;
}

bool text_to_number(struct text text, uint64_t *number)
{
    uint64_t value = 0;
    for (size_t i = 0; i < text.length; i++) {
        if (!ascii_is_digit(text.data[i]))
            return false;
        if (ckd_mul(&value, value, 10) || ckd_add(&value, value, text.data[i] - '0'))
            value = UINT64_MAX;
    }
    *number = value;
    return text.length > 0;
}

char *text_write_number(char *to, uint64_t number)
{
    char *end = to + 1;
    for (uint64_t rest = number; rest >= 10; rest /= 10)
        end++;
    for (char *digit = end - 1; digit > to; digit--, number /= 10)
        *digit = (char)('0' + number % 10);
    *to = (char)('0' + number);
    return end;
}

struct text text_from_number(uint64_t number, struct digits *storage)
{
    return (struct text){storage->bytes, (size_t)(text_write_number(storage->bytes, number) - storage->bytes)};
}

/* Spreads the eight nibbles over eight bytes, and then makes digits of them all at once. */
static uint64_t hex_word(uint32_t number)
{
    uint64_t nibbles = number;
    nibbles = (nibbles | nibbles << 16) & UINT64_C(0x0000ffff0000ffff);
    nibbles = (nibbles | nibbles << 8) & UINT64_C(0x00ff00ff00ff00ff);
    nibbles = (nibbles | nibbles << 4) & EACH_BYTE(0x0f);
    uint64_t is_letter = (nibbles + EACH_BYTE(6)) >> 4 & EACH_BYTE(1);
    return htobe64(nibbles + EACH_BYTE('0') + is_letter * ('a' - '0' - 10));
}

void text_write_hex(char *digits, uint64_t number)
{
    const uint64_t words[] = {hex_word((uint32_t)(number >> 32)), hex_word((uint32_t)number)};
    memcpy(digits, words, sizeof words);
}

/* FNV-1a. Only tables whose keys come from the configuration use it, so a client cannot craft collisions. */
uint64_t text_hash(struct text text)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (size_t i = 0; i < text.length; i++)
        hash = (hash ^ (unsigned char)text.data[i]) * UINT64_C(0x100000001b3);
    return hash;
}
