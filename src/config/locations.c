#include "locations.h"

#include "values.h"

constexpr int LONGEST_HOST = 253;

static const struct {
    struct text prefix;
    uint16_t port;
} schemes[] = {
    [SCHEME_HTTP] = {TEXT_INIT("http://"), 80},
    [SCHEME_HTTPS] = {TEXT_INIT("https://"), 443},
    [SCHEME_H2C] = {TEXT_INIT("h2c://"), 80},
};

bool host_is_valid(struct text host)
{
    struct address address;
    if (address_from_ip(host, 0, &address))
        return true;
    if (host.length > LONGEST_HOST || !text_is_made_of(host, ".-_"))
        return false;
    /* A resolver would take "10.1" or "010.0.0.1" for some other address. */
    bool is_numeric = true;
    while (host.length) {
        struct text label = text_cut(&host, '.');
        if (label.length == 0)
            return false;
        text_cut_digits(&label);
        is_numeric = label.length == 0;
    }
    return !is_numeric;
}

bool host_and_port_split(struct text authority, struct text *host, struct text *port)
{
    return authority_split(authority, host, port) && host_is_valid(*host) &&
           text_starts_with(authority, TEXT("[")) == (text_find(*host, ':') < host->length);
}

bool text_is_request_target(struct text text)
{
    return text_starts_with(text, TEXT("/")) && text_is_made_of(text, "/?-._~%!$&'()*+,;=:@[]");
}

static bool read_port(struct reader *reader, struct node *node, struct text digits, uint16_t *port)
{
    uint64_t number;
    if (!text_to_number(digits, &number) || number == 0 || number > UINT16_MAX)
        return reject(reader, node, "the port must be from 1 to 65535");
    *port = (uint16_t)number;
    return true;
}

static bool is_unix(const struct node *node)
{
    return text_starts_with_nocase(node->text, TEXT("unix:"));
}

static bool read_unix_address(struct reader *reader, struct node *node, struct address *address)
{
    struct text path = text_skip(node->text, strlen("unix:"));
    if (text_starts_with(path, TEXT("///")))
        path = text_skip(path, strlen("//"));
    if (!text_is_printable(path))
        return reject(reader, node, "expected the path of a socket after unix:");
    path = resolve_path(reader, path);
    if (!address_from_path(path, address))
        return reject(reader, node, "the socket path %s has %zu bytes, and the most is %zu", quote(path).string,
                      path.length, sizeof address->local.sun_path - 1);
    return true;
}

static bool read_listen_address(struct reader *reader, const struct value_type *type, struct node *node, void *target)
{
    if (is_unix(node))
        return read_unix_address(reader, node, target);
    struct text host, digits;
    if (!authority_split(node->text, &host, &digits) || digits.length == 0)
        return reject_as_unexpected(reader, type, node);
    uint16_t port = 0;
    if (!read_port(reader, node, digits, &port))
        return false;
    if (text_starts_with(node->text, TEXT(":")))
        host = TEXT("0.0.0.0");
    else if (text_equal_nocase(host, TEXT("localhost")))
        host = TEXT("127.0.0.1");
    return address_from_ip(host, port, target) || reject_as_unexpected(reader, type, node);
}

const struct value_type listen_address_type = {.description = LISTEN_ADDRESS_DESCRIPTION, .read = read_listen_address};

static bool cut_scheme(struct text *rest, struct location *location)
{
    for (size_t i = 0; i < COUNT_OF(schemes); i++) {
        if (text_starts_with_nocase(*rest, schemes[i].prefix)) {
            *rest = text_skip(*rest, schemes[i].prefix.length);
            location->scheme = (enum scheme)i;
            location->port = schemes[i].port;
            return true;
        }
    }
    return false;
}

/* Leaves in *rest whatever follows the authority. */
static bool read_url(struct reader *reader, const struct value_type *type, struct node *node, struct location *location,
                     struct text *rest)
{
    *rest = location->url = node->text;
    /* First, so that no other message repeats a password. */
    if (text_find(*rest, '@') < rest->length)
        return reject(reader, node, "a URL cannot hold a user name or password");
    if (!cut_scheme(rest, location))
        return reject_as_unexpected(reader, type, node);

    struct text authority = text_first(*rest, strcspn(rest->data, "/?#")), host, digits;
    *rest = text_skip(*rest, authority.length);
    if (!host_and_port_split(authority, &host, &digits))
        return reject(reader, node, "%s is not a host name or an IP address, with an optional port",
                      quote(authority).string);
    bool has_port = digits.length || authority.data[authority.length - 1] == ':';
    if (has_port && !read_port(reader, node, digits, &location->port))
        return false;
    location->host = arena_text(reader->arena, host);
    location->authority = arena_text(reader->arena, authority);
    location->needs_lookup = !address_from_ip(host, location->port, &location->address);
    return true;
}

static bool read_server_url(struct reader *reader, const struct value_type *type, struct node *node, void *target)
{
    struct location *location = target;
    if (is_unix(node)) {
        *location = (struct location){.url = node->text, .host = TEXT("localhost"), .authority = TEXT("localhost")};
        return read_unix_address(reader, node, &location->address);
    }
    struct text rest;
    if (!read_url(reader, type, node, location, &rest))
        return false;
    if (rest.length && !text_equal(rest, TEXT("/")))
        return reject(reader, node, "a server's URL has no path or query, since requests keep their own; remove %s",
                      quote(rest).string);
    return true;
}

const struct value_type server_url_type = {
    .description = "a URL that starts with http://, https://, h2c:// or unix:",
    .read = read_server_url,
};

static bool read_otlp_url(struct reader *reader, const struct value_type *type, struct node *node, void *target)
{
    struct tracing_config *tracing = target;
    struct text rest;
    if (!read_url(reader, type, node, &tracing->otlp, &rest))
        return false;
    tracing->path = rest.length == 0 || text_equal(rest, TEXT("/")) ? TEXT("/v1/traces") : rest;
    return text_is_request_target(tracing->path) || reject_as_unexpected(reader, type, node);
}

const struct value_type otlp_url_type = {.description = "a URL such as http://127.0.0.1:4318", .read = read_otlp_url};

static bool read_address_range(struct reader *reader, const struct value_type *type, struct node *node, void *target)
{
    return cidr_parse(node->text, target) || reject_as_unexpected(reader, type, node);
}

static const struct value_type address_range_type = {
    .description = "an IP address, or a range such as 10.0.0.0/8",
    .size = sizeof(struct cidr),
    .read = read_address_range,
};

const struct value_type address_ranges_type = {.shape = SHAPE_LIST, .item = &address_range_type, .read = read_list};
