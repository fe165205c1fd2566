// Runs a Toy program that was compiled to an object. Each line of output is a type and 64 bits.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

long toy_main(void) __asm__("main");
void print_int(long value) __asm__("toy.print_int");
void print_float(double value) __asm__("toy.print_float");

void print_int(long value) { printf("int %ld\n", value); }

void print_float(double value) {
    long bits;
    memcpy(&bits, &value, sizeof bits);
    printf("float %ld\n", bits);
}

// The program's own `main` returns more bits than an exit status has.
__attribute__((constructor)) static void start(void) {
    print_int(toy_main());
    exit(0);
}
