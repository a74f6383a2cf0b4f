/* A radix sort from the top digit down, which skips the buckets that hold no wanted rank. */
#include "cpu/sort.h"

#include "tensor/convert.h"

enum { FEW = 24, DIGIT_BITS = 9, CHUNK = 256, GLANCE = 16 };

static void insertion_sort(wk_item *items, int64_t count) {
  for (int64_t i = 1; i < count; i++) {
    wk_item next = items[i];
    int64_t j = i;
    for (; j > 0 && items[j - 1].key > next.key; j--) items[j] = items[j - 1];
    items[j] = next;
  }
}

static int bit_length(uint64_t x) { return 64 - __builtin_clzll(x); }

/* Each level takes at least five bits off the span of the keys, which bounds the depth. Once a
 * pass is stopped the later ones are left out, so each item stays one of the line's. */
static void order_many(wk_item *items, wk_item *spare, int64_t count, wk_range wanted) {
  uint64_t low = UINT64_MAX, high = 0;
  for (wk_range s = {0}; wk_next_slice(&s, count);) {
    for (int64_t i = s.begin; i < s.end; i++) {
      low = items[i].key < low ? items[i].key : low;
      high = items[i].key > high ? items[i].key : high;
    }
  }
  if (low >= high) return;
  int shift = (int)wk_max(0, bit_length(high - low) - wk_min(DIGIT_BITS, bit_length(count)));
  int buckets = (int)((high - low) >> shift) + 1;
  int64_t ends[(1 << DIGIT_BITS) + 1];
  memset(ends, 0, (buckets + 1) * sizeof *ends);
  for (wk_range s = {0}; wk_next_slice(&s, count);)
    for (int64_t i = s.begin; i < s.end; i++) ends[((items[i].key - low) >> shift) + 1]++;
  for (int i = 1; i < buckets; i++) ends[i] += ends[i - 1];
  for (wk_range s = {0}; wk_next_slice(&s, count);)
    for (int64_t i = s.begin; i < s.end; i++)
      spare[ends[(items[i].key - low) >> shift]++] = items[i];
  for (wk_range s = {0}; wk_next_slice(&s, count);)
    memcpy(items + s.begin, spare + s.begin, (s.end - s.begin) * sizeof *items);
  int64_t begin = 0;
  for (int i = 0; i < buckets && begin < wanted.end; begin = ends[i++]) {
    if (ends[i] <= wanted.begin || ends[i] - begin <= 1) continue;
    if (wk_stops_amid(count)) return;
    wk_order_items(items + begin, spare, ends[i] - begin,
                   (wk_range){wanted.begin - begin, wanted.end - begin});
  }
}

void wk_order_items(wk_item *items, wk_item *spare, int64_t count, wk_range wanted) {
  if (count <= FEW)
    insertion_sort(items, count);
  else
    order_many(items, spare, count, wanted);
}

static bool is_packed_floats(const wk_line *line) {
  return line->dtype == WK_FLOAT32 && line->step == sizeof(float);
}

/* The keys of up to `most` elements from `first`, which is at most CHUNK. Returns how many. */
static int load_keys(const wk_line *line, int64_t first, int most, uint64_t *keys) {
  union {
    double reals[CHUNK];
    int64_t integers[CHUNK];
  } wide;
  int count = (int)wk_min(most, line->count - first);
  const char *from = line->data + first * line->step;
  uint64_t flip = line->descending ? UINT64_MAX : 0;
  if (is_packed_floats(line)) {
    for (int i = 0; i < count; i++) keys[i] = wk_key_at(from, WK_FLOAT32, i) ^ flip;
  } else if (wk_is_float(line->dtype)) {
    wk_convert(wide.reals, WK_FLOAT64, sizeof(double), from, line->dtype, line->step, count);
    for (int i = 0; i < count; i++) keys[i] = wk_key_at(wide.reals, WK_FLOAT64, i) ^ flip;
  } else {
    wk_convert(wide.integers, WK_INT64, sizeof(int64_t), from, line->dtype, line->step, count);
    for (int i = 0; i < count; i++) keys[i] = wk_key_at(wide.integers, WK_INT64, i) ^ flip;
  }
  return count;
}

bool wk_load_items(const wk_line *line, wk_item *items) {
  uint64_t keys[CHUNK];
  for (int64_t first = 0, unpolled = 0; first < line->count; first += CHUNK) {
    int count = load_keys(line, first, CHUNK, keys);
    for (int i = 0; i < count; i++) items[first + i] = (wk_item){keys[i], first + i};
    if (wk_stops_after(&unpolled, count)) return false;
  }
  return true;
}

int64_t wk_room_for_first(int64_t count, int64_t k) { return wk_min(count, 2 * k + 2 * FEW); }

/* Passes over packed floats that cannot come before the element at `bar`, without making keys. */
static int64_t skip_losers(const wk_line *line, int64_t first, int64_t bar) {
  const float *x = (const float *)line->data;
  float sign = line->descending ? -1 : 1, limit = sign * x[bar];
  for (; first + GLANCE <= line->count; first += GLANCE) {
    int losers = 0;
    for (int i = 0; i < GLANCE; i++) losers += sign * x[first + i] >= limit;
    if (losers < GLANCE) break;
  }
  return first;
}

static wk_item keep_first(wk_item *items, wk_item *spare, int64_t count, int64_t k) {
  wk_order_items(items, spare, count, (wk_range){k - 1, k});
  return items[k - 1];
}

/* Whenever the room is full the best `k` stay, and the last of them is the bar for the rest. */
bool wk_find_first(const wk_line *line, int64_t k, wk_item *items, wk_item *spare) {
  int64_t room = wk_room_for_first(line->count, k), held = room;
  wk_line start = *line;
  start.count = room;
  if (!wk_load_items(&start, items)) return false;
  wk_item bar = {0};
  if (room < line->count) bar = keep_first(items, spare, room, k), held = k;
  bool glances = is_packed_floats(line);
  uint64_t keys[CHUNK];
  for (int64_t first = room, unpolled = 0; first < line->count;) {
    if (glances) first = skip_losers(line, first, bar.index);
    int count = load_keys(line, first, glances ? GLANCE : CHUNK, keys);
    for (int i = 0; i < count; i++) {
      if (keys[i] >= bar.key) continue;
      items[held++] = (wk_item){keys[i], first + i};
      if (held == room) bar = keep_first(items, spare, room, k), held = k;
    }
    first += count;
    if (wk_stops_after(&unpolled, count)) return false;
  }
  wk_order_items(items, spare, held, (wk_range){0, k});
  return true;
}
