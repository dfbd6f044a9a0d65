/* Socket addresses and address ranges, as values. */
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "curfew/base/text.h"

struct address {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
        struct sockaddr_un local;
    };
};

struct address_string {
    char string[sizeof "unix:" + sizeof(struct sockaddr_un)];
};

struct cidr {
    struct in6_addr network; /* IPv4 as ::ffff:a.b.c.d */
    unsigned prefix_bits;    /* of all 128 */
};

/* A literal IPv4 or IPv6 address, with no brackets. */
bool address_from_ip(struct text ip, uint16_t port, struct address *address);

/* False when the path is empty or too long for a socket. */
bool address_from_path(struct text path, struct address *address);

/* Splits "host", "host:port" or "[v6]:port". The host loses its brackets; the port may be empty. */
bool authority_split(struct text authority, struct text *host, struct text *port);

socklen_t address_size(const struct address *address);
uint16_t address_port(const struct address *address);
bool address_equal(const struct address *a, const struct address *b);

/* IPv4 is mapped into IPv6, and a peer on a unix socket counts as 127.0.0.1. */
struct in6_addr address_ip(const struct address *address);

/* "127.0.0.1:80", "[::1]:80" or "unix:/run/a.sock". */
struct address_string address_format(const struct address *address);

struct ip_string {
    char string[INET6_ADDRSTRLEN];
};

/* "127.0.0.1" (also when mapped into IPv6) or "::1". The result points into *storage, and ends with a NUL. */
struct text ip_format(struct in6_addr ip, struct ip_string *storage);

/* "10.0.0.0/8", "fd00::/8" or a single address. */
bool cidr_parse(struct text text, struct cidr *cidr);

bool cidr_contains(const struct cidr *cidr, struct in6_addr ip);
