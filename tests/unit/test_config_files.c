/* Files as they are on disk: their encodings, their sizes, the files that they name, and the ones that we ship. */
#include <glob.h>
#include <openssl/pem.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "config_support.h"
#include "curfew/config/schema.h"

static void append_repeated(struct buffer *out, const char *piece, size_t count)
{
    for (size_t i = 0; i < count; i++)
        buffer_append(out, text_from_string(piece));
}

/* The text is ASCII. A character takes `width` bytes, and is in the one at `index`. */
static void encode_for_windows(struct buffer *out, const char *text, size_t width, size_t index)
{
    for (; *text; text++) {
        for (const char *byte = *text == '\n' ? "\r\n" : (const char[]){*text, '\0'}; *byte; byte++)
            for (size_t i = 0; i < width; i++)
                buffer_append_byte(out, (char)(i == index ? *byte : '\0'));
    }
}

static void files_from_windows_read_the_same(void **)
{
    static const struct {
        const char *mark;
        size_t width, index;
    } encodings[] = {{"", 1, 0}, {"\xef\xbb\xbf", 1, 0}, {"\xff\xfe", 2, 0}, {"\xfe\xff", 2, 1}};
    for (size_t i = 0; i < COUNT_OF(encodings); i++) {
        struct buffer yaml = {};
        buffer_append(&yaml, text_from_string(encodings[i].mark));
        encode_for_windows(&yaml, WITH_TOP("name: edge"), encodings[i].width, encodings[i].index);
        struct config *config = load_valid_at(buffer_text(&yaml), "a");
        assert_text_equal(config->name, "edge");
        config_free(config);

        encode_for_windows(&yaml, "drain: 5\n", encodings[i].width, encodings[i].index);
        assert_errors_at(buffer_text(&yaml), "a", "5:8: drain: needs a unit, such as 5ms or 5s");
        buffer_clear(&yaml);
    }
    assert_errors_at(TEXT("name: a\n# 5 \xb5s\n"), "a",
                     "2:5: not UTF-8 text (invalid leading UTF-8 octet); save the file as UTF-8");
}

static void an_unreadable_file_is_one_line(void **)
{
    static const char *const cases[][2] = {
        {"conf/absent", "conf/absent: cannot read the file: No such file or directory\n"},
        {"conf", "conf: cannot read the file: Is a directory\n"},
        {"/dev/zero", "/dev/zero: the file is larger than 16 MiB\n"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer errors = {};
        assert_null(config_load_file(cases[i][0], &errors));
        assert_text_equal(buffer_text(&errors), cases[i][1]);
        buffer_clear(&errors);
    }
}

static void alias_bombs_and_deep_nesting_are_refused(void **)
{
    struct buffer yaml = {};
    buffer_append(&yaml, TEXT("x-0: &0 [a, a]\n"));
    for (unsigned i = 1; i < 60; i++)
        buffer_printf(&yaml, "x-%u: &%u [*%u, *%u]\n", i, i, i - 1, i - 1);
    assert_errors_at(buffer_text(&yaml), "a",
                     "19:17: the file has more than 2000000 values once its aliases and variables are expanded");
    buffer_clear(&yaml);

    append_repeated(&yaml, "[", 1000000);
    assert_errors_at(buffer_text(&yaml), "a", "1:33: values are nested more than 32 deep");
    buffer_clear(&yaml);
}

static void matches_that_multiply_out_too_far_are_refused(void **)
{
    struct buffer yaml = {};
    buffer_append(&yaml, TEXT(LISTEN UPSTREAMS "routes: {upstream: api, budget: 1s, match: {methods: ["));
    append_repeated(&yaml, "GET, ", 32);
    buffer_append(&yaml, TEXT("], host: ["));
    append_repeated(&yaml, "a, ", 70000);
    buffer_append(&yaml, TEXT("]}}"));
    assert_errors_at(buffer_text(&yaml), "a",
                     "3:9: routes: too many combinations of hosts, paths, methods and headers");
    buffer_clear(&yaml);
}

static FILE *create_file(const char *folder, const char *name, const char *extension)
{
    char path[128];
    snprintf(path, sizeof path, "%s/%s.%s", folder, name, extension);
    FILE *file = fopen(path, "we");
    assert_non_null(file);
    return file;
}

static void write_identity(const char *folder, const char *name)
{
    EVP_PKEY *key = EVP_EC_gen("P-256");
    X509 *certificate = X509_new();
    X509_gmtime_adj(X509_getm_notBefore(certificate), 0);
    X509_gmtime_adj(X509_getm_notAfter(certificate), 3600);
    X509_set_pubkey(certificate, key);
    assert_true(X509_sign(certificate, key, EVP_sha256()));
    FILE *certificate_file = create_file(folder, name, "pem"), *key_file = create_file(folder, name, "key");
    assert_true(PEM_write_X509(certificate_file, certificate));
    assert_true(PEM_write_PrivateKey(key_file, key, nullptr, nullptr, 0, nullptr, nullptr));
    fclose(certificate_file);
    fclose(key_file);
    X509_free(certificate);
    EVP_PKEY_free(key);
}

struct workspace {
    char folder[32];
    char *home;
};

/* Works in a new folder with the identities "a" and "b", so that messages hold short and fixed paths. */
static int enter_workspace(void **state)
{
    static struct workspace workspace;
    workspace = (struct workspace){"/tmp/curfew-config-XXXXXX", get_current_dir_name()};
    assert_non_null(mkdtemp(workspace.folder));
    write_identity(workspace.folder, "a");
    write_identity(workspace.folder, "b");
    *state = &workspace;
    return chdir(workspace.folder);
}

static int leave_workspace(void **state)
{
    struct workspace *workspace = *state;
    int failures = unlink("a.pem") + unlink("a.key") + unlink("b.pem") + unlink("b.key");
    failures += chdir(workspace->home);
    free(workspace->home);
    return failures + rmdir(workspace->folder);
}

static void tls_files_are_loaded_and_shared(void **)
{
    struct config *config =
        load_valid("listen: {address: localhost:1, tls: [{cert: a.pem, key: a.key}, {cert: b.pem, key: b.key, "
                   "client_ca: a.pem}]}\n"
                   "upstreams:\n"
                   "  api: {servers: https://a, tls: {ca: a.pem, server_name: inner}}\n"
                   "  same: {servers: https://b, tls: {ca: a.pem}}\n"
                   "  other: {servers: https://b, tls: {ca: a.pem, cert: b.pem, key: b.key}}\n" ROUTES);
    const struct upstream_config *upstreams = config->upstreams.items;
    assert_non_null(config->listen.items[0].tls);
    assert_text_equal(upstreams[0].tls_server_name, "inner");
    assert_text_equal(upstreams[1].tls_server_name, "");
    assert_ptr_equal(upstreams[0].tls, upstreams[1].tls);
    assert_int_not_equal(tls_context_fingerprint(upstreams[0].tls), tls_context_fingerprint(upstreams[2].tls));
    config_free(config);
}

static void tls_errors_point_at_the_bad_file(void **)
{
    assert_errors_at(TEXT("listen:\n  address: localhost:1\n  tls:\n"
                          "  - {cert: a.pem, key: a.key}\n"
                          "  - {cert: c.pem, key: a.key}\n"
                          "  - {cert: a.pem, key: b.key}\n"
                          "  - {cert: a.pem, key: a.key, client_ca: a.key}\n"
                          "upstreams:\n"
                          "  api: {servers: https://a, tls: {ca: c.pem}}\n" ROUTES),
                     "./test.yaml",
                     "5:12: cannot use the certificate ./c.pem: No such file or directory\n"
                     "6:24: the private key ./b.key does not match the certificate ./a.pem\n"
                     "7:42: cannot use the CA certificate ./a.key: it holds none in unencrypted PEM form\n"
                     "9:39: cannot use the CA certificate ./c.pem: No such file or directory");
}

static void every_example_loads(void **)
{
    glob_t examples;
    assert_int_equal(glob("conf/*.yaml", 0, nullptr, &examples), 0);
    for (size_t i = 0; i < examples.gl_pathc; i++) {
        struct buffer errors = {};
        struct config *config = config_load_file(examples.gl_pathv[i], &errors);
        assert_text_equal(buffer_text(&errors), "");
        assert_non_null(config);
        config_free(config);
    }
    globfree(&examples);
}

/* Each key needs a row of a table that starts with its name and its default. Returns how many were checked. */
static size_t assert_documented(const char *manual, const struct value_type *type)
{
    size_t count = type->item ? assert_documented(manual, type->item) : 0;
    for (const struct config_key *key = type->keys; key && key->name; key++) {
        char row[128];
        if (key->initial)
            snprintf(row, sizeof row, "\n| `%s` | `%s` |", key->name, key->initial);
        else
            snprintf(row, sizeof row, "\n| `%s` | %s", key->name, key->rule == KEY_REQUIRED ? "required" : "");
        if (!strstr(manual, row))
            fail_msg("docs/configuration.md lacks the row%s", row);
        count += 1 + assert_documented(manual, key->type);
    }
    return count;
}

static void the_manual_lists_every_key_with_its_default(void **)
{
    FILE *file = fopen("docs/configuration.md", "re");
    assert_non_null(file);
    char *manual = nullptr;
    size_t size = 0;
    assert_true(getdelim(&manual, &size, '\0', file) > 0);
    fclose(file);
    assert_true(assert_documented(manual, &config_schema) > 80);
    free(manual);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(files_from_windows_read_the_same),
        cmocka_unit_test(an_unreadable_file_is_one_line),
        cmocka_unit_test(alias_bombs_and_deep_nesting_are_refused),
        cmocka_unit_test(matches_that_multiply_out_too_far_are_refused),
        cmocka_unit_test_setup_teardown(tls_files_are_loaded_and_shared, enter_workspace, leave_workspace),
        cmocka_unit_test_setup_teardown(tls_errors_point_at_the_bad_file, enter_workspace, leave_workspace),
        cmocka_unit_test(every_example_loads),
        cmocka_unit_test(the_manual_lists_every_key_with_its_default),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
