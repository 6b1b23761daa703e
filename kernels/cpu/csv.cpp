// Plain numbers in lines of CSV that have no quotes, as most logs are. The text must end with a line feed.
//
// pyarrow's reader has to give such columns as text, since its own integers lose leading zeros. Reading, checking and
// converting that text makes a run on a ratings log take 2.3 s where it takes 0.6 s with these two passes.
// Finding the numbers' ends 64 bytes at a time nearly halves both on such a log, and is level on fractions.
#include "cpu/registry.h"

namespace seq {

// What a column's fields are: those bits that any of them sets.
constexpr i64 CSV_NO_NUMBER = 1;
constexpr i64 CSV_FRACTION = 2;
constexpr i64 CSV_CLEAR_FRACTION = 4;  // its point cannot be one that groups thousands
constexpr i64 CSV_LONG = 8;            // float64 may not hold its digits
SEQ_EXPORT(CSV_NO_NUMBER) SEQ_EXPORT(CSV_FRACTION) SEQ_EXPORT(CSV_CLEAR_FRACTION) SEQ_EXPORT(CSV_LONG)

namespace {

using Byte = unsigned char;

constexpr i64 FLOAT_DIGITS = 15, INTEGER_DIGITS = 18;
constexpr double POWERS_OF_TEN[FLOAT_DIGITS + 1] = {1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                                    1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};

constexpr u64 EACH_BYTE = 0x0101010101010101, ZEROS = '0' * EACH_BYTE;

SEQ_FN u64 word_at(const Byte* at) {
  u64 word;
  std::memcpy(&word, at, sizeof word);
  return word;
}

// Goes from each byte that is no digit to the next. It finds 64 bytes' worth at once, so that neither a branch nor a
// load waits for the length of the number before.
class NonDigits {
 public:
  NonDigits(const Byte* text, i64 size) : block(text), end(text + size), bits(bits_at(text)) {}

  // Returns the next one, and moves past it if `moves`. Past the end it gives the last line feed again.
  SEQ_FN const Byte* next(bool moves = true) {
    while (__builtin_expect(!bits, 0)) {
      if (end - block <= 64) return end - 1;
      bits = bits_at(block += 64);
    }
    const Byte* found = block + __builtin_ctzll(bits);
    bits &= bits - moves;
    return found;
  }

 private:
  SEQ_FN u64 bits_at(const Byte* at) const {
    u64 found = 0;
    if (end - at < 64) {
      for (i64 place = 0; place < end - at; ++place) found |= u64(unsigned(at[place] - '0') >= 10) << place;
      return found;
    }
    for (int place = 0; place < 64; place += 8) {
      const u64 digits = word_at(at + place) ^ ZEROS;
      const u64 over_nine = (((digits & 0x7f * EACH_BYTE) + 0x76 * EACH_BYTE) | digits) & 0x80 * EACH_BYTE;
      // The product gathers the bytes' highest bits in its own highest byte.
      found |= over_nine * 0x0002040810204081 >> 56 << place;
    }
    return found;
  }

  const Byte *block, *end;
  u64 bits;
};

// Appends a run of digits to `value`, up to eight at once.
SEQ_FN u64 with_digits(u64 value, const Byte* at, i64 count, const Byte* end) {
  constexpr u64 SCALES[] = {1, 10, 100, 1000, 10000, 100000, 1000000, 10000000, 100000000};
  if (count > 0 && end - at >= 8) {
    const i64 taken = lesser<i64>(count, 8);
    u64 digits = (word_at(at) ^ ZEROS) << (64 - 8 * taken);
    digits = (digits * 10 + (digits >> 8)) & 0x00ff00ff00ff00ff;
    digits = (digits * 100 + (digits >> 16)) & 0x0000ffff0000ffff;
    value = value * SCALES[taken] + u32(digits * 10000 + (digits >> 32));
    at += taken, count -= taken;
  }
  for (; count > 0; --count) value = 10 * value + (*at++ - '0');
  return value;
}

struct Number {
  bool is_negative, has_point;
  const Byte *first, *stop;  // its first digit, and the byte after it all
  i64 whole, decimals = 0;   // the counts of digits before and after the point

  // Takes as much as can be a number, from a field's start.
  SEQ_FN Number(const Byte* at, NonDigits& marks) {
    is_negative = *at == '-';
    marks.next(is_negative);
    first = at + is_negative, stop = marks.next();
    whole = stop - first;
    has_point = *stop == '.';
    if (has_point) stop = marks.next(), decimals = stop - first - whole - 1;
  }

  SEQ_FN u64 digits(const Byte* end) const {
    const u64 value = with_digits(0, first, whole, end);
    return has_point ? with_digits(value, first + whole + 1, decimals, end) : value;
  }

  SEQ_FN i64 facts() const {
    const bool starts_with_zero = *first == '0';
    if (whole == 0 || whole > INTEGER_DIGITS || (starts_with_zero & (whole > 1))) return CSV_NO_NUMBER;
    const i64 length = whole + decimals > FLOAT_DIGITS ? CSV_LONG : 0;
    if (!has_point) return length;
    const bool may_group = decimals == 3 && whole <= 3 && !starts_with_zero;
    return length | CSV_FRACTION | (may_group ? 0 : CSV_CLEAR_FRACTION);
  }
};

inline bool ends_field(Byte byte, i64 separator) { return byte == separator || byte == '\n' || byte == '\r'; }

// Counts the rows and finds each column's facts. Gives -1 rows if a line is empty or has another number of fields.
struct CsvSurvey {
  const Byte* text;
  i64 size, separator, columns;
  i64* facts;
  i64* rows;

  void run() const {
    const CsvSurvey it = *this;
    *rows = -1;
    i64 count = 0;
    NonDigits marks(it.text, it.size);
    for (const Byte* at = it.text; at < it.text + it.size; ++count) {
      const Byte* line = at;
      for (i64 column = 0;; ++at) {
        const Number number(at, marks);
        i64 found = number.facts();
        for (at = number.stop; !ends_field(*at, it.separator); at = marks.next()) found = CSV_NO_NUMBER;
        if (found) it.facts[column] |= found;
        if (++column == it.columns) break;
        if (*at != it.separator) return;
      }
      if (at - line < it.columns) return;
      if (*at == '\r' && marks.next() != ++at) return;
      if (*at++ != '\n') return;
    }
    *rows = count;
  }
};

// Converts columns in which CsvSurvey has found only numbers, none of them long if the column becomes float64.
struct CsvNumbers {
  const Byte* text;
  i64 size, separator, columns, rows;
  const i64* outputs;  // for each column the address of its int64 or float64 values, or 0
  const i64* are_floats;

  void run() const {
    const CsvNumbers it = *this;
    const Byte *at = it.text, *end = it.text + it.size;
    NonDigits marks(it.text, it.size);
    for (i64 row = 0; row < it.rows; ++row) {
      // The bound keeps a file that has changed since the survey from leading outside the text.
      for (i64 column = 0; column < it.columns && at < end; ++column) {
        const Number number(at, marks);
        if (const i64 output = it.outputs[column]) {
          const u64 digits = number.digits(end);
          if (it.are_floats[column]) {
            // Both numbers are exact, so their quotient is rounded correctly.
            const double value = double(i64(digits)) / POWERS_OF_TEN[number.decimals & FLOAT_DIGITS];
            reinterpret_cast<double*>(output)[row] = number.is_negative ? -value : value;
          } else {
            reinterpret_cast<u64*>(output)[row] = number.is_negative ? -digits : digits;
          }
        }
        for (at = number.stop; !ends_field(*at, it.separator);) at = marks.next();
        if (*at == '\r') at = marks.next();
        ++at;
      }
    }
  }
};

SEQ_KERNEL(CsvSurvey)
SEQ_KERNEL(CsvNumbers)

}  // namespace
}  // namespace seq
