/* The functions of one packaged model. None of them aborts or prints. Those that give an int give 0 on success, and
 * those that give a pointer give NULL on failure. */
#ifndef fgc_model_H_
#define fgc_model_H_

#include "backends/package/support/fgc_api.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Reads the weights file and verifies its checksum. The file is not needed afterwards. */
FgcModel* fgc_model_open(const char* weights_path, FgcError* error);
/* The same without a copy, from the file's contents. They must stay unchanged while the model or an instance lasts. */
FgcModel* fgc_model_open_memory(const void* weights, size_t bytes, FgcError* error);
/* The model goes once its instances have too. */
void fgc_model_close(FgcModel* model);
/* The instruction set that it has chosen. */
const char* fgc_model_cpu(const FgcModel* model);

/* `settings` may be NULL. */
FgcModelInstance* fgc_model_create(FgcModel* model, const FgcSettings* settings, FgcError* error);
void fgc_model_destroy(FgcModelInstance* instance);

/* Results lie in the instance or in the inputs. They are good until the next call, which must not be given them. */
int fgc_model_call(FgcModelInstance* instance, const FgcTensor* inputs, int input_count, FgcTensor* results,
                   int result_count, FgcError* error);

/* The elements of a weight that the model writes, to read or to overwrite between calls. A call that fails once it has
 * started may leave them half updated. */
void* fgc_model_state(FgcModelInstance* instance, int which);
/* Gives all of those their first values again. */
void fgc_model_reset(FgcModelInstance* instance);

const FgcApi* fgc_model_api(void);

/* The typed function goes here. */

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif /* fgc_model_H_ */
