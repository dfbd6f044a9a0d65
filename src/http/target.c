#include "curfew/http/target.h"

#include "curfew/base/address.h"

struct text target_path(struct text target)
{
    return text_cut(&target, '?');
}

bool target_split_absolute(struct text target, struct text *authority, struct text *rest)
{
    if (!text_starts_with_nocase(target, TEXT("http://")) && !text_starts_with_nocase(target, TEXT("https://")))
        return false;
    target = text_skip(target, text_find(target, '/') + strlen("//"));
    *authority = text_first(target, size_min(text_find(target, '/'), text_find(target, '?')));
    *rest = text_skip(target, authority->length);
    return authority->length > 0;
}

struct text target_skip_segments(struct text target, size_t count)
{
    struct text rest = target_path(target), segment = text_first(target, 0);
    while (count > 0 && path_cut_segment(&rest, &segment))
        count--;
    return text_skip(target, (size_t)(segment.data - target.data) + segment.length);
}

bool path_cut_segment(struct text *rest, struct text *segment)
{
    while (rest->length) {
        struct text piece = text_cut(rest, '/');
        if (piece.length) {
            *segment = piece;
            return true;
        }
    }
    return false;
}

/* Takes one byte from *rest, or the three that encode one. */
static char cut_decoded(struct text *rest, bool *was_encoded)
{
    const char *bytes = rest->data;
    *was_encoded =
        rest->length >= 3 && bytes[0] == '%' && ascii_hex_value(bytes[1]) >= 0 && ascii_hex_value(bytes[2]) >= 0;
    *rest = text_skip(*rest, *was_encoded ? 3 : 1);
    return (char)(*was_encoded ? ascii_hex_value(bytes[1]) * 16 + ascii_hex_value(bytes[2]) : bytes[0]);
}

/* RFC 3986 makes "%2F" differ from "/", and so for every delimiter. */
static bool encoding_changes_meaning(char byte)
{
    return byte != '\0' && strchr(":/?#[]@!$&'()*+,;=%", byte);
}

void path_normalise_segment(struct text segment, struct buffer *out)
{
    while (segment.length) {
        bool was_encoded;
        char byte = cut_decoded(&segment, &was_encoded);
        if (was_encoded && encoding_changes_meaning(byte))
            buffer_printf(out, "%%%02X", (unsigned)byte);
        else
            buffer_append_byte(out, byte);
    }
}

void percent_decode(struct text text, struct buffer *out)
{
    for (bool was_encoded; text.length;)
        buffer_append_byte(out, cut_decoded(&text, &was_encoded));
}

bool path_has_dot_segment(struct text path)
{
    size_t length = 0, dots = 0;
    while (path.length) {
        bool was_encoded;
        char byte = cut_decoded(&path, &was_encoded);
        bool is_separator = byte == '/' || byte == '\\';
        /* Servlet containers drop ";parameters" before they resolve "..;". */
        if ((is_separator || byte == ';') && dots == length && (dots == 1 || dots == 2))
            return true;
        length = is_separator ? 0 : length + 1;
        dots = is_separator ? 0 : dots + (byte == '.');
    }
    return dots == length && (dots == 1 || dots == 2);
}

bool authority_is_valid(struct text authority)
{
    struct text host, port;
    return authority_split(authority, &host, &port) && text_is_made_of(host, ".-_:~%!$&'()*+;=");
}
