/* Cuts a log into lines. */
#include "traffic.h"

/* Room for the largest head that curfew can be set to take, with every byte escaped. */
constexpr int LONGEST_LINE = 8 << 20;

/* Files that are not lines of text get a better message than that their format is unknown. */
static const char *identify_file(struct text start)
{
    if (text_starts_with(start, TEXT("\x1f\x8b")))
        return "the file is compressed; pipe it through zcat";
    if (text_starts_with(start, TEXT("\xff\xfe")) || text_starts_with(start, TEXT("\xfe\xff")))
        return "the file is UTF-16; convert it to UTF-8";
    if (text_equal(start, TEXT("[")) || text_starts_with(start, TEXT("[{")))
        return "the file is a JSON array; give one object to a line, as jq -c '.[]' does";
    return nullptr;
}

static struct text without_padding(struct text line)
{
    if (text_starts_with(line, TEXT("\xef\xbb\xbf")))
        line = text_skip(line, strlen("\xef\xbb\xbf"));
    while (line.length && line.data[line.length - 1] == '\r')
        line.length--;
    return text_trim(line);
}

static const char *find_problem(struct traffic *traffic, struct text line, struct log_entry *entry)
{
    if (line.length > LONGEST_LINE)
        return "it is longer than 8 MiB";
    if (traffic->line == 1 && identify_file(line))
        return identify_file(line);
    /* Its first request alone would be read, and the rest lost in silence. */
    if (text_find(line, '\r') < line.length)
        return "it has a carriage return inside it; lines must end with a line feed";
    return log_line_parse(&traffic->parser, line, entry);
}

static void read_line(struct traffic *traffic, struct text line)
{
    traffic->line++;
    line = line.length > LONGEST_LINE ? line : without_padding(line);
    if (line.length == 0)
        return;
    struct log_entry entry;
    const char *problem = find_problem(traffic, line, &entry);
    struct line_counts *counts = &traffic->counts;
    if (!problem) {
        counts->requests++;
        counts->undated += entry.time.ns == 0;
        traffic_add(traffic, &entry);
    } else if (counts->unreadable++ == 0) {
        counts->log = traffic->log;
        counts->line = traffic->line;
        counts->problem = problem;
    }
}

static void keep_partial_line(struct traffic *traffic, struct text piece)
{
    buffer_append(&traffic->partial_line, text_first(piece, LONGEST_LINE + 1 - buffer_length(&traffic->partial_line)));
}

void traffic_begin_log(struct traffic *traffic, const char *name)
{
    traffic->log = name;
    traffic->line = 0;
}

void traffic_end_log(struct traffic *traffic)
{
    read_line(traffic, buffer_text(&traffic->partial_line));
    buffer_clear(&traffic->partial_line);
}

void traffic_read(struct traffic *traffic, struct text bytes)
{
    for (size_t end; (end = text_find(bytes, '\n')) < bytes.length; bytes = text_skip(bytes, end + 1)) {
        if (buffer_is_empty(&traffic->partial_line)) {
            read_line(traffic, text_first(bytes, end));
            continue;
        }
        keep_partial_line(traffic, text_first(bytes, end));
        read_line(traffic, buffer_text(&traffic->partial_line));
        buffer_clear(&traffic->partial_line);
    }
    keep_partial_line(traffic, bytes);
}

const struct line_counts *traffic_line_counts(const struct traffic *traffic)
{
    return &traffic->counts;
}
