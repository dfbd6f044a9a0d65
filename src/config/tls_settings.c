#include "tls_settings.h"

#include "locations.h"
#include "values.h"

constexpr int MOST_SITES = 10000;

static void release_context(void *context)
{
    tls_context_release(context);
}

static void reject_file(struct reader *reader, const struct tls_error *error, const struct tls_files *files,
                        struct node *section, const char *ca_key)
{
    const char *key = error->path == files->cert ? "cert" : error->path == files->key ? "key" : ca_key;
    reject_key(reader, nullptr, node_get(section, key), "%s", error->message);
}

static const struct config_key site_keys[] = {
    {"cert", &file_type, offsetof(struct tls_files, cert), nullptr, "the certificate and its chain, in PEM",
     KEY_REQUIRED},
    {"key", &file_type, offsetof(struct tls_files, key), nullptr, "the certificate's private key, in PEM",
     KEY_REQUIRED},
    {"client_ca", &file_type, offsetof(struct tls_files, ca), nullptr,
     "requires a client certificate that one of these authorities signed", KEY_OPTIONAL},
    {},
};

/* Loads the site by itself, so that every site's fault is reported and not only the first. */
static void check_site(struct reader *reader, const struct tls_files *files, struct node *section)
{
    struct tls_error error;
    struct tls_context *context = tls_context_for_listener(files, 1, &error);
    if (!context)
        reject_file(reader, &error, files, section, "client_ca");
    tls_context_release(context);
}

static bool read_listener_tls(struct reader *reader, const struct value_type *type, struct node *node, void *target)
{
    struct array list = {};
    bool sound = read_list(reader, type, node, &list);
    const struct tls_files *sites = list.items;
    struct tls_error error;
    struct tls_context *context = sound ? tls_context_for_listener(sites, list.count, &error) : nullptr;
    if (context) {
        arena_adopt(reader->arena, context, release_context);
        *(struct tls_context **)target = context;
        return true;
    }
    if (sound)
        reject_file(reader, &error, &sites[error.index], node_item(node, error.index), "client_ca");
    for (size_t i = 0; i < list.count; i++)
        if (node_is_sound(node_item(node, i)))
            check_site(reader, &sites[i], node_item(node, i));
    return false;
}

static const struct value_type site_type = {
    .shape = SHAPE_SECTION,
    .description = "a mapping such as {cert: site.pem, key: site.key}",
    .size = sizeof(struct tls_files),
    .keys = site_keys,
    .read = read_section,
};

const struct value_type listener_tls_type = {
    .shape = SHAPE_LIST,
    .size = sizeof(struct tls_context *),
    .words = WORDS("none"),
    .meanings = &(struct tls_context *const){nullptr},
    .least = 1,
    .most = MOST_SITES,
    .item = &site_type,
    .read = read_listener_tls,
};

static bool read_server_name(struct reader *reader, const struct value_type *type, struct node *node, void *target)
{
    *(struct text *)target = node->text;
    return host_is_valid(node->text) || reject_as_unexpected(reader, type, node);
}

static const struct value_type server_name_type = {.description = "a host name with no port", .read = read_server_name};

#define UPSTREAM(member) offsetof(struct upstream_config, member)

static const struct config_key upstream_tls_keys[] = {
    {"ca", &file_type, UPSTREAM(tls_files.ca), nullptr, "the authorities to trust in place of the system's",
     KEY_OPTIONAL},
    {"server_name", &server_name_type, UPSTREAM(tls_server_name), nullptr,
     "the name to ask for and verify, in place of each server's host", KEY_OPTIONAL},
    {"cert", &file_type, UPSTREAM(tls_files.cert), nullptr, "a client certificate to present", KEY_OPTIONAL},
    {"key", &file_type, UPSTREAM(tls_files.key), nullptr, "the client certificate's private key", KEY_OPTIONAL},
    {},
};

static bool read_upstream_tls(struct reader *reader, const struct value_type *type, struct node *node, void *target)
{
    bool sound = read_section(reader, type, node, target);
    struct node *cert = node_get(node, "cert"), *key = node_get(node, "key");
    if (cert && !key)
        return reject_key(reader, "cert", cert, "needs \"key\" beside it");
    if (key && !cert)
        return reject_key(reader, "key", key, "needs \"cert\" beside it");
    return sound;
}

const struct value_type upstream_tls_type = {
    .shape = SHAPE_SECTION,
    .description = "a mapping such as {ca: internal.pem}",
    .keys = upstream_tls_keys,
    .read = read_upstream_tls,
};

static struct text identify_files(struct reader *reader, const struct tls_files *files)
{
    struct buffer joined = {};
    buffer_printf(&joined, "%s\n%s\n%s", files->cert ? files->cert : "", files->key ? files->key : "",
                  files->ca ? files->ca : "");
    struct text identity = arena_text(reader->arena, buffer_text(&joined));
    buffer_clear(&joined);
    return identity;
}

/* Reading the system's roots takes tens of milliseconds, so those who name the same files share a context. */
struct tls_context *load_upstream_tls(struct reader *reader, const struct tls_files *files, struct node *section)
{
    struct text identity = identify_files(reader, files);
    struct tls_context *context = name_map_get(&reader->tls_contexts, nullptr, identity);
    if (context)
        return context;
    struct tls_error error;
    context = tls_context_for_upstream(files, &error);
    if (!context) {
        reject_file(reader, &error, files, section, "ca");
        return nullptr;
    }
    arena_adopt(reader->arena, context, release_context);
    name_map_put(&reader->tls_contexts, nullptr, identity, context);
    return context;
}
