// Finds the lines, brackets, types and documents in JSON text. pyarrow parses all other values, and judges the syntax.
//
// Documents are nearly all strings, so each kernel here jumps from quote to quote.
#include <algorithm>
#include <charconv>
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

// Returns the value of the four hexadecimal digits at `at`, or -1.
int code_unit(const char* at, const char* end) {
  unsigned value = 0;
  return end - at >= 4 && std::from_chars(at, at + 4, value, 16).ptr == at + 4 ? static_cast<int>(value) : -1;
}

// Writes the character whose \u escape has its digits at `at`, as UTF-8. Returns where it ends, or null for a bad one.
const char* unescape_character(const char* at, const char* end, char*& to) {
  int code = code_unit(at, end);
  if (code < 0) return nullptr;
  at += 4;
  if (code >> 11 == 0x1B) {
    const int low = end - at > 2 && at[0] == '\\' && at[1] == 'u' ? code_unit(at + 2, end) : -1;
    if (code >> 10 != 0x36 || low >> 10 != 0x37) return nullptr;
    code = 0x10000 + ((code & 0x3FF) << 10) + (low & 0x3FF);
    at += 6;
  }
  constexpr int LEADS[] = {0, 0xC0, 0xE0, 0xF0};
  int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  *to++ = static_cast<char>(LEADS[more] | code >> 6 * more);
  while (more--) *to++ = static_cast<char>(0x80 | (code >> 6 * more & 0x3F));
  return at;
}

// Copies up to the next quote, backslash or control character, and returns its place. It may write 16 bytes more.
const char* copy_plain(const char* at, const char* end, char*& to) {
  using Bytes = unsigned char __attribute__((vector_size(16)));
  for (Bytes bytes; end - at >= 16; at += 16, to += 16) {
    std::memcpy(&bytes, at, 16);
    std::memcpy(to, &bytes, 16);
    const auto stops = (bytes == '"') | (bytes == '\\') | (bytes < ' ');
    unsigned long long halves[2];
    std::memcpy(halves, &stops, 16);
    if (halves[0] | halves[1]) {
      const int plain = halves[0] ? __builtin_ctzll(halves[0]) / 8 : 8 + __builtin_ctzll(halves[1]) / 8;
      to += plain;
      return at + plain;
    }
  }
  while (at < end && *at != '"' && *at != '\\' && static_cast<unsigned char>(*at) >= ' ') *to++ = *at++;
  return at;
}

// Writes the string whose text begins at `at`. Returns its closing quote, or null if it is no JSON string.
const char* unescape(const char* at, const char* end, char*& to) {
  while (at && (at = copy_plain(at, end, to)) < end) {
    if (*at == '"') return at;
    if (*at != '\\' || end - at < 2) break;
    const char letter = at[1];
    at += 2;
    switch (letter) {
      case 'n': *to++ = '\n'; break;
      case 't': *to++ = '\t'; break;
      case 'r': *to++ = '\r'; break;
      case 'b': *to++ = '\b'; break;
      case 'f': *to++ = '\f'; break;
      case '"':
      case '/':
      case '\\': *to++ = letter; break;
      case 'u': at = unescape_character(at, end, to); break;
      default: return nullptr;
    }
  }
  return nullptr;
}

const char* after_spaces(const char* at, const char* end) {
  while (at < end && is_space(*at)) ++at;
  return at;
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

// Copies the objects that follow one that has ended, and ends each in a line feed. It stops where anything else than
// white space and so many commas stands before one.
struct JsonObjects {
  const char* text;
  const i64* bounds;  // where the one before has ended, and then where each begins and has ended
  i64 count, commas;
  char* out;
  i64* offsets;   // of the objects in `out`, and one more. The first is given.
  i64* numbers;   // of each object's first line
  i64* progress;  // the objects that are done, and the line on which the last has ended

  void run() const {
    for (i64& done = progress[0]; done < count; ++done) {
      const char *gap = text + bounds[2 * done], *start = text + bounds[2 * done + 1], *stop = text + bounds[2 * done + 2];
      const char* mark = after_spaces(gap, start);
      if (commas && (mark == start || *mark != ',')) return;
      if (after_spaces(mark + commas, start) != start) return;
      numbers[done] = progress[1] + std::count(gap, start, '\n');
      progress[1] = numbers[done] + std::count(find(start, stop, '\n'), stop, '\n');
      *std::copy(start, stop, out + offsets[done]) = '\n';
      offsets[done + 1] = offsets[done] + (stop - start) + 1;
    }
  }
};
SEQ_KERNEL(JsonObjects)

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
        at = std::min(quote + 1, end);
        const char* next = after_spaces(at, end);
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

// Takes the strings of one top-level key out of rows, and leaves an empty string in the place of each.
struct JsonStrings {
  const char* text;
  const i64* offsets;
  i64 rows;
  const char* key;
  i64 key_size;
  char* rest;           // as long as the text
  i64* rest_offsets;    // rows + 1
  char* strings;        // as long as the text
  i64* string_offsets;  // rows + 1
  i64* done;            // the rows before the first in which the key's string is no JSON

  void run() const {
    char *to_rest = rest, *to_strings = strings;
    rest_offsets[0] = string_offsets[0] = 0;
    for (*done = 0; *done < rows; ++*done) {
      const char *at = text + offsets[*done], *end = text + offsets[*done + 1];
      if (const char* start = find_string(at, end)) {
        to_rest = std::copy(at, start, to_rest);
        if (!(at = unescape(start, end, to_strings))) return;
      }
      to_rest = std::copy(at, end, to_rest);
      rest_offsets[*done + 1] = to_rest - rest;
      string_offsets[*done + 1] = to_strings - strings;
    }
  }

  // Returns where the text of the key's string begins, or null.
  const char* find_string(const char* at, const char* end) const {
    for (i64 depth = 0; at < end;) {
      const char byte = *at++;
      depth += (byte == '{' || byte == '[') - (byte == '}' || byte == ']');
      if (byte != '"') continue;
      const char* quote = closing_quote(at, end);
      const bool is_key = depth == 1 && std::string_view(at, quote - at) == std::string_view(key, key_size);
      at = after_spaces(std::min(quote + 1, end), end);
      if (is_key && at < end && *at == ':') {
        at = after_spaces(at + 1, end);
        return at < end && *at == '"' ? at + 1 : nullptr;
      }
    }
    return nullptr;
  }
};
SEQ_KERNEL(JsonStrings)

}  // namespace seq
