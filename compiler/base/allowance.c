#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): asks libc for strsep and getline. */
#include "compiler/base/allowance.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Gives the limit that one group's folder sets, or INT64_MAX. */
typedef int64_t (*LimitReader)(const char* folder);

static int64_t lesser_limit(int64_t first, int64_t second) { return first < second ? first : second; }

static FILE* open_under(const char* folder, const char* name) {
  char path[PATH_MAX];
  return snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_MAX ? fopen(path, "re") : NULL;
}

/* The number at `position` in a file's first line. It is not positive if the file is missing, or says "max" or -1. */
static int64_t read_setting(const char* folder, const char* name, int position) {
  char line[64] = "";
  FILE* file = open_under(folder, name);
  if (file == NULL) return 0;
  char* cursor = fgets(line, sizeof line, file);
  (void)fclose(file);
  int64_t number = 0;
  for (int i = 0; cursor != NULL && i <= position; ++i) number = strtoll(cursor, &cursor, 10);
  return number;
}

static int64_t cores_of_group(const char* folder) {
  int64_t quota = read_setting(folder, "cpu.max", 0);
  const int is_version_2 = quota > 0;
  if (!is_version_2) quota = read_setting(folder, "cpu.cfs_quota_us", 0);
  if (quota <= 0) return INT64_MAX;
  const int64_t period =
      is_version_2 ? read_setting(folder, "cpu.max", 1) : read_setting(folder, "cpu.cfs_period_us", 0);
  return period > 0 ? (quota - 1) / period + 1 : INT64_MAX;
}

static int64_t bytes_of_group(const char* folder) {
  int64_t bytes = read_setting(folder, "memory.max", 0);
  if (bytes <= 0) bytes = read_setting(folder, "memory.limit_in_bytes", 0);
  return bytes > 0 ? bytes : INT64_MAX;
}

/* The list has commas between its items, and is consumed. */
static int lists_item(char* list, const char* item) {
  while (list != NULL) {
    if (strcmp(strsep(&list, ","), item) == 0) return 1;
  }
  return 0;
}

/* Finds this process's group in the hierarchy that has the controller. Returns that hierarchy's version, or zero. */
static int find_own_group(const char* root, const char* controller, char group[PATH_MAX]) {
  FILE* file = open_under(root, "proc/self/cgroup");
  if (file == NULL) return 0;
  int version = 0;
  char* line = NULL;
  size_t capacity = 0;
  /* A controller that version 1 has taken is absent from version 2, whose line lists none. */
  while (version != 1 && getline(&line, &capacity, file) > 0) {
    char* rest = line;
    strsep(&rest, ":");
    char* controllers = strsep(&rest, ":");
    if (rest == NULL) continue;
    const int is_version_2 = *controllers == '\0';
    if (!is_version_2 && !lists_item(controllers, controller)) continue;
    version = is_version_2 ? 2 : 1;
    (void)snprintf(group, PATH_MAX, "%s", strsep(&rest, "\n"));
  }
  free(line);
  (void)fclose(file);
  return version;
}

/* mountinfo writes a space or a backslash in a path as a backslash and three octal digits. */
static char* unescape_path(char* path) {
  char* to = path;
  for (const char* from = path; *from != '\0'; ++to, ++from) {
    if (*from == '\\' && strspn(from + 1, "01234567") >= 3) {
      *to = (char)((from[1] - '0') * 64 + (from[2] - '0') * 8 + (from[3] - '0'));
      from += 3;
    } else {
      *to = *from;
    }
  }
  *to = '\0';
  return path;
}

typedef struct GroupMount {
  const char* top; /* The group that is mounted. In a container, it need not be the hierarchy's root. */
  const char* folder;
} GroupMount;

/* Returns zero unless this line of mountinfo, which is consumed, mounts the hierarchy. */
static int read_mount(char* line, int version, const char* controller, GroupMount* mount) {
  enum { kFieldsBeforeTop = 3 };
  char* described = strstr(line, " - ");
  if (described == NULL) return 0;
  *described = '\0';
  described += strlen(" - ");
  if (strcmp(strsep(&described, " "), version == 1 ? "cgroup" : "cgroup2") != 0) return 0;
  strsep(&described, " ");
  if (version == 1 && !lists_item(strsep(&described, "\n"), controller)) return 0;
  for (int i = 0; i < kFieldsBeforeTop; ++i) strsep(&line, " ");
  char* top = strsep(&line, " ");
  char* folder = strsep(&line, " ");
  if (folder == NULL) return 0;
  *mount = (GroupMount){unescape_path(top), unescape_path(folder)};
  return 1;
}

/* Over the group, and those above it that the mount shows. */
static int64_t least_limit_in(const char* root, GroupMount mount, const char* group, LimitReader read_limit) {
  const size_t hidden = strcmp(mount.top, "/") == 0 ? 0 : strlen(mount.top);
  if (strncmp(group, mount.top, hidden) != 0 || (group[hidden] != '/' && group[hidden] != '\0')) return INT64_MAX;
  const char* shown = strcmp(group, "/") == 0 ? "" : group + hidden;
  char folder[PATH_MAX];
  if (snprintf(folder, sizeof folder, "%s%s%s", root, mount.folder, shown) >= PATH_MAX) return INT64_MAX;
  const char* below_mount = folder + strlen(root) + strlen(mount.folder);
  int64_t limit = read_limit(folder);
  while (*below_mount != '\0') {
    *strrchr(folder, '/') = '\0';
    limit = lesser_limit(limit, read_limit(folder));
  }
  return limit;
}

static int64_t least_limit(const char* root, const char* controller, LimitReader read_limit) {
  char group[PATH_MAX];
  const int version = find_own_group(root, controller, group);
  FILE* mounts = version > 0 ? open_under(root, "proc/self/mountinfo") : NULL;
  if (mounts == NULL) return INT64_MAX;
  int64_t limit = INT64_MAX;
  char* line = NULL;
  size_t capacity = 0;
  while (getline(&line, &capacity, mounts) > 0) {
    GroupMount mount;
    if (read_mount(line, version, controller, &mount)) {
      limit = lesser_limit(limit, least_limit_in(root, mount, group, read_limit));
    }
  }
  free(line);
  (void)fclose(mounts);
  return limit;
}

int64_t fgc_allowed_cores(const char* root) { return least_limit(root, "cpu", cores_of_group); }

int64_t fgc_allowed_bytes(const char* root) {
  const int64_t installed = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return lesser_limit(installed, least_limit(root, "memory", bytes_of_group));
}
