// Plain numbers in lines of CSV that have no quotes, as most logs are. The text must end with a line feed.
//
// pyarrow's reader has to give such columns as text, since its own integers lose leading zeros. Reading, checking and
// converting that text makes a run on a ratings log take 2.3 s where it takes 0.6 s with these two passes.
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

// Moves past a run of digits, appends them to `value`, and returns their count.
inline i64 read_digits(const Byte*& at, u64& value) {
  const Byte* start = at;
  for (unsigned digit; (digit = *at - '0') < 10; ++at) value = 10 * value + digit;
  return at - start;
}

struct Number {
  bool is_negative, has_point, starts_with_zero;
  u64 digits = 0;
  i64 whole, decimals = 0;  // the counts of digits before and after the point

  // Reads as much as can be a number.
  explicit Number(const Byte*& at) {
    is_negative = *at == '-';
    at += is_negative;
    starts_with_zero = *at == '0';
    whole = read_digits(at, digits);
    has_point = *at == '.';
    if (has_point) decimals = read_digits(++at, digits);
  }

  i64 facts() const {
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
    for (const Byte* at = it.text; at < it.text + it.size; ++count) {
      const Byte* line = at;
      for (i64 column = 0;; ++at) {
        i64 found = Number(at).facts();
        for (; !ends_field(*at, it.separator); ++at) found = CSV_NO_NUMBER;
        it.facts[column] |= found;
        if (++column == it.columns) break;
        if (*at != it.separator) return;
      }
      if (at - line < it.columns) return;
      at += *at == '\r';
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
    const Byte* at = it.text;
    for (i64 row = 0; row < it.rows; ++row) {
      // The bound keeps a file that has changed since the survey from leading outside the text.
      for (i64 column = 0; column < it.columns && at < it.text + it.size; ++column) {
        if (const i64 output = it.outputs[column]) {
          const Number number(at);
          if (it.are_floats[column]) {
            // Both numbers are exact, so their quotient is rounded correctly.
            const double value = double(i64(number.digits)) / POWERS_OF_TEN[number.decimals & FLOAT_DIGITS];
            reinterpret_cast<double*>(output)[row] = number.is_negative ? -value : value;
          } else {
            reinterpret_cast<u64*>(output)[row] = number.is_negative ? -number.digits : number.digits;
          }
        }
        while (!ends_field(*at, it.separator)) ++at;
        at += 1 + (*at == '\r');
      }
    }
  }
};

SEQ_KERNEL(CsvSurvey)
SEQ_KERNEL(CsvNumbers)

}  // namespace
}  // namespace seq
