#include "setup.h"

#include <sys/utsname.h>

#include "curfew/base/diagnostic.h"
#include "curfew/net/loop.h"
#include "files.h"
#include "rig.h"

#define OUTPUT "setup.out"

static int run_to_end(struct words *words, struct buffer *output)
{
    int status = process_wait(process_start(words->items, ANY_CORE, OUTPUT), seconds(20));
    file_read(OUTPUT, output);
    words_clear(words);
    return status;
}

bool setup_certificate(void)
{
    struct words words = {};
    struct buffer output = {}, both = {};
    words_split(&words, TEXT("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30 "
                             "-subj /CN=localhost -addext subjectAltName=DNS:localhost,IP:127.0.0.1 "
                             "-keyout key.pem -out " CERTIFICATE_FILE));
    bool is_made = run_to_end(&words, &output) == 0 && file_read(CERTIFICATE_FILE, &both) &&
                   file_read("key.pem", &both) && file_write("both.pem", buffer_text(&both));
    if (!is_made)
        diagnose("cannot make a certificate with openssl: %s", buffer_string(&output));
    buffer_clear(&output);
    buffer_clear(&both);
    return is_made;
}

/* The first line, without what some programs add after their version. */
static json_t *version_in(struct text output)
{
    struct text line = text_cut(&output, '\n');
    static const char *const endings[] = {" - ", " ["};
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        const char *ending = memmem(line.data, line.length, endings[i], strlen(endings[i]));
        if (ending)
            line.length = (size_t)(ending - line.data);
    }
    return json_stringn(line.data, line.length);
}

bool setup_note_version(json_t *versions, const char *name, const char *program, const char *option)
{
    struct words words = {};
    struct buffer output = {};
    words_add(&words, text_from_string(program));
    words_add(&words, text_from_string(option));
    bool is_installed = run_to_end(&words, &output) != STATUS_NOT_FOUND;
    if (is_installed)
        json_object_set_new(versions, name, version_in(buffer_text(&output)));
    buffer_clear(&output);
    return is_installed;
}

json_t *setup_describe_machine(void)
{
    struct utsname system;
    struct buffer processors = {};
    uname(&system);
    file_read("/proc/cpuinfo", &processors);
    struct text model = text_after(text_after(buffer_text(&processors), "model name"), ":");
    if (!model.length)
        model = text_from_string(system.machine);
    json_t *description = json_sprintf("%u CPUs of %.*s, %s %s", loop_available_cpus(), TEXT_ARGUMENTS(model),
                                       system.sysname, system.release);
    buffer_clear(&processors);
    return description;
}
