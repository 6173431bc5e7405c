/* Version 1 of the protocol in docs/formats.md. */
#include "probe.h"

#include <string.h>

enum {
    MAX_NAME_LENGTH = 40,
    MAX_LINE_LENGTH = 256,
    DATA_BYTES_PER_LINE = 144, /* bytes; fewer after a long key */
    CHECKSUMS_PER_LINE = 16,
    MAX_REQUEST_LENGTH = 576,
    CRC_FIELD_LENGTH = 9 /* '*' and eight digits */
};

static const char LINE_PREFIX[] = "@P1";
static const char BASE64[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

static struct {
    probe_write_t write;
    const char *firmware_id;
    uint32_t sequence;
    uint32_t frame;
    uint32_t in_frame;
    uint32_t request_id;  /* the request that this frame answers, or 0 */
    uint32_t input_bytes; /* 0 unless probe_listen() has set an input buffer */
    uint32_t length;
    char line[MAX_LINE_LENGTH];
} sender;

uint32_t probe_crc32(uint32_t crc, const void *data, size_t bytes)
{
    static const uint32_t nibbles[16] = {
        0x00000000u, 0x1db71064u, 0x3b6e20c8u, 0x26d930acu, 0x76dc4190u, 0x6b6b51f4u,
        0x4db26158u, 0x5005713cu, 0xedb88320u, 0xf00f9344u, 0xd6d6a3e8u, 0xcb61b38cu,
        0x9b64c2b0u, 0x86d3d2d4u, 0xa00ae278u, 0xbdbdf21cu};
    const uint8_t *next = (const uint8_t *)data;
    crc = ~crc;
    while (bytes--) {
        crc ^= *next++;
        crc = (crc >> 4) ^ nibbles[crc & 15u];
        crc = (crc >> 4) ^ nibbles[crc & 15u];
    }
    return ~crc;
}

/* ---- Line encoding ---- */

static void put_char(char character)
{
    sender.line[sender.length++] = character;
}

static void put_digits(uint32_t value, uint32_t digits)
{
    while (digits < 8 && value >> (4 * digits)) {
        digits++;
    }
    while (digits--) {
        put_char("0123456789abcdef"[(value >> (4 * digits)) & 15u]);
    }
}

static void put_number(uint32_t value)
{
    put_char(' ');
    put_digits(value, 1);
}

static void put_float(const float *value)
{
    uint32_t bits;
    memcpy(&bits, value, sizeof bits);
    put_number(bits);
}

static void put_name(const char *name)
{
    uint32_t i;
    if (!name || !*name) {
        name = "-";
    }
    put_char(' ');
    for (i = 0; name[i] && i < MAX_NAME_LENGTH; i++) {
        const char c = name[i];
        put_char(c > ' ' && c <= '~' && c != '@' && c != '*' ? c : '_');
    }
}

static void begin_line(char kind)
{
    memcpy(sender.line, LINE_PREFIX, sizeof LINE_PREFIX - 1);
    sender.length = sizeof LINE_PREFIX - 1;
    put_number(sender.sequence);
    put_number(sender.frame);
    put_char(' ');
    put_char(kind);
}

static void send_line(void)
{
    const uint32_t crc = probe_crc32(0, sender.line, sender.length);
    put_char('*');
    put_digits(crc, 8);
    put_char('\n');
    sender.sequence++;
    if (sender.write) {
        sender.write(sender.line, sender.length);
    }
}

static void send_named(char kind, const char *name, uint32_t value)
{
    begin_line(kind);
    put_name(name);
    put_number(value);
    send_line();
}

/* Completes the header line of a tensor or an image, and sends the data lines. */
static void send_bytes(const char *key, const void *data, uint32_t offset, uint32_t length)
{
    const uint8_t *bytes = (const uint8_t *)data;
    const uint32_t end = offset + length;
    put_number(offset);
    put_number(length);
    put_number(probe_crc32(0, bytes + offset, length));
    send_line();
    while (offset < end) {
        const uint32_t first = offset;
        begin_line('D');
        put_name(key);
        put_number(offset);
        put_char(' ');
        while (offset < end && offset - first < DATA_BYTES_PER_LINE &&
               sender.length + 4 + CRC_FIELD_LENGTH < MAX_LINE_LENGTH) {
            const uint32_t count = end - offset < 3 ? end - offset : 3;
            uint32_t group = 0, i;
            for (i = 0; i < count; i++) {
                group |= (uint32_t)bytes[offset++] << (16 - 8 * i);
            }
            for (i = 0; i < 4; i++) {
                put_char(i <= count ? BASE64[(group >> (18 - 6 * i)) & 63u] : '=');
            }
        }
        send_line();
    }
}

static uint32_t get_rank(const probe_tensor_t *tensor)
{
    return tensor->rank < PROBE_MAX_RANK ? tensor->rank : PROBE_MAX_RANK;
}

static uint32_t get_byte_count(const probe_tensor_t *tensor)
{
    uint32_t bytes = tensor->type < PROBE_INT16 ? 1u : tensor->type == PROBE_INT16 ? 2u : 4u;
    uint32_t axis;
    for (axis = 0; axis < get_rank(tensor); axis++) {
        bytes *= tensor->shape[axis];
    }
    return bytes;
}

/* ---- Sending ---- */

void probe_init(probe_write_t write, const char *firmware_id)
{
    sender.write = write;
    sender.firmware_id = firmware_id;
    sender.sequence = sender.frame = sender.in_frame = 0;
    begin_line('H');
    put_name(firmware_id);
    send_line();
}

void probe_frame_begin(uint32_t model_crc)
{
    sender.frame += sender.in_frame;
    sender.in_frame = 1;
    begin_line('F');
    put_number(model_crc);
    put_name(sender.firmware_id);
    put_number(sender.input_bytes);
    put_number(sender.request_id);
    send_line();
}

void probe_frame_end(void)
{
    begin_line('E');
    send_line();
    sender.frame++;
    sender.in_frame = 0;
}

/* Uses subtraction, because a core without a divider would link a division routine for it. */
static char *format_decimal(char *text, uint32_t value, uint32_t min_width_value)
{
    static const uint16_t powers[] = {10000, 1000, 100, 10, 1};
    const uint32_t width_value = value > min_width_value ? value : min_width_value;
    uint32_t i;
    for (i = 0; i < 5; i++) {
        if (width_value >= powers[i]) {
            for (*text = '0'; value >= powers[i] && *text < '9'; value -= powers[i]) {
                ++*text;
            }
            text++;
        }
    }
    *text = '\0';
    return text;
}

const char *probe_key(uint32_t op, uint32_t output)
{
    static char key[sizeof "op99999.99999"] = "op";
    char *end = format_decimal(key + 2, op, 100);
    if (output) {
        *end = '.';
        format_decimal(end + 1, output, 1);
    }
    return key;
}

void probe_window(const probe_tensor_t *tensor, uint32_t offset, uint32_t length)
{
    const uint32_t bytes = get_byte_count(tensor);
    uint32_t axis;
    offset = offset < bytes ? offset : bytes;
    length = length < bytes - offset ? length : bytes - offset;
    begin_line('T');
    put_name(tensor->key);
    put_number((uint32_t)tensor->type);
    put_float(&tensor->scale);
    put_number((uint32_t)tensor->zero_point);
    for (axis = 0; axis < get_rank(tensor); axis++) {
        put_number(tensor->shape[axis]);
    }
    send_bytes(tensor->key, tensor->data, offset, length);
}

void probe_tensor(const probe_tensor_t *tensor)
{
    probe_window(tensor, 0, UINT32_MAX);
}

void probe_checksum(const probe_tensor_t *tensor)
{
    send_named('C', tensor->key, probe_crc32(0, tensor->data, get_byte_count(tensor)));
}

void probe_image(probe_pixels_t pixels, uint32_t width, uint32_t height, const void *data,
                 uint32_t bytes)
{
    begin_line('I');
    put_number((uint32_t)pixels);
    put_number(width);
    put_number(height);
    send_bytes("image", data, 0, bytes);
}

void probe_boxes(probe_space_t space, uint32_t count)
{
    begin_line('N');
    put_number((uint32_t)space);
    put_number(count);
    send_line();
}

void probe_box(const probe_box_t *box)
{
    begin_line('B');
    put_float(&box->x);
    put_float(&box->y);
    put_float(&box->width);
    put_float(&box->height);
    put_number((uint32_t)box->class_index);
    put_float(&box->score);
    put_number((uint32_t)box->code);
    send_line();
}

void probe_setting(const char *key, const char *value)
{
    begin_line('S');
    put_name(key);
    put_name(value);
    send_line();
}

void probe_count(const char *name, int32_t value)
{
    send_named('V', name, (uint32_t)value);
}

void probe_time(const char *name, probe_unit_t unit, uint64_t amount)
{
    begin_line('M');
    put_name(name);
    put_number((uint32_t)unit);
    put_number((uint32_t)(amount >> 32));
    put_number((uint32_t)amount);
    send_line();
}

void probe_register(const char *name, uint32_t value)
{
    send_named('X', name, value);
}

/* ---- Request handling ---- */

enum { STATUS_OK, STATUS_UNKNOWN, STATUS_OUT_OF_RANGE };

static struct {
    uint8_t *input;
    uint32_t default_parts;
    uint32_t paused;
    uint32_t last_run_id; /* a retransmitted request is acknowledged, but not run again */
    uint32_t parts;
    char key[MAX_NAME_LENGTH + 1];
    uint32_t offset, length, block_bytes;
} request_state;

/* Shared with the interrupt handler, which does not modify it while `pending` is set. */
static volatile struct {
    uint32_t pending;
    uint32_t length;
    char line[MAX_REQUEST_LENGTH];
} receiver;

void probe_listen(void *input, uint32_t bytes, uint32_t usual)
{
    memset(&request_state, 0, sizeof request_state);
    request_state.input = (uint8_t *)input;
    request_state.parts = request_state.default_parts = usual;
    sender.input_bytes = input ? bytes : 0;
}

int probe_receive(uint8_t byte)
{
    uint32_t length = receiver.length;
    if (receiver.pending) {
        return 1;
    }
    if (byte == '\n' || byte == '\r') {
        receiver.line[length] = '\0';
        receiver.pending = length > 0;
        return length > 0;
    }
    if (byte == '@' || length == MAX_REQUEST_LENGTH - 1) {
        length = 0;
    }
    if (length || byte == '@') {
        receiver.line[length++] = (char)byte;
    }
    receiver.length = length;
    return 0;
}

/* Each parse_ function advances `text` past one field and its delimiter. */
static uint32_t parse_number(const char **text)
{
    uint32_t value = 0;
    for (; **text && **text != ' ' && **text != '*'; ++*text) {
        value = value << 4 | ((uint32_t)(**text <= '9' ? **text - '0' : **text - 'a' + 10) & 15u);
    }
    *text += **text != '\0';
    return value;
}

static void parse_key(const char **text)
{
    uint32_t length = 0;
    for (; **text && **text != ' '; ++*text) {
        if (length < MAX_NAME_LENGTH) {
            request_state.key[length++] = **text;
        }
    }
    request_state.key[length] = '\0';
    *text += **text != '\0';
}

static uint32_t store_input(const char *text)
{
    uint32_t offset = parse_number(&text), group = 0, bits = 0;
    const char *digit;
    for (; *text && (digit = strchr(BASE64, *text)) != NULL; text++) {
        group = group << 6 | (uint32_t)(digit - BASE64);
        bits += 6;
        if (bits >= 8) {
            if (offset >= sender.input_bytes) {
                return STATUS_OUT_OF_RANGE;
            }
            bits -= 8;
            request_state.input[offset++] = (uint8_t)(group >> bits);
        }
    }
    return STATUS_OK;
}

static void handle_request(const char *line, uint32_t length)
{
    const char *text;
    uint32_t request, status = STATUS_OK;
    char kind;
    if (length < sizeof LINE_PREFIX + CRC_FIELD_LENGTH ||
        memcmp(line, LINE_PREFIX, sizeof LINE_PREFIX - 1) != 0) {
        return;
    }
    text = line + length - CRC_FIELD_LENGTH;
    if (*text++ != '*' || parse_number(&text) != probe_crc32(0, line, length - CRC_FIELD_LENGTH)) {
        return; /* the host retransmits after its timeout */
    }
    text = line + sizeof LINE_PREFIX;
    request = parse_number(&text);
    parse_number(&text);
    kind = *text;
    parse_number(&text);
    request_state.paused = kind != 'g';
    if (kind == 'w') {
        status = store_input(text);
    } else if (kind == 'r') {
        if (request != request_state.last_run_id) {
            request_state.last_run_id = sender.request_id = request;
            request_state.parts = parse_number(&text);
            parse_key(&text);
            request_state.offset = parse_number(&text);
            request_state.length = parse_number(&text);
            request_state.block_bytes = parse_number(&text);
        }
    } else if (kind != 'h' && kind != 'g') {
        status = STATUS_UNKNOWN;
    }
    begin_line('A');
    put_number(request);
    put_number(status);
    put_number(sender.input_bytes);
    send_line();
}

probe_action_t probe_next(void)
{
    sender.request_id = 0;
    request_state.parts = request_state.default_parts;
    request_state.key[0] = '\0';
    if (receiver.pending) {
        handle_request((const char *)receiver.line, receiver.length);
        receiver.length = 0;
        receiver.pending = 0;
    }
    return sender.request_id ? PROBE_RERUN : request_state.paused ? PROBE_WAIT : PROBE_CAPTURE;
}

int probe_wants(uint32_t parts)
{
    return (request_state.parts & parts) != 0;
}

static void send_block_checksums(const probe_tensor_t *tensor)
{
    const uint32_t bytes = get_byte_count(tensor);
    uint32_t offset = 0, i;
    while (offset < bytes) {
        begin_line('K');
        put_name(tensor->key);
        put_number(offset);
        put_number(request_state.block_bytes);
        for (i = 0; i < CHECKSUMS_PER_LINE && offset < bytes; i++) {
            const uint32_t length = bytes - offset < request_state.block_bytes
                                        ? bytes - offset
                                        : request_state.block_bytes;
            put_number(probe_crc32(0, (const uint8_t *)tensor->data + offset, length));
            offset += length;
        }
        send_line();
    }
}

void probe_offer(uint32_t role, const probe_tensor_t *tensor)
{
    const int is_requested =
        tensor->key && strncmp(tensor->key, request_state.key, MAX_NAME_LENGTH) == 0;
    /* The input's checksum lets the host verify that a rerun used the same bytes. */
    if (is_requested || probe_wants(PROBE_CHECKSUMS) ||
        (sender.request_id && (role & PROBE_INPUT))) {
        probe_checksum(tensor);
    }
    if (is_requested && request_state.block_bytes) {
        send_block_checksums(tensor);
    }
    if (probe_wants(role)) {
        probe_tensor(tensor);
    } else if (is_requested && request_state.length) {
        probe_window(tensor, request_state.offset, request_state.length);
    }
}
