// Runs single instructions on given registers and memory: `runner INPUT OUTPUT`.
//
// Case N is the code at `cases + 64 * N`, which ends by jumping to `resume`. INPUT holds a
// `struct State` for each case. OUTPUT gets, for each, a status byte and the state afterwards.
// The status is 0, a signal's number, or STRAYED if memory outside the window changed.

#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

enum { PAGE = 0x10000000, PAGE_BYTES = 4096, WINDOW_BYTES = 1024, STRAYED = 255 };

#define UP_TO_7 "0,1,2,3,4,5,6,7"
#define UP_TO_15 UP_TO_7 ",8,9,10,11,12,13,14,15"
#define FROM_17_TO_30 "17,18,19,20,21,22,23,24,25,26,27,28,29,30"
#define UP_TO_31 UP_TO_15 ",16," FROM_17_TO_30 ",31"
#define EACH(list, line) ".irp n," list "\n" line "\n.endr\n"

// `registers` holds the target's roots in order, end to end.
#ifdef __x86_64__
enum { REGISTER_BYTES = 32 * 8 + 32 * 64 + 8 * 8 + 8 * 8 };
#define GENERAL "rax,rcx,rdx,rbx,rsp,rbp,rsi,rdi,r8,r9,r10,r11,r12,r13,r14,r15"
#define KEPT "rsp,rbx,rbp,r12,r13,r14,r15"
#define LOAD(op, reg, place) op " " place "(%rip), " reg
#define SAVE(op, reg, place) op " " reg ", " place "(%rip)"
#define IN_TURN(list, MOVE, area) \
  ".set at, 0\n" EACH(list, MOVE("mov", "%\\n", area "+at") "\n.set at, at + 8")
#ifdef __AVX512BW__
#define VECTORS(MOVE) \
  EACH(UP_TO_31, MOVE("vmovups", "%zmm\\n", "state+256+64*\\n")) \
  EACH(UP_TO_7, MOVE("kmovq", "%k\\n", "state+2304+8*\\n"))
#else
#define VECTORS(MOVE) EACH(UP_TO_15, MOVE("vmovups", "%ymm\\n", "state+256+64*\\n"))
#endif
#define ALL(MOVE) \
  VECTORS(MOVE) EACH(UP_TO_7, MOVE("movq", "%mm\\n", "state+2368+8*\\n")) \
  IN_TURN(GENERAL, MOVE, "state")
__asm__(".text\n.globl resume\n"
        "enter: mov %rdi, host+56(%rip)\n" IN_TURN(KEPT, SAVE, "host") ALL(LOAD)
        "jmp *host+56(%rip)\n"
        "resume:\n" ALL(SAVE) IN_TURN(KEPT, LOAD, "host") "emms\nret\n");
#else
enum { REGISTER_BYTES = 32 * 8 + 32 * 16 };
// No case uses x16.
#define POINT_AT(symbol) "adrp x16, " symbol "\nadd x16, x16, :lo12:" symbol "\n"
#define ALL(op) \
  EACH(UP_TO_15 "," FROM_17_TO_30, op " x\\n, [x16, 8*\\n]") \
  EACH(UP_TO_31, op " q\\n, [x16, 256+16*\\n]")
#define SAVE ALL("str") "mov x0, sp\nstr x0, [x16, 248]\n"
#define LOAD "ldr x0, [x16, 248]\nmov sp, x0\n" ALL("ldr")
__asm__(".text\n.globl resume\n"
        "enter:\n" POINT_AT("host") SAVE POINT_AT("state") LOAD
        POINT_AT("host") "ldr x16, [x16]\nbr x16\n"
        "resume:\n" POINT_AT("state") SAVE POINT_AT("host") LOAD "ret\n");
#endif

_Alignas(16) struct State {
  unsigned char registers[REGISTER_BYTES], window[WINDOW_BYTES];
} state;
_Alignas(16) unsigned char host[REGISTER_BYTES];
extern char cases[];
void enter(char *code);

static sigjmp_buf recovery;
static void recover(int signal) { siglongjmp(recovery, signal); }

static int run(char *code, unsigned char *page) {
  static const unsigned char untouched[PAGE_BYTES - WINDOW_BYTES];
  memset(page, 0, PAGE_BYTES);
  memcpy(page, state.window, WINDOW_BYTES);
  int signal = sigsetjmp(recovery, 0);
  if (signal)
    return signal;
  enter(code);
  memcpy(state.window, page, WINDOW_BYTES);
  return memcmp(page + WINDOW_BYTES, untouched, sizeof untouched) ? STRAYED : 0;
}

int main(int count, char **arguments) {
  if (count != 3)
    return 2;
  static char signal_stack[1 << 18];
  sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, NULL);
  struct sigaction action = {.sa_handler = recover, .sa_flags = SA_ONSTACK | SA_NODEFER};
  int faults[] = {SIGILL, SIGSEGV, SIGBUS, SIGFPE, SIGTRAP};
  for (size_t at = 0; at < sizeof faults / sizeof *faults; at++)
    sigaction(faults[at], &action, NULL);

  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
  void *page = mmap((void *)PAGE, PAGE_BYTES, PROT_READ | PROT_WRITE, flags, -1, 0);
  FILE *input = fopen(arguments[1], "rb"), *output = fopen(arguments[2], "wb");
  if (page != (void *)PAGE || !input || !output) {
    perror("runner");
    return 1;
  }
  for (char *code = cases; fread(&state, sizeof state, 1, input); code += 64) {
    fputc(run(code, page), output);
    fwrite(&state, sizeof state, 1, output);
  }
  return fclose(output) != 0;
}
