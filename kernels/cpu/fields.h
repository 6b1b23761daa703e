// Lists the types of a kernel's fields, so that each of Python's arguments can be checked against its field.
#pragma once

#include <type_traits>
#include <utility>

namespace seq {

// A field's kind is one of these, or for a pointer to signed integers, such as offsets, their size in bytes.
enum : char { NUMBER_FIELD = 0, POINTER_FIELD = 1 };

// Initializes a field of any scalar type, and notes its kind. Braces are elided, so nested structs are flattened.
struct FieldProbe {
  char* kind;

  template <class Field, class = std::enable_if_t<std::is_scalar_v<Field>>> operator Field() const {
    using Item = std::remove_pointer_t<Field>;
    static_assert(sizeof(Field) == 8, "a kernel's fields are 8 bytes wide");
    if constexpr (!std::is_pointer_v<Field>) *kind = NUMBER_FIELD;
    else if constexpr (std::is_integral_v<Item> && std::is_signed_v<Item>) *kind = sizeof(Item);
    else *kind = POINTER_FIELD;
    return {};
  }
};

template <class Kernel, std::size_t... WORD> void probe_fields(char* kinds, std::index_sequence<WORD...>) {
  [[maybe_unused]] Kernel kernel{FieldProbe{kinds + WORD}...};
}

// Writes a kind for each word of the kernel.
template <class Kernel> void list_fields(char* kinds) {
  probe_fields<Kernel>(kinds, std::make_index_sequence<sizeof(Kernel) / 8>());
}

}  // namespace seq
