#include "plot.h"

#include <math.h>

constexpr int WIDTH = 640;
constexpr int LEFT = 64;
constexpr int RIGHT = WIDTH - 24;
constexpr int TOP = 44;
constexpr int BOTTOM = 280;
constexpr int LEGEND_TOP = BOTTOM + 64;
constexpr int LEGEND_COLUMNS = 3;
constexpr int LEGEND_LINE = 20;
constexpr int MOST_TICKS = 6;

/* Okabe and Ito's colours, which the colour-blind can tell apart. Dashes let a line show through one that covers it. */
static const struct pen {
    const char *colour, *dashes;
    double width;
} pens[] = {
    {"#0072b2", "none", 3}, {"#009e73", "7 4", 2},     {"#d55e00", "3 3", 2}, {"#cc79a7", "11 6", 2},
    {"#e69f00", "2 5", 2},  {"#56b4e9", "9 3 2 3", 2}, {"#555555", "5 8", 2},
};

struct axis {
    double step;
    int ticks;
};

void markup_append_text(struct buffer *out, const char *text)
{
    for (; *text; text++) {
        if (strchr("<>&\"'", *text))
            buffer_printf(out, "&#%d;", *text);
        else
            buffer_append_byte(out, (char)((unsigned char)*text < ' ' ? ' ' : *text));
    }
}

void plot_add(struct plot *plot, const char *line, double x, double y)
{
    if (!isfinite(x))
        return;
    if (!json_object_get(plot->lines, line))
        json_object_set_new(plot->lines, line, json_array());
    if (isfinite(y))
        json_array_append_new(json_object_get(plot->lines, line), json_pack("[ff]", x, y));
}

static double coordinate(const json_t *point, size_t dimension)
{
    return json_number_value(json_array_get(point, dimension));
}

/* Steps of 1, 2 or 5 times a power of ten. */
static struct axis fit_axis(const struct plot *plot, size_t dimension)
{
    double largest = 1;
    const char *name;
    json_t *points;
    json_object_foreach (plot->lines, name, points)
        for (size_t i = 0; i < json_array_size(points); i++)
            largest = fmax(largest, coordinate(json_array_get(points, i), dimension));
    double power = pow(10, floor(log10(largest / MOST_TICKS))), needed = largest / MOST_TICKS / power;
    double step = power * (needed <= 1 ? 1 : needed <= 2 ? 2 : needed <= 5 ? 5 : 10);
    return (struct axis){step, (int)ceil(largest / step)};
}

static double place(struct axis axis, double value, double from, double to)
{
    return from + (to - from) * value / (axis.step * axis.ticks);
}

static void draw_text(struct buffer *out, double x, double y, const char *attributes, const char *text)
{
    buffer_printf(out, "<text x=\"%.1f\" y=\"%.1f\" %s>", x, y, attributes);
    markup_append_text(out, text);
    buffer_printf(out, "</text>\n");
}

static void draw_axes(struct buffer *out, const struct plot *plot, struct axis across, struct axis up)
{
    char label[32];
    for (int i = 0; i <= up.ticks; i++) {
        double y = place(up, i * up.step, BOTTOM, TOP);
        buffer_printf(out, "<path d=\"M%d %.1fH%d\" stroke=\"%s\"/>\n", LEFT, y, RIGHT, i ? "#e6eaef" : "#818b98");
        snprintf(label, sizeof label, "%g", i * up.step);
        draw_text(out, LEFT - 8, y + 4, "text-anchor=\"end\"", label);
    }
    for (int i = 0; i <= across.ticks; i++) {
        snprintf(label, sizeof label, "%g", i * across.step);
        draw_text(out, place(across, i * across.step, LEFT, RIGHT), BOTTOM + 18, "text-anchor=\"middle\"", label);
    }
    draw_text(out, LEFT, 24, "font-size=\"15\" font-weight=\"600\"", plot->title);
    draw_text(out, (LEFT + RIGHT) / 2.0, BOTTOM + 38, "text-anchor=\"middle\"", plot->x_label);
    draw_text(out, -(TOP + BOTTOM) / 2.0, 16, "text-anchor=\"middle\" transform=\"rotate(-90)\"", plot->y_label);
}

static void open_stroke(struct buffer *out, const struct pen *pen)
{
    buffer_printf(out, "<polyline fill=\"none\" stroke=\"%s\" stroke-width=\"%g\" stroke-dasharray=\"%s\" points=\"",
                  pen->colour, pen->width, pen->dashes);
}

static void draw_line(struct buffer *out, const json_t *points, const struct pen *pen, struct axis across,
                      struct axis up)
{
    struct buffer dots = {};
    open_stroke(out, pen);
    for (size_t i = 0; i < json_array_size(points); i++) {
        double x = place(across, coordinate(json_array_get(points, i), 0), LEFT, RIGHT);
        double y = place(up, coordinate(json_array_get(points, i), 1), BOTTOM, TOP);
        buffer_printf(out, "%.1f,%.1f ", x, y);
        buffer_printf(&dots, "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"%g\" fill=\"%s\"/>", x, y, pen->width + 0.5,
                      pen->colour);
    }
    buffer_printf(out, "\"/>%.*s\n", TEXT_ARGUMENTS(buffer_text(&dots)));
    buffer_clear(&dots);
}

static void draw_key(struct buffer *out, const char *name, const struct pen *pen, int index)
{
    int x = LEFT + index % LEGEND_COLUMNS * (RIGHT - LEFT) / LEGEND_COLUMNS;
    int y = LEGEND_TOP + index / LEGEND_COLUMNS * LEGEND_LINE;
    open_stroke(out, pen);
    buffer_printf(out, "%d,%d %d,%d\"/>", x, y - 4, x + 30, y - 4);
    draw_text(out, x + 38, y, "", name);
}

void plot_draw(struct buffer *out, const struct plot *plot)
{
    struct axis across = fit_axis(plot, 0), up = fit_axis(plot, 1);
    int legend_lines = ((int)json_object_size(plot->lines) + LEGEND_COLUMNS - 1) / LEGEND_COLUMNS;
    int height = LEGEND_TOP + legend_lines * LEGEND_LINE, index = 0;
    buffer_printf(out,
                  "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" viewBox=\"0 0 %d %d\" "
                  "role=\"img\" font-family=\"system-ui, sans-serif\" font-size=\"13\" fill=\"#1f2328\">\n<title>",
                  WIDTH, height, WIDTH, height);
    markup_append_text(out, plot->title);
    buffer_printf(out, "</title>\n<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n");
    draw_axes(out, plot, across, up);
    const char *name;
    json_t *points;
    json_object_foreach (plot->lines, name, points) {
        const struct pen *pen = &pens[(size_t)index % COUNT_OF(pens)];
        draw_line(out, points, pen, across, up);
        draw_key(out, name, pen, index++);
    }
    buffer_printf(out, "</svg>\n");
}
