/*
 * Sockets are watched with uv_poll rather than read through uv_stream: the owner decides when to read, and a
 * peer that leaves is noticed while reading is paused.
 *
 * A change of interest costs system calls, so it is made lazily. Interest in an event is dropped only when that
 * event fires again before the owner has used it, and the steady path never changes it.
 */
#include "curfew/net/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "curfew/base/memory.h"
#include "loop_internal.h"

constexpr int READING = UV_READABLE | UV_DISCONNECT;
/* libuv wants some event to watch. This one never comes by itself, which leaves only errors and hang-ups. */
constexpr int ERRORS_ONLY = UV_PRIORITIZED;

struct socket {
    union {
        struct transport transport;
        struct socket *next_closing;
    };
    uv_poll_t poll;
    int descriptor;
    int interest;
};

static struct socket *socket_of(const struct transport *transport)
{
    return CONTAINER_OF(transport, struct socket, transport);
}

static void on_poll(uv_poll_t *poll, int status, int events);

static void set_interest(struct socket *socket, int interest)
{
    if (interest == socket->interest || socket->transport.broken)
        return;
    socket->interest = interest;
    uv_poll_start(&socket->poll, interest, on_poll);
}

static int interest_after(const struct socket *socket, int events)
{
    const struct transport *transport = &socket->transport;
    int interest = socket->interest;
    /* libuv reports a hang-up as this event, and would go on doing so. */
    if (events & ERRORS_ONLY)
        interest &= ~ERRORS_ONLY;
    if (events & UV_WRITABLE && transport->writable)
        interest &= ~UV_WRITABLE;
    if (events & READING && (transport->readable || transport->input_state != INPUT_OPEN)) {
        interest &= ~UV_READABLE;
        if (events & UV_DISCONNECT)
            interest = (interest & ~UV_DISCONNECT) | ERRORS_ONLY;
    }
    return interest;
}

static void on_poll(uv_poll_t *poll, int status, int events)
{
    struct socket *socket = CONTAINER_OF(poll, struct socket, poll);
    struct transport *transport = &socket->transport;
    if (status < 0) {
        /* libuv has stopped watching. Nothing blocks any more, so reads and writes will find out the rest. */
        transport->broken = true;
        events = READING | UV_WRITABLE;
    }
    set_interest(socket, interest_after(socket, events));
    if (!(socket->interest & UV_READABLE))
        transport->read_doublings = 0;
    transport->readable |= (events & READING) != 0;
    transport->writable |= (events & UV_WRITABLE) != 0;
    transport->peer_closed |= (events & UV_DISCONNECT) != 0;
    transport_read_early(transport);
    task_wake(transport->owner);
}

static void resume_reading(struct socket *socket)
{
    set_interest(socket, (socket->interest & ~ERRORS_ONLY) | READING);
}

static int connect_error(struct transport *transport)
{
    int error = 0;
    if (transport->broken)
        getsockopt(socket_of(transport)->descriptor, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    return -error;
}

/* Not recv() and send(): as cancellation points they cost two atomic operations each in a program with threads. */
static ssize_t receive(struct transport *transport, char *bytes, size_t size)
{
    struct socket *socket = socket_of(transport);
    resume_reading(socket);
    ssize_t count = syscall(SYS_recvfrom, socket->descriptor, bytes, size, 0, nullptr, nullptr);
    if (count > 0 && transport->broken) {
        transport->readable = true;
        task_wake(transport->owner);
    }
    if (count < 0)
        return errno == EAGAIN && transport->broken ? -ECONNRESET : -errno;
    return count;
}

static ssize_t send_some(struct transport *transport, struct text bytes)
{
    struct socket *socket = socket_of(transport);
    int flags = MSG_NOSIGNAL | (transport->closes_after_output ? MSG_MORE : 0);
    ssize_t count = syscall(SYS_sendto, socket->descriptor, bytes.data, bytes.length, flags, nullptr, 0L);
    if (count < 0 && errno != EAGAIN)
        return -errno;
    if (count < (ssize_t)bytes.length) {
        if (transport->broken)
            return -ECONNRESET;
        transport->writable = false;
        set_interest(socket, socket->interest | UV_WRITABLE);
    }
    return count < 0 ? -EAGAIN : count;
}

static struct instant last_sent(const struct transport *transport)
{
    struct tcp_info info;
    if (getsockopt(socket_of(transport)->descriptor, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) < 0)
        return (struct instant){};
    return (struct instant){task_now(transport->owner).ns - milliseconds(info.tcpi_last_data_sent).ns};
}

static void shut_down(struct transport *transport)
{
    shutdown(socket_of(transport)->descriptor, SHUT_WR);
}

static void reset_on_close(struct transport *transport, bool reset)
{
    struct linger linger = {.l_onoff = reset, .l_linger = 0};
    setsockopt(socket_of(transport)->descriptor, SOL_SOCKET, SO_LINGER, &linger, sizeof linger);
}

static void on_closed(uv_handle_t *handle)
{
    MEMORY_DELETE(CONTAINER_OF(handle, struct socket, poll));
}

static struct socket **spare_for(struct loop *loop, int descriptor)
{
    return &loop->spare_sockets[descriptor % SPARE_SOCKETS];
}

static void discard_spare(struct socket **spare)
{
    if (*spare)
        uv_close((uv_handle_t *)&(*spare)->poll, on_closed);
    *spare = nullptr;
}

static struct loop *loop_of(const struct socket *socket)
{
    return CONTAINER_OF(socket->poll.loop, struct loop, uv);
}

static void close_now(struct socket *socket)
{
    uv_poll_stop(&socket->poll);
    close(socket->descriptor);
    struct socket **spare = spare_for(loop_of(socket), socket->descriptor);
    discard_spare(spare);
    *spare = socket;
}

/* Nobody waits for the close of a socket whose peer has gone, so that one lets a cancellation go first. */
static void close_socket(struct transport *transport)
{
    struct socket *socket = socket_of(transport);
    if (!transport->peer_closed) {
        close_now(socket);
        return;
    }
    socket->next_closing = loop_of(socket)->closing_sockets;
    loop_of(socket)->closing_sockets = socket;
}

void sockets_finish_closing(struct loop *loop)
{
    for (struct socket *socket; (socket = loop->closing_sockets); close_now(socket))
        loop->closing_sockets = socket->next_closing;
}

void sockets_discard_spares(struct loop *loop)
{
    for (size_t i = 0; i < SPARE_SOCKETS; i++)
        discard_spare(&loop->spare_sockets[i]);
}

static const struct transport_ops socket_ops = {
    .connect_error = connect_error,
    .receive = receive,
    .send = send_some,
    .last_sent = last_sent,
    .shut_down = shut_down,
    .reset_on_close = reset_on_close,
    .close = close_socket,
};

/*
 * Making a poll handle takes three system calls. A handle knows only its descriptor's number, and the kernel soon
 * gives a number out again, so a closed socket's handle is kept for that.
 */
static struct socket *socket_for(struct loop *loop, int descriptor)
{
    struct socket **spare = spare_for(loop, descriptor), *socket = *spare;
    if (socket && socket->descriptor == descriptor) {
        *spare = nullptr;
        return socket;
    }
    socket = MEMORY_NEW(struct socket);
    if (uv_poll_init(&loop->uv, &socket->poll, descriptor) == 0)
        return socket;
    MEMORY_DELETE(socket);
    return nullptr;
}

static struct transport *watch(struct loop *loop, int descriptor, struct task *owner, bool connected)
{
    struct socket *socket = socket_for(loop, descriptor);
    if (!socket) {
        close(descriptor);
        return nullptr;
    }
    socket->interest = 0;
    socket->transport = (struct transport){.ops = &socket_ops, .owner = owner, .writable = connected};
    socket->descriptor = descriptor;
    set_interest(socket, connected ? READING : READING | UV_WRITABLE);
    return &socket->transport;
}

struct transport *socket_adopt(struct loop *loop, int descriptor, struct task *owner)
{
    return watch(loop, descriptor, owner, true);
}

static void enable(int descriptor, int level, int option)
{
    setsockopt(descriptor, level, option, &(int){1}, sizeof(int));
}

static bool is_loopback(const struct address *address)
{
    if (address->any.sa_family == AF_INET)
        return ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return address->any.sa_family == AF_INET6 && IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
}

/* Connections accepted from a listener inherit these options. */
static int open_socket(const struct address *address)
{
    int descriptor = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (descriptor < 0)
        return -errno;
    if (address->any.sa_family != AF_UNIX)
        enable(descriptor, IPPROTO_TCP, TCP_NODELAY);
    /* Nothing is congested within one machine, and where the default is BBR its pacing slows large bodies. */
    if (is_loopback(address))
        setsockopt(descriptor, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));
    return descriptor;
}

static bool is_ready_for(int descriptor, short event)
{
    struct pollfd question = {.fd = descriptor, .events = event};
    return poll(&question, 1, 0) == 1 && question.revents == event;
}

static int close_with_errno(int descriptor)
{
    int error = errno;
    close(descriptor);
    return -error;
}

static void set_outgoing_options(int descriptor)
{
    /* We always speak first, and on a connecting socket this lets the handshake's last packet carry our first bytes. */
    enable(descriptor, IPPROTO_TCP, TCP_DEFER_ACCEPT);
    /*
     * Every cancellation closes a connection. If each port then sat out a minute in TIME_WAIT, some 500 a second would
     * use them all up. This way the port is free once the FIN has been acknowledged.
     */
    setsockopt(descriptor, IPPROTO_TCP, TCP_LINGER2, &(int){-1}, sizeof(int));
}

static int start_connecting(const struct address *address)
{
    int descriptor = open_socket(address);
    if (descriptor < 0)
        return descriptor;
    if (address->any.sa_family != AF_UNIX)
        set_outgoing_options(descriptor);
    if (connect(descriptor, &address->any, address_size(address)) < 0 && errno != EINPROGRESS)
        return close_with_errno(descriptor);
    return descriptor;
}

struct transport *socket_connect(struct network *network, const struct address *address, struct task *owner, int *error)
{
    int descriptor = start_connecting(address);
    *error = descriptor < 0 ? -descriptor : ENOMEM;
    if (descriptor < 0)
        return nullptr;
    /* Within one machine it is made by now, and finding that out costs less than a turn of the loop. */
    bool connected = is_ready_for(descriptor, POLLOUT);
    /* Otherwise the backlog was full. All who wait will try again at one moment, and must then be counted at once. */
    if (!connected && is_loopback(address))
        setsockopt(descriptor, IPPROTO_TCP, TCP_DEFER_ACCEPT, &(int){0}, sizeof(int));
    struct transport *transport = watch(CONTAINER_OF(network, struct loop, network), descriptor, owner, connected);
    if (transport && connected)
        task_wake(owner);
    return transport;
}

static void remove_if_abandoned(const struct address *address)
{
    struct stat file;
    if (lstat(address->local.sun_path, &file) < 0 || !S_ISSOCK(file.st_mode))
        return;
    int descriptor = start_connecting(address);
    if (descriptor == -ECONNREFUSED)
        unlink(address->local.sun_path);
    else if (descriptor >= 0)
        close(descriptor);
}

int socket_listen(const struct address *address)
{
    int descriptor = open_socket(address);
    if (descriptor < 0)
        return descriptor;
    if (address->any.sa_family == AF_UNIX)
        remove_if_abandoned(address);
    else
        enable(descriptor, SOL_SOCKET, SO_REUSEADDR);
    /* So that [::]:80 and 0.0.0.0:80 can both be listed, whatever the machine's default. */
    if (address->any.sa_family == AF_INET6)
        enable(descriptor, IPPROTO_IPV6, IPV6_V6ONLY);
    if (bind(descriptor, &address->any, address_size(address)) < 0 || listen(descriptor, INT32_MAX) < 0)
        return close_with_errno(descriptor);
    return descriptor;
}

bool socket_inherit(int descriptor, struct address *address)
{
    int listening = 0;
    getsockopt(descriptor, SOL_SOCKET, SO_ACCEPTCONN, &listening, &(socklen_t){sizeof listening});
    enable(descriptor, IPPROTO_TCP, TCP_NODELAY);
    fcntl(descriptor, F_SETFL, O_NONBLOCK);
    return listening && socket_local_address(descriptor, address);
}

bool socket_local_address(int descriptor, struct address *address)
{
    memset(address, 0, sizeof *address);
    return getsockname(descriptor, &address->any, &(socklen_t){sizeof *address}) == 0;
}

int socket_accept(struct transport *listener, struct address *peer, bool looks_for_more)
{
    if (!listener->readable)
        return -EAGAIN;
    struct socket *socket = socket_of(listener);
    memset(peer, 0, sizeof *peer);
    int descriptor = accept4(socket->descriptor, &peer->any, &(socklen_t){sizeof *peer}, SOCK_NONBLOCK | SOCK_CLOEXEC);
    int error = descriptor < 0 ? errno : 0;
    /* While descriptors are short the listener stays paused, or the loop would spin on it. */
    if (!socket_error_is_local(error))
        resume_reading(socket);
    /* An accept() that finds nobody has already made a socket, so it is cheaper to ask. */
    listener->readable = error ? error != EAGAIN : looks_for_more && is_ready_for(socket->descriptor, POLLIN);
    return error ? -error : descriptor;
}

bool socket_error_is_local(int error)
{
    return error == EMFILE || error == ENFILE || error == ENOBUFS || error == ENOMEM || error == EADDRNOTAVAIL;
}
