/* What the generated part of a package tells the fixed part. */
#ifndef FGC_DESCRIPTION_H_
#define FGC_DESCRIPTION_H_

#include "backends/package/support/model.h"
#include "backends/runtime/fgc_runtime.h"

typedef struct FgcErrorText {
  const char* code;
  const char* message; /* `$0` to `$2` stand for the details, and `$$` for `$`. */
} FgcErrorText;

typedef struct FgcCode {
  const FgcProgram* program;
  const FgcErrorText* errors;
} FgcCode;

/* The model for one choice of the ranks of its inputs. */
typedef struct FgcSignature {
  const FgcPort* inputs;
  const FgcPort* slots;            /* What the program gives. */
  const int64_t* ranks_of_results; /* A result of several ranks is a tag, then a slot for each. */
  int64_t weight_count;
  const int64_t* weight_offsets;
  const FgcCode* code; /* For each instruction set. */
} FgcSignature;

typedef struct FgcDescription {
  const char* weights_header;
  int64_t weights_bytes;
  uint64_t weights_checksum;
  int64_t cpu_count;
  const char* const* cpus; /* The widest first. */
  int64_t signature_count;
  const FgcSignature* signatures;
  const int64_t* state_offsets;
  int64_t generator; /* Its place in the state, or -1. */
  int64_t argument_words;
} FgcDescription;

/* A weights file starts with a mark, a version, and a hash of the rest, in text. */
enum { FGC_MARK_BYTES = 12, FGC_HEADER_BYTES = 64 };

extern const FgcDescription fgc_model_description;

#endif /* FGC_DESCRIPTION_H_ */
