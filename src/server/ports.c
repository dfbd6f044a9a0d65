#include "ports.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "curfew/base/memory.h"
#include "curfew/net/socket.h"
#include "systemd.h"

struct port {
    struct list node;
    struct address address;
    int descriptor;
    bool inherited;
};

static void add_port(struct ports *ports, const struct address *address, int descriptor, bool inherited)
{
    struct port *port = allocate_zeroed(1, sizeof *port);
    *port = (struct port){.address = *address, .descriptor = descriptor, .inherited = inherited};
    list_push_back(&ports->all, &port->node);
}

void ports_init(struct ports *ports)
{
    list_init(&ports->all);
    size_t count = systemd_socket_count();
    for (size_t i = 0; i < count; i++) {
        struct address address;
        int descriptor = SYSTEMD_FIRST_SOCKET + (int)i;
        if (socket_inherit(descriptor, &address))
            add_port(ports, &address, descriptor, true);
    }
}

/* For ListenStream=8080 systemd opens one IPv6 socket that takes IPv4 too. */
static bool serves(const struct port *port, const struct address *address)
{
    bool takes_everything = port->inherited && port->address.any.sa_family == AF_INET6 &&
                            IN6_IS_ADDR_UNSPECIFIED(&port->address.v6.sin6_addr);
    bool wants_all_ipv4 = address->any.sa_family == AF_INET && address->v4.sin_addr.s_addr == INADDR_ANY;
    return address_equal(&port->address, address) ||
           (takes_everything && wants_all_ipv4 && address_port(address) == address_port(&port->address));
}

int ports_descriptor(const struct ports *ports, const struct address *address)
{
    int descriptor = -1;
    LIST_FOR_EACH (node, &ports->all) {
        const struct port *port = CONTAINER_OF(node, struct port, node);
        if (serves(port, address) && (descriptor < 0 || address_equal(&port->address, address)))
            descriptor = port->descriptor;
    }
    return descriptor;
}

static size_t address_count(const struct config *config)
{
    return config ? config->listen.count + config->has_admin : 0;
}

static const struct address *address_at(const struct config *config, size_t index)
{
    return index < config->listen.count ? &config->listen.items[index].address : &config->admin;
}

bool ports_open(struct ports *ports, const struct config *config, struct buffer *error)
{
    for (size_t i = 0; i < address_count(config); i++) {
        const struct address *address = address_at(config, i);
        if (ports_descriptor(ports, address) >= 0)
            continue;
        int descriptor = socket_listen(address);
        if (descriptor < 0) {
            buffer_printf(error, "cannot listen on %s: %s\n", address_format(address).string,
                          descriptor == -EADDRINUSE ? "address in use" : strerrordesc_np(-descriptor));
            return false;
        }
        add_port(ports, address, descriptor, false);
    }
    return true;
}

int *ports_copy(const struct ports *ports, const struct config *config, struct buffer *error)
{
    int *copies = allocate_zeroed(address_count(config), sizeof *copies);
    for (size_t i = 0; i < address_count(config); i++) {
        copies[i] = fcntl(ports_descriptor(ports, address_at(config, i)), F_DUPFD_CLOEXEC, 0);
        if (copies[i] >= 0)
            continue;
        buffer_printf(error, "cannot listen: %s\n", strerrordesc_np(errno));
        while (i-- > 0)
            close(copies[i]);
        free(copies);
        return nullptr;
    }
    return copies;
}

static bool is_needed(const struct port *port, const struct config *config)
{
    for (size_t i = 0; i < address_count(config); i++)
        if (serves(port, address_at(config, i)))
            return true;
    /* An inherited one could not be opened again if a later reload wanted it. */
    return port->inherited && config;
}

static void close_port(struct port *port)
{
    if (port->address.any.sa_family == AF_UNIX && !port->inherited)
        unlink(port->address.local.sun_path);
    close(port->descriptor);
    list_remove(&port->node);
    free(port);
}

void ports_close_listeners(struct ports *ports, const struct config *config)
{
    LIST_FOR_EACH (node, &ports->all)
        if (!config->has_admin || !serves(CONTAINER_OF(node, struct port, node), &config->admin))
            close_port(CONTAINER_OF(node, struct port, node));
}

void ports_close_unused(struct ports *ports, const struct config *config)
{
    LIST_FOR_EACH (node, &ports->all)
        if (!is_needed(CONTAINER_OF(node, struct port, node), config))
            close_port(CONTAINER_OF(node, struct port, node));
}
