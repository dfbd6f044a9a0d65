#include "curfew/base/text.h"

#include <endian.h>

int ascii_hex_value(char byte)
{
    char lower = ascii_lower(byte);
    if (ascii_is_digit(byte))
        return byte - '0';
    return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
}

/* Eight bytes in lower case. Each sum carries into a byte's top bit exactly when that byte passes the bound. */
static uint64_t lower_word(const char *bytes)
{
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    uint64_t low_bits = word & EACH_BYTE(0x7f);
    uint64_t is_upper = (low_bits + EACH_BYTE(0x80 - 'A')) & ~(low_bits + EACH_BYTE(0x7f - 'Z')) & ~word;
    return word | (is_upper & EACH_BYTE(0x80)) >> 2;
}

bool text_equal_nocase(struct text a, struct text b)
{
    const size_t word = sizeof(uint64_t);
    if (a.length != b.length)
        return false;
    if (a.length < word) {
        for (size_t i = 0; i < a.length; i++)
            if (a.data[i] != b.data[i] && ascii_lower(a.data[i]) != ascii_lower(b.data[i]))
                return false;
        return true;
    }
    for (size_t i = 0; i + word < a.length; i += word)
        if (lower_word(a.data + i) != lower_word(b.data + i))
            return false;
    return lower_word(a.data + a.length - word) == lower_word(b.data + a.length - word);
}

bool text_starts_with_nocase(struct text text, struct text prefix)
{
    return text_equal_nocase(text_first(text, prefix.length), prefix);
}

size_t text_find(struct text text, char byte)
{
    const char *found = text.length ? memchr(text.data, byte, text.length) : NULL;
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

bool text_is_made_of(struct text text, const char *others)
{
    for (size_t i = 0; i < text.length; i++)
        if (!ascii_is_alphanumeric(text.data[i]) && (text.data[i] == '\0' || !strchr(others, text.data[i])))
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
    unsigned char all = 0;
    for (size_t i = 0; i < text.length; i++)
        all |= (unsigned char)text.data[i];
    return all < 0x80;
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
        if (__builtin_mul_overflow(value, 10, &value) || __builtin_add_overflow(value, text.data[i] - '0', &value))
            value = UINT64_MAX;
    }
    *number = value;
    return text.length > 0;
}

struct text text_from_number(uint64_t number, struct digits *storage)
{
    size_t start = sizeof storage->bytes;
    do {
        storage->bytes[--start] = (char)('0' + number % 10);
        number /= 10;
    } while (number);
    return (struct text){storage->bytes + start, sizeof storage->bytes - start};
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
