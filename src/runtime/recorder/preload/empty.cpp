// This becomes an empty library for 32-bit programs, whose loader would complain of the 64-bit one.
