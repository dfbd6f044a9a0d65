#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#include "command.h"
#include "curfew/base/calendar.h"
#include "curfew/base/diagnostic.h"
#include "curfew/base/json.h"
#include "curfew/config/load.h"
#include "curfew/receipt/store.h"

struct session {
    struct store *store;
    struct wall_time now;
    const char *route, *state; /* filters; nullptr for any */
    bool json, force;

    /* What a search for one receipt has found. */
    struct text wanted;
    struct buffer match;
    size_t matches, listed, unreadable;
};

static const char *state_of(const struct session *session, const struct receipt *receipt)
{
    return receipt_state_label(receipt_state_at(receipt, session->now));
}

static void print_member(const struct session *session, const char *name, struct text value)
{
    struct buffer quoted = {};
    json_append_string(&quoted, value);
    struct text text = buffer_text(&quoted);
    if (session->json)
        printf("%s\"%s\":%.*s", strcmp(name, "id") == 0 ? "{" : ",", name, TEXT_ARGUMENTS(text));
    else
        printf("%-12s%.*s\n", name, (int)text.length - 2, text.data + 1);
    buffer_clear(&quoted);
}

/* The response itself is not shown: it belongs to its caller. */
static void print_receipt(const struct session *session, const struct receipt *receipt)
{
    struct date_string date;
    print_member(session, "id", receipt->id);
    print_member(session, "state", text_from_string(state_of(session, receipt)));
    print_member(session, "key", text_starts_with(receipt->key, TEXT("\t")) ? TEXT("") : receipt->key);
    print_member(session, "route", receipt->route);
    print_member(session, "method", receipt->method);
    print_member(session, "path", receipt->path);
    print_member(session, "request_id", receipt->request_id);
    print_member(session, "created", calendar_format_rfc3339(receipt->created, &date));
    if (receipt->state == RECEIPT_FINISHED || receipt->state == RECEIPT_NOT_REPLAYABLE)
        print_member(session, "expires", calendar_format_rfc3339(receipt->until, &date));
    if (receipt->status)
        printf(session->json ? ",\"status\":%u" : "status      %u\n", receipt->status);
    if (session->json)
        puts("}");
}

static bool read_selected(struct session *session, struct text value, struct receipt *receipt)
{
    const char *problem = receipt_decode(value, receipt);
    if (problem && session->unreadable++ == 0)
        diagnose("%s", problem);
    return !problem && (!session->route || text_equal(receipt->route, text_from_string(session->route))) &&
           (!session->state || strcmp(state_of(session, receipt), session->state) == 0);
}

static void list_one(void *context, struct text value)
{
    struct session *session = context;
    struct receipt receipt;
    struct date_string date;
    if (!read_selected(session, value, &receipt))
        return;
    if (session->json) {
        print_receipt(session, &receipt);
        return;
    }
    if (session->listed++ == 0)
        printf("%-26s%-17s%-*s  %s\n", "CREATED", "STATE", RECEIPT_ID_LENGTH, "ID", "ROUTE  KEY");
    printf("%-26s%-17s%.*s  %.*s  %.*s\n", calendar_format_rfc3339(receipt.created, &date).data,
           state_of(session, &receipt), TEXT_ARGUMENTS(receipt.id), TEXT_ARGUMENTS(receipt.route),
           text_starts_with(receipt.key, TEXT("\t")) ? 0 : (int)receipt.key.length, receipt.key.data);
}

static bool report_store_error(const struct session *session)
{
    diagnose("receipt store %s: %s", session->store->name, session->store->error);
    return false;
}

static bool list(struct session *session)
{
    if (!session->store->ops->scan(session->store, list_one, session))
        return report_store_error(session);
    return session->unreadable == 0;
}

static void consider(void *context, struct text value)
{
    struct session *session = context;
    struct receipt receipt;
    if (!read_selected(session, value, &receipt) || text_equal(value, buffer_text(&session->match)) ||
        !(text_equal(receipt.id, session->wanted) || text_equal(receipt.key, session->wanted)))
        return;
    session->matches++;
    buffer_clear(&session->match);
    buffer_append(&session->match, value);
}

/* An id leads straight to its receipt, but a key has to be searched for. */
static bool search(struct session *session)
{
    struct wall_time unused;
    if (!receipt_id_parse(session->wanted, &unused))
        return session->store->ops->scan(session->store, consider, session);
    struct store_operation read = {.verb = STORE_READ};
    memcpy(read.id.string, session->wanted.data, RECEIPT_ID_LENGTH);
    bool done = store_run_one(session->store, &read);
    if (!buffer_is_empty(&read.found))
        consider(session, buffer_text(&read.found));
    buffer_clear(&read.found);
    return done;
}

static bool find(struct session *session, struct receipt *receipt)
{
    if (!search(session))
        return report_store_error(session);
    if (session->matches == 0)
        diagnose("no receipt has the id or key %s", session->wanted.data);
    if (session->matches > 1)
        diagnose("%zu receipts have the key %s; give --route, or an id from curfew receipts list", session->matches,
                 session->wanted.data);
    return session->matches == 1 && !receipt_decode(buffer_text(&session->match), receipt);
}

static bool show(struct session *session)
{
    struct receipt receipt;
    if (!find(session, &receipt))
        return false;
    print_receipt(session, &receipt);
    return true;
}

static bool release(struct session *session)
{
    struct receipt receipt;
    if (!find(session, &receipt))
        return false;
    if (receipt_state_at(&receipt, session->now) != RECEIPT_UNKNOWN && !session->force) {
        diagnose("this receipt is %s, so releasing it would let the request run twice; --force does it anyway",
                 state_of(session, &receipt));
        return false;
    }
    struct store_operation remove = {.verb = STORE_REMOVE};
    memcpy(remove.id.string, receipt.id.data, RECEIPT_ID_LENGTH);
    if (!store_run_one(session->store, &remove))
        return report_store_error(session);
    printf("released %.*s; the next request with its key will be forwarded\n", TEXT_ARGUMENTS(receipt.id));
    return true;
}

static const struct action {
    const char *name;
    bool (*run)(struct session *session);
    int operands;
} actions[] = {{"list", list, 1}, {"show", show, 2}, {"release", release, 2}};

static bool open_and_run(struct session *session, const char *path, const struct action *action)
{
    struct buffer errors = {};
    struct config *config = config_load_file(path, &errors);
    if (config && config->receipt_store.kind == STORE_NONE)
        buffer_printf(&errors, "%s has no receipt_store\n", path);
    else if (config)
        session->store = store_open(&config->receipt_store, STORE_TO_INSPECT, &errors);
    print_errors(&errors);
    bool succeeded = session->store && action->run(session);
    buffer_clear(&session->match);
    if (session->store)
        session->store->ops->close(session->store);
    if (config)
        config_free(config);
    return succeeded;
}

static bool is_state(const char *name)
{
    for (enum receipt_state state = RECEIPT_RUNNING; state <= RECEIPT_UNKNOWN; state++)
        if (strcmp(name, receipt_state_label(state)) == 0)
            return true;
    return false;
}

static enum exit_status read_options(struct session *session, int count, char **arguments)
{
    static const struct option options[] = {
        {"json", no_argument, nullptr, 'j'},
        {"force", no_argument, nullptr, 'f'},
        {"route", required_argument, nullptr, 'r'},
        {"state", required_argument, nullptr, 's'},
        {},
    };
    for (int option; (option = getopt_long(count, arguments, ":", options, nullptr)) != -1;) {
        if (option == '?' || option == ':')
            return option_error(&receipts_command, option, arguments);
        session->json |= option == 'j';
        session->force |= option == 'f';
        session->route = option == 'r' ? optarg : session->route;
        session->state = option == 's' ? optarg : session->state;
    }
    if (session->state && !is_state(session->state))
        return usage_error(&receipts_command, "%s is not a state", session->state);
    return EXIT_FINE;
}

static enum exit_status receipts(int count, char **arguments)
{
    struct session session = {.now = system_clock.wall(&system_clock)};
    enum exit_status status = read_options(&session, count, arguments);
    if (status != EXIT_FINE)
        return status;
    for (const struct action *action = actions; optind < count && action < actions + COUNT_OF(actions); action++) {
        if (strcmp(arguments[optind], action->name) != 0)
            continue;
        if (count - optind - 1 != action->operands)
            return usage_error(&receipts_command, "%s takes a configuration file%s", action->name,
                               action->operands > 1 ? ", and an id or a key" : "");
        session.wanted = text_from_string(arguments[count - 1]);
        return open_and_run(&session, arguments[optind + 1], action) ? EXIT_FINE : EXIT_BAD_INPUT;
    }
    return usage_error(&receipts_command, "expected list, show or release");
}

const struct command receipts_command = {
    .name = "receipts",
    .summary = "inspect and release stored receipts",
    .help = "Usage: curfew receipts list FILE [--state STATE] [--route NAME] [--json]\n"
            "       curfew receipts show FILE ID_OR_KEY [--route NAME] [--json]\n"
            "       curfew receipts release FILE ID_OR_KEY [--route NAME] [--force]\n"
            "\n"
            "FILE is the configuration that names the receipt_store. These work while curfew runs.\n"
            "\n"
            "release forgets a receipt whose outcome is unknown, so that its key can be used again. Do it once you\n"
            "know from the service that the request did not take effect.\n"
            "\n"
            "  --state STATE  running, finished, not_replayable or outcome_unknown\n"
            "  --route NAME   only receipts of this route\n"
            "  --json         one JSON object a line\n"
            "  --force        also release a receipt that is running or finished\n",
    .run = receipts,
};
