#pragma once

#include <jansson.h>

/* Writes results.json, report.html and each of its plots as an SVG file. Says what is wrong. */
bool report_write(const json_t *comparison, const char *folder);
