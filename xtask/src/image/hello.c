/* The dynamically linked program of the musl image. */
#include <stdio.h>

int main(void) { return puts("hello from musl") < 0; }
