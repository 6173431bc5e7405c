/* The subset of <string.h> that the firmware uses, so that no C library is linked. */
#include <stdint.h>
#include <string.h>

#if defined(__ARM_FEATURE_MVE)

void *memcpy(void *restrict to, const void *restrict from, size_t size)
{
    void *next = to;
    __asm__ volatile("   wlstp.8  lr, %[size], 2f\n"
                     "1: vldrb.8  q0, [%[from]], #16\n"
                     "   vstrb.8  q0, [%[to]], #16\n"
                     "   letp     lr, 1b\n"
                     "2:\n"
                     : [to] "+&r"(next), [from] "+&r"(from)
                     : [size] "r"(size)
                     : "q0", "lr", "memory");
    return to;
}

void *memset(void *to, int byte, size_t size)
{
    void *next = to;
    __asm__ volatile("   vdup.8   q0, %[byte]\n"
                     "   wlstp.8  lr, %[size], 2f\n"
                     "1: vstrb.8  q0, [%[to]], #16\n"
                     "   letp     lr, 1b\n"
                     "2:\n"
                     : [to] "+&r"(next)
                     : [byte] "r"(byte), [size] "r"(size)
                     : "q0", "lr", "memory");
    return to;
}

#else

void *memcpy(void *restrict to, const void *restrict from, size_t size)
{
    for (size_t index = 0; index < size; index++) {
        ((uint8_t *)to)[index] = ((const uint8_t *)from)[index];
    }
    return to;
}

void *memset(void *to, int byte, size_t size)
{
    for (size_t index = 0; index < size; index++) {
        ((uint8_t *)to)[index] = (uint8_t)byte;
    }
    return to;
}

#endif

size_t strlen(const char *text)
{
    size_t length = 0;
    while (text[length]) {
        length++;
    }
    return length;
}

char *strchr(const char *text, int character)
{
    for (; *text != (char)character; text++) {
        if (!*text) {
            return NULL;
        }
    }
    return (char *)text;
}

int memcmp(const void *first, const void *second, size_t size)
{
    for (const uint8_t *a = first, *b = second; size; size--, a++, b++) {
        if (*a != *b) {
            return *a - *b;
        }
    }
    return 0;
}

int strncmp(const char *first, const char *second, size_t size)
{
    size_t length = 0;
    while (length < size && first[length++]) {
    }
    return memcmp(first, second, length);
}
