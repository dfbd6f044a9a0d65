/* Line plots, as SVG that can stand alone or inside a page. */
#pragma once

#include <jansson.h>

#include "curfew/base/buffer.h"

/* Both axes start at zero. */
struct plot {
    const char *title, *x_label, *y_label;
    json_t *lines; /* arrays of [x, y], by name */
};

/* A point that is not finite is left out, but its line keeps its place, and so its colour. */
void plot_add(struct plot *plot, const char *line, double x, double y);

void plot_draw(struct buffer *out, const struct plot *plot);

/* Escaped for HTML and XML. */
void markup_append_text(struct buffer *out, const char *text);
