/* Names from a model or a file, made fit for a terminal. The library's errors and notes are so already. */
#ifndef LOCKSTEP_PLAIN_H
#define LOCKSTEP_PLAIN_H

typedef struct plain_text {
    char text[4096];
} plain_text;

/* With '?' for control characters, for those that reorder text, and for what is not UTF-8. A long text is cut. */
plain_text plain(const char *text);
/* The same in place, but tabs and line ends stay. */
void make_message_plain(char *message);

/* In quotes, as JSON. */
void print_string(const char *text);

#endif
