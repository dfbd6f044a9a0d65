#include "curfew/base/text.h"

int ascii_hex_value(char byte)
{
    char lower = ascii_lower(byte);
    if (ascii_is_digit(byte))
        return byte - '0';
    return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
}

bool text_equal_nocase(struct text a, struct text b)
{
    if (a.length != b.length)
        return false;
    for (size_t i = 0; i < a.length; i++)
        if (a.data[i] != b.data[i] && ascii_lower(a.data[i]) != ascii_lower(b.data[i]))
            return false;
    return true;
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

/* FNV-1a. Only tables whose keys come from the configuration use it, so a client cannot craft collisions. */
uint64_t text_hash(struct text text)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (size_t i = 0; i < text.length; i++)
        hash = (hash ^ (unsigned char)text.data[i]) * UINT64_C(0x100000001b3);
    return hash;
}
