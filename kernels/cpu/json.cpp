// Finds the lines, brackets and types in JSON text. pyarrow parses the values, and judges whether the text is JSON.
//
// Documents are nearly all strings, so each kernel here jumps from quote to quote.
#include <algorithm>
#include <string_view>
#include <unordered_set>

#include "cpu/registry.h"

namespace seq {
namespace {

const char* find(const char* at, const char* end, char wanted) {
  const void* found = std::memchr(at, wanted, end - at);
  return found ? static_cast<const char*>(found) : end;
}

// Whether an odd number of backslashes, from `start` on, stands right before `at`.
bool is_escaped(const char* start, const char* at) {
  const char* first = at;
  while (first > start && first[-1] == '\\') --first;
  return (at - first) % 2;
}

// Returns the quote that closes the string whose text goes on at `start`, or `end`.
const char* closing_quote(const char* start, const char* end) {
  const char* quote = find(start, end, '"');
  while (quote < end && is_escaped(start, quote)) quote = find(quote + 1, end, '"');
  return quote;
}

bool is_space(char byte) { return byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n'; }
bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }

// Returns the shortest number of the same type as this one. What is no plain number stays as it is.
std::string_view plainest(std::string_view number) {
  constexpr std::string_view LEAST_UNSIGNED = "9223372036854775808";
  const std::size_t sign = number[0] == '-';
  std::size_t end = sign;
  while (end < number.size() && is_digit(number[end])) ++end;
  const std::size_t digits = end - sign;
  if (digits == 0 || digits > LEAST_UNSIGNED.size() + 1) return number;
  if (end < number.size()) return "0.5";
  const bool is_large = digits > LEAST_UNSIGNED.size() || (digits == LEAST_UNSIGNED.size() && number >= LEAST_UNSIGNED);
  return is_large && !sign ? LEAST_UNSIGNED : "0";
}

}  // namespace

// Copies the lines that are not blank, without their byte order marks and outer spaces, and ends each in a line feed.
// Without `out` it only counts.
struct JsonLines {
  const char* text;
  i64 size;
  char* out;     // size + 1 bytes
  i64* offsets;  // of the rows in `out`, and one more
  i64* numbers;  // of each row's line, from 1
  i64* counts;   // rows, lines

  void run() const {
    const char *end = text + size, *feed = find(text, end, '\n');
    i64 rows = 0, lines = 0, written = 0;
    for (const char* at = text; at < end; ++lines) {
      if (feed < at) feed = find(at, end, '\n');
      const char *start = at, *stop = find(at, feed, '\r');
      at = (stop + 1 == feed ? feed : stop) + 1;
      // Files that were joined with `cat` have a mark each.
      if (stop - start >= 3 && std::memcmp(start, "\xEF\xBB\xBF", 3) == 0) start += 3;
      while (start < stop && is_space(*start)) ++start;
      while (start < stop && is_space(stop[-1])) --stop;
      if (start == stop) continue;
      if (out) {
        offsets[rows] = written, numbers[rows] = lines + 1;
        std::memcpy(out + written, start, stop - start);
        written += stop - start;
        out[written++] = '\n';
      }
      ++rows;
    }
    if (out) offsets[rows] = written;
    counts[0] = rows, counts[1] = lines;
  }
};
SEQ_KERNEL(JsonLines)

// Follows strings and brackets through a block, from the state that the block before has left.
struct JsonBrackets {
  const char* text;
  i64 size;
  i64* state;   // the depth, whether in a string, whether after its backslash
  i64* bounds;  // null, or room for `size` places: where a value at depth 0 begins, or has ended
  i64* found;   // the number of bounds, and the greatest depth

  void run() const {
    i64 &depth = state[0], &in_string = state[1], &in_escape = state[2];
    i64 count = 0, deepest = depth;
    const char *at = text, *end = text + size;
    if (in_escape && at < end) ++at, in_escape = false;
    while (at < end) {
      if (in_string) {
        const char* quote = closing_quote(at, end);
        in_string = quote == end;
        in_escape = in_string && is_escaped(at, end);
        at = quote + !in_string;
        continue;
      }
      const char byte = *at++;
      if (byte == '"') {
        in_string = true;
      } else if (byte == '{' || byte == '[') {
        if (depth == 0 && bounds) bounds[count++] = at - 1 - text;
        deepest = std::max(deepest, ++depth);
      } else if (byte == '}' || byte == ']') {
        if (--depth == 0 && bounds) bounds[count++] = at - text;
      }
    }
    found[0] = count, found[1] = deepest;
  }
};
SEQ_KERNEL(JsonBrackets)

// Writes the distinct outlines of rows. An outline has its row's keys and types, and hardly anything else: each string
// is empty, each number is the plainest of its type, and a run of equal values in an array is one.
struct JsonOutlines {
  const char* text;
  const i64* offsets;
  i64 rows;
  char* out;         // as long as the text, since no outline is longer than its row
  i64* out_offsets;  // rows + 1
  i64* firsts;       // the first row that has each outline
  i64* count;

  void run() const {
    std::unordered_set<std::string_view> seen;
    i64 kept = 0;
    out_offsets[0] = 0;
    for (i64 row = 0; row < rows; ++row) {
      char* start = out + out_offsets[kept];
      char* stop = outline(text + offsets[row], text + offsets[row + 1] - 1, start);
      *stop++ = '\n';
      if (!seen.emplace(start, stop - start).second) continue;
      firsts[kept] = row;
      out_offsets[++kept] = stop - out;
    }
    *count = kept;
  }

  static char* outline(const char* at, const char* end, char* to) {
    std::string_view last;  // the last value written
    while (at < end) {
      const char* start = at++;
      std::string_view value;
      if (*start == '"') {
        const char* quote = closing_quote(at, end);
        const char* next = at = std::min(quote + 1, end);
        while (next < end && is_space(*next)) ++next;
        if (next < end && *next != ':') value = "\"\"";
      } else if (is_digit(*start) || *start == '-') {
        while (at < end && (is_digit(*at) || *at == '.' || (*at | 0x20) == 'e' || *at == '+' || *at == '-')) ++at;
        const std::string_view number(start, at - start), plain = plainest(number);
        value = plain.size() <= number.size() ? plain : number;
      } else if (is_space(*start)) {
        continue;
      }
      if (value.empty()) {
        to = std::copy(start, at, to);
      } else if (value == last && last.data() + last.size() + 1 == to && to[-1] == ',') {
        --to;
      } else {
        last = {to, value.size()};
        to = std::copy(value.begin(), value.end(), to);
      }
    }
    return to;
  }
};
SEQ_KERNEL(JsonOutlines)

}  // namespace seq
