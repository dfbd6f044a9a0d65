/* Transports on real sockets, where the simulation's wire cannot tell whether the loop is still watching. */
#include <unistd.h>

#include "curfew/base/memory.h"
#include "curfew/net/socket.h"
#include "testing.h"

#define PATIENCE seconds(20)

static struct loop *loop;
static struct task owner;
static struct transport *transport;
static int ours, peer;

static void stop_loop(struct task *)
{
    loop_stop(loop);
}

static void await_wake_up(void)
{
    struct instant limit = instant_add(scheduler_read_clock(owner.scheduler), PATIENCE);
    task_wake_at(&owner, limit);
    loop_run(loop);
    assert_false(instant_reached(limit, task_now(&owner)));
}

static void await_input(const char *expected)
{
    for (transport_fill(transport); buffer_length(&transport->input) < strlen(expected); transport_fill(transport))
        await_wake_up();
    assert_text_equal(buffer_text(&transport->input), expected);
    buffer_clear(&transport->input);
}

static void peer_sends(const char *bytes)
{
    assert_int_equal(write(peer, bytes, strlen(bytes)), strlen(bytes));
}

static void connect_pair(void)
{
    int pair[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair), 0);
    ours = pair[0];
    peer = pair[1];
    transport = socket_adopt(loop, ours, &owner);
}

static int set_up(void **)
{
    loop = loop_new(&(int){0});
    task_init(&owner, loop_scheduler(loop), stop_loop);
    connect_pair();
    return 0;
}

static int tear_down(void **)
{
    transport_close(transport);
    close(peer);
    task_retire(&owner);
    loop_free(loop);
    assert_int_equal(memory_blocks_in_use(), 0);
    return 0;
}

static void only_an_owner_that_waits_for_input_is_read_for(void **)
{
    peer_sends("a");
    await_wake_up();
    assert_null(transport->read_early);
    await_input("a");

    assert_false(transport_fill(transport));
    peer_sends("b");
    while (!transport_can_fill(transport))
        await_wake_up();
    assert_non_null(transport->read_early);
}

static void reading_resumes_after_a_pause_with_bytes_read_early(void **)
{
    assert_false(transport_fill(transport));
    peer_sends("a");
    await_wake_up();
    peer_sends("b");
    /* The second event that goes unused is the one that pauses the watching. */
    await_wake_up();
    await_wake_up();
    await_input("ab");
    peer_sends("c");
    await_input("c");
}

static void a_posted_message_waits_for_room_and_is_reported(void **)
{
    char bytes[4096] = {};
    size_t backlog = 0;
    for (ssize_t count; (count = write(ours, bytes, sizeof bytes)) > 0;)
        backlog += (size_t)count;
    buffer_append(&transport->output, TEXT("last"));
    assert_false(transport_post(transport));
    await_wake_up();
    assert_false(transport_is_posted(transport) || transport_flush(transport) || transport_is_flushed(transport));

    while (backlog)
        backlog -= (size_t)read(peer, bytes, size_min(backlog, sizeof bytes));
    while (!transport_flush(transport))
        await_wake_up();
    buffer_append(&transport->output, TEXT(" word"));
    assert_false(transport_post(transport));
    await_wake_up();
    assert_true(transport_is_flushed(transport) && transport_flush(transport));
    assert_false(transport_flush(transport));
    assert_int_equal(read(peer, bytes, sizeof bytes), strlen("last word"));
    assert_string_equal(bytes, "last word");
}

static void a_descriptor_that_is_given_out_again_starts_afresh(void **)
{
    int first = ours;
    assert_int_equal(write(ours, "unread", 1), 1);
    close(peer);
    while (!transport->broken)
        await_wake_up();
    transport_close(transport);
    task_wake(&owner);
    await_wake_up();

    connect_pair();
    assert_int_equal(ours, first);
    peer_sends("new");
    await_input("new");
    assert_false(transport->broken || transport->peer_closed);
}

#define SOCKET_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        SOCKET_TEST(only_an_owner_that_waits_for_input_is_read_for),
        SOCKET_TEST(reading_resumes_after_a_pause_with_bytes_read_early),
        SOCKET_TEST(a_posted_message_waits_for_room_and_is_reported),
        SOCKET_TEST(a_descriptor_that_is_given_out_again_starts_afresh),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
