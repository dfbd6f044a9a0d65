/* Any text is either a configuration that can be put to use, or refused with a message that names the file. */
#include <stdlib.h>

#include "curfew/config/load.h"
#include "fuzzing.h"

/* The linker puts these in place of the real ones, so that no path which the fuzzer invents is ever opened. */
// NOLINTBEGIN(misc-use-internal-linkage,readability-redundant-parentheses): typeof needs its parentheses
typeof(tls_context_for_listener) __wrap_tls_context_for_listener;
typeof(tls_context_for_upstream) __wrap_tls_context_for_upstream, __real_tls_context_for_upstream;
// NOLINTEND(misc-use-internal-linkage,readability-redundant-parentheses)

struct tls_context *__wrap_tls_context_for_listener(const struct tls_files *sites, size_t, struct tls_error *error)
{
    return __wrap_tls_context_for_upstream(sites, error);
}

struct tls_context *__wrap_tls_context_for_upstream(const struct tls_files *files, struct tls_error *error)
{
    static struct tls_context *system_roots;
    if (!files->cert && !files->ca) {
        system_roots = system_roots ? system_roots : __real_tls_context_for_upstream(&(struct tls_files){}, error);
        return tls_context_retain(system_roots);
    }
    *error = (struct tls_error){.path = files->cert ? files->cert : files->ca, .message = "no file is read"};
    return nullptr;
}

[[gnu::constructor]] static void set_variables(void)
{
    clearenv();
    setenv("PORT", "8080", true);
    setenv("EMPTY", "", true);
}

static void load_and_reload(struct config *config, struct text yaml)
{
    struct buffer errors = {};
    struct config *again = config_load_text(yaml, "fuzz.yaml", &errors);
    REQUIRE(again, "the same text was refused the second time");
    struct generation *first = generation_new(config, nullptr, 1, (struct instant){});
    struct generation *second = generation_new(again, first, 1, (struct instant){});
    generation_release(first);
    generation_release(second);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct text yaml = {(const char *)data, size};
    struct buffer errors = {};
    struct config *config = config_load_text(yaml, "fuzz.yaml", &errors);
    REQUIRE((config != nullptr) == buffer_is_empty(&errors), "the result and the errors disagree");
    for (struct text rest = buffer_text(&errors); rest.length;) {
        struct text line = text_cut(&rest, '\n');
        REQUIRE(text_starts_with(line, TEXT("fuzz.yaml:")), "an error names no file: %.*s", TEXT_ARGUMENTS(line));
    }
    if (config)
        load_and_reload(config, yaml);
    buffer_clear(&errors);
    return 0;
}
