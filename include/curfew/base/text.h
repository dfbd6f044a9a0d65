/* A borrowed run of bytes, with no terminator. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "curfew/base/macros.h"

struct text {
    const char *data;
    size_t length;
};

/* TEXT_INIT is for static tables, where C allows no compound literal. */
#define TEXT_INIT(literal) {"" literal, sizeof(literal) - 1}
#define TEXT(literal) ((struct text)TEXT_INIT(literal))

/* For printf's "%.*s". */
#define TEXT_ARGUMENTS(text) (int)(text).length, (text).data

/* For looking at eight bytes at once. */
#define EACH_BYTE(value) (UINT64_C(0x0101010101010101) * (value))

static inline uint64_t word_at(const char *bytes)
{
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

/* The last eight bytes. A shorter text, which must not be empty, fills the word by repeating some of its own. */
static inline uint64_t text_last_word(struct text text)
{
    if (text.length >= sizeof(uint64_t))
        return word_at(text.data + text.length - sizeof(uint64_t));
    uint32_t first, last;
    if (text.length >= sizeof first) {
        memcpy(&first, text.data, sizeof first);
        memcpy(&last, text.data + text.length - sizeof last, sizeof last);
    } else {
        const uint8_t *bytes = (const uint8_t *)text.data;
        first = last = bytes[0] * UINT32_C(0x01010000) | (uint32_t)bytes[text.length / 2] << 8 | bytes[text.length - 1];
    }
    return (uint64_t)first << 32 | last;
}

/*
 * memcpy() that returns the end. Most of what a proxy copies is a few bytes long, where two overlapping moves cost
 * less than a call.
 */
ALWAYS_INLINE char *text_copy(char *to, struct text text)
{
    size_t length = text.length;
    if (length > 32) {
        memcpy(to, text.data, length);
    } else if (length >= 16) {
        memcpy(to, text.data, 16);
        memcpy(to + length - 16, text.data + length - 16, 16);
    } else if (length >= 8) {
        memcpy(to, text.data, 8);
        memcpy(to + length - 8, text.data + length - 8, 8);
    } else if (length >= 4) {
        memcpy(to, text.data, 4);
        memcpy(to + length - 4, text.data + length - 4, 4);
    } else if (length > 0) {
        to[0] = text.data[0];
        to[length / 2] = text.data[length / 2];
        to[length - 1] = text.data[length - 1];
    }
    return to + length;
}

static inline struct text text_from_string(const char *string)
{
    return (struct text){string, strlen(string)};
}

static inline bool text_equal(struct text a, struct text b)
{
    return a.length == b.length && (a.length == 0 || memcmp(a.data, b.data, a.length) == 0);
}

/* These two stop at the end of the text. */
static inline struct text text_first(struct text text, size_t count)
{
    return (struct text){text.data, count < text.length ? count : text.length};
}

static inline struct text text_skip(struct text text, size_t count)
{
    if (count > text.length)
        count = text.length;
    return count ? (struct text){text.data + count, text.length - count} : text;
}

static inline bool text_starts_with(struct text text, struct text prefix)
{
    return text_equal(text_first(text, prefix.length), prefix);
}

static inline char ascii_lower(char byte)
{
    return (char)(byte >= 'A' && byte <= 'Z' ? byte + ('a' - 'A') : byte);
}

static inline bool ascii_is_digit(char byte)
{
    return byte >= '0' && byte <= '9';
}

static inline bool ascii_is_alphanumeric(char byte)
{
    return ascii_is_digit(byte) || (ascii_lower(byte) >= 'a' && ascii_lower(byte) <= 'z');
}

/* -1 for anything but a hexadecimal digit. */
int ascii_hex_value(char byte);

bool text_equal_nocase(struct text a, struct text b);
bool text_starts_with_nocase(struct text text, struct text prefix);

/* The index of the first such byte, or the length if there is none. */
size_t text_find(struct text text, char byte);

/* Without spaces and tabs at either end. */
struct text text_trim(struct text text);

/* Returns what precedes the first separator (or everything), and leaves in *rest what follows it. */
struct text text_cut(struct text *rest, char separator);

/* Removes the leading digits from *rest and returns them. */
struct text text_cut_digits(struct text *rest);

/* Whether every byte is a letter, a digit or one of `others`. */
bool text_is_made_of(struct text text, const char *others);

/* The length of the well-formed UTF-8 sequence that starts with a byte of 0x80 or more (RFC 3629), or 0. */
size_t text_utf8_sequence_length(struct text text);
bool text_is_ascii(struct text text);
bool text_is_utf8(struct text text);

/* One or more digits and nothing else. Saturates at UINT64_MAX. */
bool text_to_number(struct text text, uint64_t *number);

struct digits {
    char bytes[20];
};

/* Needs the room of a struct digits, and returns the end. */
char *text_write_number(char *to, uint64_t number);

/* The result points into *storage. */
struct text text_from_number(uint64_t number, struct digits *storage);

/* Writes 16 lower-case digits. */
void text_write_hex(char *digits, uint64_t number);

uint64_t text_hash(struct text text);
