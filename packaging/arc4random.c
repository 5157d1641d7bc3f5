/* Debian's libcrypt.a refers to this function of glibc 2.36, for making salts of a few bytes. */
#include <stdlib.h>
#include <unistd.h>

void arc4random_buf(void* buffer, size_t length) {
  if (getentropy(buffer, length) != 0) abort();
}
