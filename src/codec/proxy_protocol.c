#include "curfew/codec/proxy_protocol.h"

#define V1_SIGNATURE TEXT("PROXY ")
#define V2_SIGNATURE TEXT("\r\n\r\n\0\r\nQUIT\n")

constexpr int V1_LONGEST = 107;
constexpr int V2_FIXED_SIZE = 16;
constexpr int V2_LOCAL = 0x20;
constexpr int V2_PROXY = 0x21;
constexpr int V2_TCP4 = 0x11;
constexpr int V2_TCP6 = 0x21;
constexpr int V2_PORTS_SIZE = 4;

static bool cut_port(struct text *rest)
{
    uint64_t port;
    return text_to_number(text_cut(rest, ' '), &port) && port <= UINT16_MAX;
}

static bool cut_address(struct text *rest, int family, struct address *address)
{
    return address_from_ip(text_cut(rest, ' '), 0, address) && address->any.sa_family == family;
}

static enum progress parse_v1(struct text input, size_t *size, struct address *source)
{
    size_t newline = text_find(text_first(input, V1_LONGEST), '\n');
    if (newline == V1_LONGEST)
        return PROGRESS_FAILED;
    if (newline == input.length)
        return PROGRESS_PENDING;
    if (input.data[newline - 1] != '\r')
        return PROGRESS_FAILED;
    *size = newline + 1;

    struct text rest = text_skip(text_first(input, newline - 1), V1_SIGNATURE.length);
    struct text protocol = text_cut(&rest, ' ');
    if (text_equal(protocol, TEXT("UNKNOWN")))
        return PROGRESS_DONE;
    int family = text_equal(protocol, TEXT("TCP4")) ? AF_INET : text_equal(protocol, TEXT("TCP6")) ? AF_INET6 : -1;
    struct address client, destination;
    if (!cut_address(&rest, family, &client) || !cut_address(&rest, family, &destination) || !cut_port(&rest) ||
        !cut_port(&rest) || rest.length)
        return PROGRESS_FAILED;
    *source = client;
    return PROGRESS_DONE;
}

static bool read_v2_source(uint8_t protocol, struct text addresses, struct address *source)
{
    if (protocol == V2_TCP4) {
        if (addresses.length < 2 * sizeof(struct in_addr) + V2_PORTS_SIZE)
            return false;
        source->v4 = (struct sockaddr_in){.sin_family = AF_INET};
        memcpy(&source->v4.sin_addr, addresses.data, sizeof(struct in_addr));
    } else if (protocol == V2_TCP6) {
        if (addresses.length < 2 * sizeof(struct in6_addr) + V2_PORTS_SIZE)
            return false;
        source->v6 = (struct sockaddr_in6){.sin6_family = AF_INET6};
        memcpy(&source->v6.sin6_addr, addresses.data, sizeof(struct in6_addr));
    }
    return true;
}

static enum progress parse_v2(struct text input, size_t *size, struct address *source)
{
    if (input.length < V2_FIXED_SIZE)
        return PROGRESS_PENDING;
    const uint8_t *fixed = (const uint8_t *)input.data + V2_SIGNATURE.length;
    uint8_t command = fixed[0], protocol = fixed[1];
    if (command != V2_LOCAL && command != V2_PROXY)
        return PROGRESS_FAILED;
    *size = V2_FIXED_SIZE + ((size_t)fixed[2] << 8 | fixed[3]);
    if (input.length < *size)
        return PROGRESS_PENDING;
    struct text addresses = text_skip(text_first(input, *size), V2_FIXED_SIZE);
    return command == V2_LOCAL || read_v2_source(protocol, addresses, source) ? PROGRESS_DONE : PROGRESS_FAILED;
}

enum progress proxy_protocol_parse(struct text input, size_t *size, struct address *source)
{
    if (text_starts_with(input, V1_SIGNATURE))
        return parse_v1(input, size, source);
    if (text_starts_with(input, V2_SIGNATURE))
        return parse_v2(input, size, source);
    bool may_become_one = text_starts_with(V1_SIGNATURE, input) || text_starts_with(V2_SIGNATURE, input);
    return may_become_one ? PROGRESS_PENDING : PROGRESS_FAILED;
}
