/* Stands in for Terraform where only signals matter: prints a line for each, until a file `stop` exists. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void count(int signal) {
  (void)!write(1, signal == SIGUSR1 ? "marker\n" : "signal\n", 7);
  /* For a test that holds the shim still, and its relay with it. */
  if (signal != SIGUSR1) close(creat("interrupted", 0600));
}

int main(int argc, char **argv) {
  if (argc > 1 && strcmp(argv[1], "version") == 0) {
    puts("Terraform v1.15.5");
    return 0;
  }
  signal(SIGINT, count);
  signal(SIGTERM, count);
  signal(SIGUSR1, count);
  (void)!write(1, "ready\n", 6);
  while (access("stop", F_OK) != 0 && access("main.tf", F_OK) == 0) usleep(2000);
  return 0;
}
