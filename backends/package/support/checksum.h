/* XXH64 with a seed of 0, for code that may link nothing but libc. */
#ifndef FGC_CHECKSUM_H_
#define FGC_CHECKSUM_H_

#include <stddef.h>
#include <stdint.h>
#include <string.h>

static const uint64_t kXxhPrime1 = 0x9E3779B185EBCA87;
static const uint64_t kXxhPrime2 = 0xC2B2AE3D27D4EB4F;
static const uint64_t kXxhPrime3 = 0x165667B19E3779F9;
static const uint64_t kXxhPrime4 = 0x85EBCA77C2B2AE63;
static const uint64_t kXxhPrime5 = 0x27D4EB2F165667C5;

static inline uint64_t xxh_rotate(uint64_t word, int bits) { return word << bits | word >> (64 - bits); }

/* Every processor that packages run on is little-endian. */
static inline uint64_t xxh_load(const char* from, size_t bytes) {
  uint64_t word = 0;
  memcpy(&word, from, bytes);
  return word;
}

static inline uint64_t xxh_round(uint64_t lane, uint64_t word) {
  return xxh_rotate(lane + word * kXxhPrime2, 31) * kXxhPrime1;
}

/* Of one or more stripes of 32 bytes. */
static inline uint64_t xxh_stripes(const char* next, const char* end) {
  uint64_t lanes[4] = {kXxhPrime1 + kXxhPrime2, kXxhPrime2, 0, -kXxhPrime1};
  for (; next != end; next += 32) {
    lanes[0] = xxh_round(lanes[0], xxh_load(next, 8));
    lanes[1] = xxh_round(lanes[1], xxh_load(next + 8, 8));
    lanes[2] = xxh_round(lanes[2], xxh_load(next + 16, 8));
    lanes[3] = xxh_round(lanes[3], xxh_load(next + 24, 8));
  }
  uint64_t hash =
      xxh_rotate(lanes[0], 1) + xxh_rotate(lanes[1], 7) + xxh_rotate(lanes[2], 12) + xxh_rotate(lanes[3], 18);
  for (int i = 0; i < 4; ++i) hash = (hash ^ xxh_round(0, lanes[i])) * kXxhPrime1 + kXxhPrime4;
  return hash;
}

static inline uint64_t xxh64(const char* data, size_t bytes) {
  size_t done = bytes - bytes % 32;
  uint64_t hash = (done > 0 ? xxh_stripes(data, data + done) : kXxhPrime5) + bytes;
  for (; bytes - done >= 8; done += 8) {
    hash = xxh_rotate(hash ^ xxh_round(0, xxh_load(data + done, 8)), 27) * kXxhPrime1 + kXxhPrime4;
  }
  for (; bytes - done >= 4; done += 4) {
    hash = xxh_rotate(hash ^ xxh_load(data + done, 4) * kXxhPrime1, 23) * kXxhPrime2 + kXxhPrime3;
  }
  for (; done < bytes; ++done) hash = xxh_rotate(hash ^ xxh_load(data + done, 1) * kXxhPrime5, 11) * kXxhPrime1;
  hash = (hash ^ hash >> 33) * kXxhPrime2;
  hash = (hash ^ hash >> 29) * kXxhPrime3;
  return hash ^ hash >> 32;
}

#endif /* FGC_CHECKSUM_H_ */
