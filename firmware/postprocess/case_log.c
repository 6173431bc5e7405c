#include <string.h>

#include "postprocess.h"

typedef void (*write_function)(const void *text, size_t size);

static void write_text(write_function write, const char *text)
{
    write(text, strlen(text));
}

static void write_field(write_function write, const char *label, int32_t value)
{
    char digits[11], *first = digits + sizeof digits;
    uint32_t magnitude = value < 0 ? 0u - (uint32_t)value : (uint32_t)value;
    do {
        *--first = (char)('0' + magnitude % 10);
    } while (magnitude /= 10);
    if (value < 0) {
        *--first = '-';
    }
    write_text(write, label);
    write(first, (size_t)(digits + sizeof digits - first));
}

void pp_print(const char *name, const pp_settings *settings, const pp_result *result,
              write_function write)
{
    write_text(write, "CASE ");
    write_text(write, name);
    write_field(write, " kind=", settings->kind);
    write_field(write, " conf=", settings->conf_percent);
    write_field(write, " agn=", settings->agnostic);
    write_field(write, " thr=", result->threshold_code);
    write_field(write, " above=", result->above);
    write_field(write, " cand=", result->candidates);
    write_field(write, " kept=", result->kept);
    for (const pp_box *box = result->boxes; box < result->boxes + result->kept; box++) {
        write_field(write, "\n  BOX cls=", box->class_index);
        write_field(write, " q=", box->code);
        write_field(write, " x=", box->x);
        write_field(write, " y=", box->y);
        write_field(write, " w=", box->width);
        write_field(write, " h=", box->height);
    }
    write_text(write, "\nDONE\n");
}
