/* Moves a package's shared library into private memory as it is loaded.
 *
 * The dynamic linker maps a library's file, so a `cp` over it would change the code of the programs that are running
 * it, and discard their relocations. A system that forbids this leaves the library mapped, as any other is. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <link.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* The linker knows a library by its inode, which another library could be given unless this one keeps it in use. */
static void* inode_holder = MAP_FAILED;

static char* page_of(const struct dl_phdr_info* library, ElfW(Addr) address) {
  const uintptr_t page_bytes = sysconf(_SC_PAGESIZE);
  return (char*)((library->dlpi_addr + address) / page_bytes * page_bytes); /* NOLINT(performance-no-int-to-ptr) */
}

/* The copy takes the place of the pages in one step, so this may run on the code that it is itself a part of. */
static void copy_segment(const struct dl_phdr_info* library, const ElfW(Phdr) * segment) {
  char* start = page_of(library, segment->p_vaddr);
  const size_t bytes = page_of(library, segment->p_vaddr + segment->p_filesz + sysconf(_SC_PAGESIZE) - 1) - start;
  int protection = PROT_READ;
  if (segment->p_flags & PF_W) protection |= PROT_WRITE;
  if (segment->p_flags & PF_X) protection |= PROT_EXEC;
  void* copy = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (copy == MAP_FAILED) return;
  memcpy(copy, start, bytes);
  if (mprotect(copy, bytes, protection) != 0 ||
      mremap(copy, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, start) == MAP_FAILED)
    munmap(copy, bytes);
}

static void protect_relocations(const struct dl_phdr_info* library, const ElfW(Phdr) * segment) {
  char* start = page_of(library, segment->p_vaddr);
  mprotect(start, page_of(library, segment->p_vaddr + segment->p_memsz) - start, PROT_READ);
}

static int holds(const struct dl_phdr_info* library, const void* address) {
  for (int i = 0; i < library->dlpi_phnum; ++i) {
    const ElfW(Phdr)* segment = &library->dlpi_phdr[i];
    const uintptr_t offset = (uintptr_t)address - library->dlpi_addr - segment->p_vaddr;
    if (segment->p_type == PT_LOAD && offset < segment->p_memsz) return 1;
  }
  return 0;
}

static int detach_if_it_holds(struct dl_phdr_info* library, size_t size __attribute__((unused)), void* address) {
  if (!holds(library, address)) return 0;
  const int file = open(library->dlpi_name, O_RDONLY | O_CLOEXEC);
  if (file < 0) return 1;
  inode_holder = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, file, 0);
  close(file);
  for (int i = 0; i < library->dlpi_phnum; ++i) {
    if (library->dlpi_phdr[i].p_type == PT_LOAD) copy_segment(library, &library->dlpi_phdr[i]);
  }
  for (int i = 0; i < library->dlpi_phnum; ++i) {
    if (library->dlpi_phdr[i].p_type == PT_GNU_RELRO) protect_relocations(library, &library->dlpi_phdr[i]);
  }
  return 1;
}

__attribute__((constructor)) static void detach(void) { dl_iterate_phdr(detach_if_it_holds, (void*)&inode_holder); }

__attribute__((destructor)) static void release_inode(void) {
  if (inode_holder != MAP_FAILED) munmap(inode_holder, 1);
}
