#include "config_support.h"

struct config *load_valid_at(struct text yaml, const char *path)
{
    struct buffer errors = {};
    struct config *config = config_load_text(yaml, path, &errors);
    assert_text_equal(buffer_text(&errors), "");
    assert_non_null(config);
    return config;
}

struct config *load_valid(const char *yaml)
{
    return load_valid_at(text_from_string(yaml), "test.yaml");
}

static bool gives_errors(struct text yaml, const char *path, const char *errors)
{
    struct buffer actual = {}, expected = {};
    for (struct text rest = text_from_string(errors); rest.length;) {
        struct text line = text_cut(&rest, '\n');
        buffer_printf(&expected, "%s:%.*s\n", path, TEXT_ARGUMENTS(line));
    }
    struct config *config = config_load_text(yaml, path, &actual);
    bool as_expected = !config && text_equal(buffer_text(&actual), buffer_text(&expected));
    if (!as_expected)
        print_error("expected:\n%.*sbut got:\n%.*s\n", TEXT_ARGUMENTS(buffer_text(&expected)),
                    TEXT_ARGUMENTS(buffer_text(&actual)));
    config_free(config);
    buffer_clear(&actual);
    buffer_clear(&expected);
    return as_expected;
}

void assert_errors_at(struct text yaml, const char *path, const char *errors)
{
    assert_true(gives_errors(yaml, path, errors));
}

void assert_all_faulty(const struct faulty_file *files, size_t count)
{
    size_t surprises = 0;
    for (size_t i = 0; i < count; i++)
        surprises += !gives_errors(text_from_string(files[i].yaml), "test.yaml", files[i].errors);
    assert_int_equal(surprises, 0);
}
