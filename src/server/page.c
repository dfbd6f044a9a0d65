#include "admin.h"

static const unsigned char html[] = {
#embed "page/page.html"
};

static const unsigned char css[] = {
#embed "page/page.css"
};

static const unsigned char js[] = {
#embed "page/page.js"
};

const struct text page_html = {(const char *)html, sizeof html};
const struct text page_css = {(const char *)css, sizeof css};
const struct text page_js = {(const char *)js, sizeof js};
