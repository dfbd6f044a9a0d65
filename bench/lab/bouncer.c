#include "bouncer.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "files.h"

constexpr int TUNNELS = 64;

static int open_tunnel(const struct rig *rig)
{
    struct buffer head = {};
    int descriptor = rig_connect(rig);
    dprintf(descriptor, "GET / HTTP/1.1\r\nHost: lab\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
                        "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n");
    bool is_open = socket_read_head(descriptor, &head) && number_after(buffer_text(&head), "HTTP/1.1") == 101;
    buffer_clear(&head);
    return is_open ? descriptor : -1;
}

/* A read that has a time limit is interrupted when the process is stopped between turns. */
static bool comes_back(int tunnel, const unsigned char *message)
{
    unsigned char echo[MESSAGE_SIZE];
    return TEMP_FAILURE_RETRY(recv(tunnel, echo, sizeof echo, MSG_WAITALL)) == sizeof echo &&
           memcmp(echo, message, sizeof echo) == 0;
}

const char *bounce_messages(const struct rig *rig)
{
    /* A binary frame with a mask of zeroes, which follows its two bytes of head. */
    const unsigned char message[MESSAGE_SIZE] = {0x82, 0x80 | (MESSAGE_SIZE - 6)};
    int tunnels[TUNNELS];
    for (size_t i = 0; i < TUNNELS; i++)
        if ((tunnels[i] = open_tunnel(rig)) < 0)
            return "the upgrade was refused";
    for (size_t turn = 0;; turn++) {
        int tunnel = tunnels[turn % TUNNELS];
        if (turn >= TUNNELS && !comes_back(tunnel, message))
            return "a message did not come back";
        if (write(tunnel, message, sizeof message) != sizeof message)
            return "a tunnel was closed";
    }
}
