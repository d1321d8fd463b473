/* Opens a package that `fgc compile --loadable --name net` made. It is C, and C++ too. */
#ifndef FGC_DEVICE_PACKAGE_H_
#define FGC_DEVICE_PACKAGE_H_

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "backends/package/support/fgc_api.h"

/* NOLINTBEGIN(modernize-*): this is C. */
typedef struct OpenPackage {
  const FgcApi* api;
  FgcModel* model;
  FgcModelInstance* instance;
} OpenPackage;

/* It ends the program if it fails. */
static inline OpenPackage open_package(const char* folder) {
  char path[4096];
  (void)snprintf(path, sizeof path, "%s/libnet.so", folder);
  void* library = dlopen(path, RTLD_NOW);
  void* find_api = library != NULL ? dlsym(library, "net_api") : NULL;
  if (find_api == NULL) {
    (void)fprintf(stderr, "%s\n", dlerror());
    exit(1);
  }
  OpenPackage package = {((const FgcApi* (*)(void))find_api)(), NULL, NULL};
  FgcError error;
  (void)snprintf(path, sizeof path, "%s/net.weights", folder);
  package.model = package.api->open(path, &error);
  if (package.model != NULL) package.instance = package.api->create(package.model, NULL, &error);
  if (package.instance == NULL) {
    (void)fprintf(stderr, "error[%s]: %s\n", error.code, error.message);
    exit(1);
  }
  return package;
}
/* NOLINTEND(modernize-*) */

#endif /* FGC_DEVICE_PACKAGE_H_ */
