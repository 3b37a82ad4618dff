/* Reads the BGR pixels of an image from standard input, and writes a detector's input to standard output.
 * detector_in_c.py exports letterbox.o and letterbox.h, builds this program and runs it. */
#include <stdio.h>
#include <stdlib.h>

#include "letterbox.h"

static float planes[3 * 640 * 640];

static int fail(const char *why) {
    fprintf(stderr, "%s\n", why);
    return 1;
}

int main(int argc, char **argv) {
    if (argc != 3) return fail("usage: detector HEIGHT WIDTH < pixels > planes");
    long height = atol(argv[1]), width = atol(argv[2]);
    if (height < 1 || width < 1 || height > 1 << 15 || width > 1 << 15) return fail("no such size");

    size_t count = (size_t)height * width * 3;
    uint8_t *image = malloc(count);
    if (!image || fread(image, 1, count, stdin) != count) return fail("cannot read the pixels");
    int code = letterbox(image, planes, height, width);
    free(image);
    if (code) return fail(letterbox_error(code));
    return fwrite(planes, sizeof planes, 1, stdout) == 1 ? 0 : fail("cannot write the planes");
}
