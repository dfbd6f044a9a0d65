#include "curfew/base/address.h"

#include <arpa/inet.h>
#include <stdio.h>

constexpr int MAPPED_V4_OFFSET = 12; /* where a.b.c.d sits in ::ffff:a.b.c.d */

bool address_from_ip(struct text ip, uint16_t port, struct address *address)
{
    char string[INET6_ADDRSTRLEN] = {};
    if (ip.length == 0 || ip.length >= sizeof string || text_find(ip, '\0') < ip.length)
        return false;
    memcpy(string, ip.data, ip.length);

    memset(address, 0, sizeof *address);
    if (strchr(string, ':')) {
        address->v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(port)};
        return inet_pton(AF_INET6, string, &address->v6.sin6_addr) == 1;
    }
    address->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
    return inet_pton(AF_INET, string, &address->v4.sin_addr) == 1;
}

bool address_from_path(struct text path, struct address *address)
{
    if (path.length == 0 || path.length >= sizeof address->local.sun_path)
        return false;
    address->local = (struct sockaddr_un){.sun_family = AF_UNIX};
    memcpy(address->local.sun_path, path.data, path.length);
    return true;
}

bool authority_split(struct text authority, struct text *host, struct text *port)
{
    if (text_starts_with(authority, TEXT("["))) {
        size_t bracket = text_find(authority, ']');
        *host = text_skip(text_first(authority, bracket), 1);
        *port = text_skip(authority, bracket + 1);
        if (bracket == authority.length || text_cut(port, ':').length)
            return false;
    } else {
        *port = authority;
        *host = text_cut(port, ':');
    }
    struct text rest = *port;
    return text_cut_digits(&rest).length == port->length;
}

socklen_t address_size(const struct address *address)
{
    switch (address->any.sa_family) {
    case AF_INET:
        return sizeof address->v4;
    case AF_INET6:
        return sizeof address->v6;
    default:
        return sizeof address->local;
    }
}

uint16_t address_port(const struct address *address)
{
    if (address->any.sa_family == AF_UNIX)
        return 0;
    return ntohs(address->any.sa_family == AF_INET ? address->v4.sin_port : address->v6.sin6_port);
}

bool address_equal(const struct address *a, const struct address *b)
{
    return a->any.sa_family == b->any.sa_family && memcmp(&a->any, &b->any, address_size(a)) == 0;
}

struct in6_addr address_ip(const struct address *address)
{
    if (address->any.sa_family == AF_INET6)
        return address->v6.sin6_addr;
    struct in6_addr mapped = {.s6_addr = {[10] = 0xff, [11] = 0xff, [MAPPED_V4_OFFSET] = 127, 0, 0, 1}};
    if (address->any.sa_family == AF_INET)
        memcpy(mapped.s6_addr + MAPPED_V4_OFFSET, &address->v4.sin_addr, sizeof address->v4.sin_addr);
    return mapped;
}

/* IPv4 by hand, since it is formatted for every request and inet_ntop() goes through sprintf(). */
struct text ip_format(struct in6_addr ip, struct ip_string *storage)
{
    if (!IN6_IS_ADDR_V4MAPPED(&ip))
        return text_from_string(inet_ntop(AF_INET6, &ip, storage->string, sizeof storage->string));
    char *end = storage->string;
    for (size_t i = MAPPED_V4_OFFSET; i < sizeof ip.s6_addr; i++) {
        unsigned octet = ip.s6_addr[i];
        if (octet >= 100)
            *end++ = (char)('0' + octet / 100);
        if (octet >= 10)
            *end++ = (char)('0' + octet / 10 % 10);
        *end++ = (char)('0' + octet % 10);
        *end++ = '.';
    }
    *--end = '\0';
    return (struct text){storage->string, (size_t)(end - storage->string)};
}

struct address_string address_format(const struct address *address)
{
    struct address_string result;
    struct ip_string storage;
    const char *ip = ip_format(address_ip(address), &storage).data;
    if (address->any.sa_family == AF_UNIX)
        snprintf(result.string, sizeof result.string, "unix:%s", address->local.sun_path);
    else
        snprintf(result.string, sizeof result.string, strchr(ip, ':') ? "[%s]:%u" : "%s:%u", ip, address_port(address));
    return result;
}

bool cidr_parse(struct text text, struct cidr *cidr)
{
    size_t slash = text_find(text, '/');
    struct address address;
    if (!address_from_ip(text_first(text, slash), 0, &address))
        return false;
    unsigned width = address.any.sa_family == AF_INET ? 32 : 128;
    uint64_t bits = width;
    if (slash < text.length && (!text_to_number(text_skip(text, slash + 1), &bits) || bits > width))
        return false;
    *cidr = (struct cidr){address_ip(&address), 128 - width + (unsigned)bits};
    return true;
}

bool cidr_contains(const struct cidr *cidr, struct in6_addr ip)
{
    unsigned whole_bytes = cidr->prefix_bits / 8, odd_bits = cidr->prefix_bits % 8;
    /* ::/0 means all of IPv6, and must not take in IPv4 by the way it is stored here. */
    if (IN6_IS_ADDR_V4MAPPED(&ip) && whole_bytes < MAPPED_V4_OFFSET)
        return false;
    if (memcmp(ip.s6_addr, cidr->network.s6_addr, whole_bytes) != 0)
        return false;
    return odd_bits == 0 || (ip.s6_addr[whole_bytes] ^ cidr->network.s6_addr[whole_bytes]) >> (8 - odd_bits) == 0;
}
