/* A list of the vocabularies that a model has read, each once. */
#ifndef LKS_RUNTIME_MODEL_LEXICON_H
#define LKS_RUNTIME_MODEL_LEXICON_H

#include "runtime/data/vocabulary.h"

typedef struct lks_lexicon lks_lexicon;

lks_status lks_lexicon_find(lks_lexicon **list, const char *path, const lks_vocabulary **vocabulary, lks_error *err);
/* Lets these bytes stand for the file at `path`. */
lks_status lks_lexicon_add(lks_lexicon **list, const char *path, lks_span file, lks_error *err);
void lks_lexicons_close(lks_lexicon *list);

#endif
