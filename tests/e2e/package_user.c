/* A server's use of two packages in one program. package_test.py links it, and it prints what goes wrong.
 *
 * `sums` keeps a running total of a large matmul, so it has threads and state. `depth` counts down by recursion. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "backends/package/support/fgc_api.h"

const FgcApi* sums_api(void);
const FgcApi* depth_api(void);

enum { kSide = 128, kServers = 8, kCalls = 20 };

#define EXPECT(condition) expect(condition, #condition)
static void expect(int holds, const char* text) {
  if (!holds) printf("failed: %s\n", text);
}

static const int64_t kShape[] = {kSide, kSide};

/* Of a matrix full of `element`, times itself, and all that this instance has been given before. */
static float add_square(FgcModelInstance* instance, float element) {
  float* x = malloc(sizeof(float) * kSide * kSide);
  for (int i = 0; i < kSide * kSide; ++i) x[i] = element;
  FgcTensor result;
  EXPECT(sums_api()->call(instance, &(FgcTensor){FGC_F32, 2, kShape, x}, 1, &result, 1, NULL) == 0);
  free(x);
  return *(const float*)result.data / (kSide * kSide * kSide);
}

static void* serve(void* model) {
  FgcModelInstance* instance = sums_api()->create(model, &(FgcSettings){.threads = 2}, NULL);
  for (int call = 1; call <= kCalls; ++call) EXPECT(add_square(instance, 2) == 4.0F * (float)call);
  sums_api()->reset(instance);
  EXPECT(add_square(instance, 1) == 1);
  sums_api()->destroy(instance);
  return NULL;
}

static void* recurse(void* model) {
  FgcModelInstance* instance = depth_api()->create(model, NULL, NULL);
  FgcTensor result;
  FgcError error;
  EXPECT(depth_api()->call(instance, &(FgcTensor){FGC_I32, 0, NULL, &(int32_t){50000}}, 1, &result, 1, &error) == 0);
  EXPECT(*(const int32_t*)result.data == 50000);
  EXPECT(depth_api()->call(instance, &(FgcTensor){FGC_I32, 0, NULL, &(int32_t){1 << 30}}, 1, &result, 1, &error) != 0);
  EXPECT(strstr(error.message, "more than 100000 calls deep") != NULL);
  depth_api()->destroy(instance);
  return NULL;
}

static void check_small_stack(FgcModel* depth) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 1 << 17);
  pthread_t thread;
  EXPECT(pthread_create(&thread, &attributes, recurse, depth) == 0 && pthread_join(thread, NULL) == 0);
}

static void check_fork(FgcModel* sums) {
  FgcModelInstance* used = sums_api()->create(sums, &(FgcSettings){.threads = 3}, NULL);
  FgcModelInstance* unused = sums_api()->create(sums, &(FgcSettings){.threads = 3}, NULL);
  add_square(used, 1);
  usleep(20000); /* So that the workers sleep. */
  (void)fflush(stdout);
  const pid_t child = fork();
  EXPECT(add_square(used, child == 0 ? 2 : 3) == (child == 0 ? 5 : 10));
  sums_api()->destroy(used);
  sums_api()->destroy(unused);
  if (child == 0) exit(0);
  int status = 1;
  EXPECT(waitpid(child, &status, 0) == child && status == 0);
}

static void check_misuse(FgcModel* sums, FgcModel* depth) {
  const FgcApi* api = sums_api();
  FgcModelInstance* instance = api->create(sums, NULL, NULL);
  FgcTensor result;
  FgcError error;
  const int64_t narrow[] = {kSide, 2};
  EXPECT(api->call(instance, &(FgcTensor){FGC_F32, 2, narrow, narrow}, 1, &result, 1, &error) != 0);
  EXPECT(strcmp(error.message, "input `x` is f32[128, 2], but the model takes f32[128, 128]") == 0);
  EXPECT(api->call(instance, &(FgcTensor){99, 2, kShape, narrow}, 1, &result, 1, &error) != 0 &&
         strcmp(error.code, "E0603") == 0);
  EXPECT(api->call(instance, &(FgcTensor){FGC_F32, 2, kShape, NULL}, 1, &result, 1, NULL) != 0);
  EXPECT(api->call(instance, &(FgcTensor){FGC_F32, 2, NULL, narrow}, 1, &result, 1, &error) != 0);
  EXPECT(api->call(instance, NULL, 0, &result, 1, &error) != 0 && strcmp(error.code, "E0601") == 0);
  EXPECT(api->call(NULL, NULL, 0, NULL, 0, &error) != 0);
  EXPECT(depth_api()->call(instance, NULL, 0, NULL, 0, &error) != 0 && strcmp(error.code, "E0007") == 0);
  EXPECT(api->create(depth, NULL, &error) == NULL && api->state(instance, 1) == NULL);
  EXPECT(api->open("depth/depth.weights", &error) == NULL && strstr(error.message, "another package") != NULL);
  EXPECT(api->open("sums", &error) == NULL && api->open(NULL, NULL) == NULL && api->open_memory("", 0, &error) == NULL);
  *(float*)api->state(instance, 0) = kSide * kSide * kSide;
  EXPECT(add_square(instance, 1) == 2);
  api->destroy(instance);
}

int main(int argc, char** argv) {
  FgcModel* sums = sums_api()->open("sums/sums.weights", NULL);
  FgcModel* depth = depth_api()->open("depth/depth.weights", NULL);
  pthread_t servers[kServers];
  for (int i = 0; i < kServers; ++i) pthread_create(&servers[i], NULL, serve, sums);
  for (int i = 0; i < kServers; ++i) pthread_join(servers[i], NULL);
  check_misuse(sums, depth);
  if (argc < 2 || strcmp(argv[1], "threads") != 0) {
    check_small_stack(depth);
    check_fork(sums);
  }
  sums_api()->close(sums);
  depth_api()->close(depth);
  printf("done\n");
  return 0;
}
