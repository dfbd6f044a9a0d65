#include "exposition.h"

void exposition_family(struct exposition *exposition, const char *name, const char *type, const char *help)
{
    exposition->family = name;
    buffer_printf(exposition->out, "# HELP curfew_%s %s\n# TYPE curfew_%s %s\n", name, help, name, type);
}

void exposition_label(struct exposition *exposition, const char *name, struct text value)
{
    struct buffer *out = &exposition->labels;
    buffer_append_byte(out, buffer_is_empty(out) ? '{' : ',');
    buffer_append(out, text_from_string(name));
    buffer_append(out, TEXT("=\""));
    for (size_t i = 0; i < value.length; i++) {
        char byte = value.data[i];
        if (byte == '"' || byte == '\\' || byte == '\n')
            buffer_append_byte(out, '\\');
        buffer_append(out, byte == '\n' ? TEXT("n") : (struct text){&byte, 1});
    }
    buffer_append_byte(out, '"');
}

static void append_millionths(struct buffer *out, uint64_t millionths)
{
    buffer_append_number(out, millionths / MILLION);
    uint64_t rest = millionths % MILLION;
    if (rest)
        buffer_append_byte(out, '.');
    for (uint64_t unit = MILLION / 10; rest; rest %= unit, unit /= 10)
        buffer_append_byte(out, (char)('0' + rest / unit));
}

/* Leaves the labels open, for `le`. */
static void append_series(const struct exposition *exposition, struct text suffix)
{
    buffer_append(exposition->out, TEXT("curfew_"));
    buffer_append(exposition->out, text_from_string(exposition->family));
    buffer_append(exposition->out, suffix);
    buffer_append(exposition->out, buffer_text(&exposition->labels));
}

static void begin_sample(const struct exposition *exposition, struct text suffix)
{
    append_series(exposition, suffix);
    buffer_append(exposition->out, buffer_is_empty(&exposition->labels) ? TEXT(" ") : TEXT("} "));
}

static void end_sample(struct exposition *exposition)
{
    buffer_append_byte(exposition->out, '\n');
    buffer_clear(&exposition->labels);
}

void exposition_count(struct exposition *exposition, uint64_t count)
{
    begin_sample(exposition, TEXT(""));
    buffer_append_number(exposition->out, count);
    end_sample(exposition);
}

void exposition_millionths(struct exposition *exposition, uint64_t millionths)
{
    begin_sample(exposition, TEXT(""));
    append_millionths(exposition->out, millionths);
    end_sample(exposition);
}

static void append_bucket(const struct exposition *exposition, size_t bucket, uint64_t count)
{
    struct buffer *out = exposition->out;
    append_series(exposition, TEXT("_bucket"));
    buffer_append(out, buffer_is_empty(&exposition->labels) ? TEXT("{le=\"") : TEXT(",le=\""));
    if (bucket < HISTOGRAM_BOUNDS)
        append_millionths(out, histogram_bounds[bucket]);
    else
        buffer_append(out, TEXT("+Inf"));
    buffer_append(out, TEXT("\"} "));
    buffer_append_number(out, count);
    buffer_append_byte(out, '\n');
}

void exposition_histogram(struct exposition *exposition, const struct histogram *histogram,
                          struct bucket_choice buckets)
{
    uint64_t count = 0;
    for (size_t bucket = 0, chosen = 0; bucket < HISTOGRAM_BOUNDS; bucket++) {
        count += histogram->counts[bucket];
        if (chosen < buckets.count && histogram_bounds[bucket] == buckets.bounds[chosen]) {
            append_bucket(exposition, bucket, count);
            chosen++;
        }
    }
    count += histogram->counts[HISTOGRAM_BOUNDS];
    append_bucket(exposition, HISTOGRAM_BOUNDS, count);
    begin_sample(exposition, TEXT("_count"));
    buffer_append_number(exposition->out, count);
    buffer_append_byte(exposition->out, '\n');
    begin_sample(exposition, TEXT("_sum"));
    append_millionths(exposition->out, histogram->sum);
    end_sample(exposition);
}
