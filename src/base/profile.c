#include "base/profile.h"

#include <string.h>

#include "base/clock.h"

wk_status wk_profile_new(wk_heap *heap, int most_events, wk_profile **profile) {
  *profile = wk_alloc(heap, sizeof **profile);
  if (!*profile) return WK_ERR_MEMORY;
  **profile = (wk_profile){.refs = 1, .heap = heap, .most_events = most_events};
  pthread_mutex_init(&(*profile)->lock, NULL);
  return WK_OK;
}

wk_profile *wk_profile_retain(wk_profile *profile) {
  if (profile) atomic_fetch_add(&profile->refs, 1);
  return profile;
}

void wk_profile_release(wk_profile *profile) {
  if (!profile || atomic_fetch_sub(&profile->refs, 1) != 1) return;
  for (int i = 0; i < profile->sites.count; i++) {
    wk_free(profile->sites.items[i].labels);
    wk_free(profile->sites.items[i].open.items);
  }
  wk_free(profile->sites.items);
  wk_free(profile->events.items);
  wk_free(profile->slots);
  pthread_mutex_destroy(&profile->lock);
  wk_free(profile);
}

/* ---- Sites ---- */

static const char *label_at(const wk_labels labels, int index) {
  return labels[index] ? labels[index] : "";
}

static uint64_t hash_of(const wk_labels labels) {
  uint64_t hash = 0;
  for (int i = 0; i < WK_LABEL_COUNT; i++) {
    for (const char *byte = label_at(labels, i); *byte; byte++) hash = hash * 33 + (uint8_t)*byte;
    hash *= UINT64_C(0x9e3779b97f4a7c15);
    hash ^= hash >> 32;
  }
  return hash;
}

static bool has_labels(const wk_site *site, const wk_labels labels) {
  const char *own = site->labels;
  for (int i = 0; i < WK_LABEL_COUNT; i++, own += strlen(own) + 1)
    if (strcmp(own, label_at(labels, i)) != 0) return false;
  return true;
}

/* The slot of the site with these labels, or else an empty one. NULL labels match no site. */
static int *slot_of(const wk_profile *p, uint64_t hash, const char *const *labels) {
  for (uint64_t at = hash;; at++) {
    int *slot = &p->slots[at & (uint64_t)(p->slot_count - 1)];
    const wk_site *site = *slot ? &p->sites.items[*slot - 1] : NULL;
    if (!site || (labels && site->hash == hash && has_labels(site, labels))) return slot;
  }
}

static bool keep_slots_sparse(wk_profile *p) {
  if (p->slot_count > 2 * p->sites.count) return true;
  int count = p->slot_count ? 2 * p->slot_count : 256;
  int *slots = wk_alloc_zeroed(p->heap, count, sizeof *slots);
  if (!slots) return false;
  wk_free(p->slots);
  p->slots = slots;
  p->slot_count = count;
  for (int i = 0; i < p->sites.count; i++) *slot_of(p, p->sites.items[i].hash, NULL) = i + 1;
  return true;
}

static bool add_site(wk_profile *p, uint64_t hash, const wk_labels labels) {
  if (p->sites.count == WK_MOST_SITES || WK_RESERVE(p->heap, p->sites, 1) != WK_OK) return false;
  size_t size = 0;
  for (int i = 0; i < WK_LABEL_COUNT; i++) size += strlen(label_at(labels, i)) + 1;
  char *copy = wk_alloc(p->heap, size);
  if (!copy) return false;
  p->sites.items[p->sites.count++] = (wk_site){.labels = copy, .hash = hash, .shortest = INT64_MAX};
  for (int i = 0; i < WK_LABEL_COUNT; i++) copy = stpcpy(copy, label_at(labels, i)) + 1;
  return true;
}

static wk_site *find_site(wk_profile *p, const wk_labels labels) {
  uint64_t hash = hash_of(labels);
  int *slot = keep_slots_sparse(p) ? slot_of(p, hash, labels) : NULL;
  if (slot && !*slot && add_site(p, hash, labels)) *slot = p->sites.count;
  if (slot && *slot) return &p->sites.items[*slot - 1];
  p->uncounted++;
  return NULL;
}

/* ---- Events ---- */

static void add_event(wk_profile *p, wk_site *site, wk_event event, int64_t inner) {
  site->calls++;
  site->total += event.duration;
  site->self += wk_max(0, event.duration - inner); /* streams side by side may have more */
  site->shortest = wk_min(site->shortest, event.duration);
  site->longest = wk_max(site->longest, event.duration);
  event.site = (int)(site - p->sites.items);
  if (p->events.count >= p->most_events || WK_PUSH(p->heap, p->events, event) != WK_OK)
    p->untraced++;
}

void wk_profile_add(wk_profile *profile, const wk_labels labels, wk_event event, int64_t inner) {
  pthread_mutex_lock(&profile->lock);
  wk_site *site = find_site(profile, labels);
  if (site) add_event(profile, site, event, inner);
  pthread_mutex_unlock(&profile->lock);
}

void wk_profile_open(wk_profile *profile, const wk_labels labels) {
  pthread_mutex_lock(&profile->lock);
  wk_site *site = find_site(profile, labels);
  /* Runs that failed between the ends have left theirs open. */
  if (site && site->open.count == WK_MOST_OPEN_SPANS) site->open.count = 0;
  if (site && WK_PUSH(profile->heap, site->open, wk_nanoseconds()) != WK_OK) profile->uncounted++;
  pthread_mutex_unlock(&profile->lock);
}

void wk_profile_close(wk_profile *profile, const wk_labels labels) {
  int64_t now = wk_nanoseconds();
  pthread_mutex_lock(&profile->lock);
  wk_site *site = find_site(profile, labels);
  if (site && site->open.count > 0) {
    int64_t start = site->open.items[--site->open.count];
    add_event(profile, site, (wk_event){.start = start, .duration = now - start}, 0);
  }
  pthread_mutex_unlock(&profile->lock);
}
