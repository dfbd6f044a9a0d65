#include "files.h"

#include <ftw.h>
#include <stdio.h>

constexpr int LARGEST_FILE = 16 << 20;
constexpr int OPEN_FOLDERS = 8;

bool file_read(const char *path, struct buffer *content)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    while (!feof(file) && !ferror(file) && buffer_length(content) < LARGEST_FILE)
        buffer_commit(content, fread(buffer_reserve(content, BUFSIZ), 1, BUFSIZ, file));
    bool is_read = !ferror(file);
    fclose(file);
    return is_read;
}

bool file_write(const char *path, struct text content)
{
    FILE *file = fopen(path, "we");
    if (!file)
        return false;
    bool is_written = fwrite(content.data, 1, content.length, file) == content.length;
    return fclose(file) == 0 && is_written;
}

static int remove_entry(const char *path, const struct stat *, int, struct FTW *)
{
    return remove(path);
}

void folder_remove(const char *path)
{
    nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
}

const char *buffer_string(struct buffer *buffer)
{
    *buffer_reserve(buffer, 1) = '\0';
    return buffer_text(buffer).data;
}

struct text text_after(struct text text, const char *label)
{
    const char *found = memmem(text.data, text.length, label, strlen(label));
    struct text rest = found ? text_skip(text, (size_t)(found - text.data) + strlen(label)) : TEXT("");
    return text_trim(text_cut(&rest, '\n'));
}

uint64_t number_after(struct text text, const char *label)
{
    struct text rest = text_after(text, label);
    uint64_t number;
    return text_to_number(text_cut_digits(&rest), &number) ? number : 0;
}
