// A footer as flat tables. seqtool/formats/parquet/tables.py has the same fields, and footer.py checks the numbers.
#pragma once

#include "cpu/parquet/thrift.h"

namespace seq {

// Positions in the footer. Both are 0 for what is absent.
struct Extent {
  i64 start, stop;
};

// A number that is absent is -1.
struct SchemaNode {
  i64 physical = -1, width = -1, repetition = -1, children = -1, converted = -1, scale = -1, precision = -1;
  Extent name = {}, logical = {};
};

struct GroupFacts {
  i64 rows = -1, chunks = 0;
};

struct ChunkFacts {
  i64 physical = -1, codec = -1, entries = -1, plain = -1, stored = -1, data_offset = -1, dictionary_offset = -1;
  i64 encodings = 0;     // a bit for each
  i64 is_elsewhere = 0;  // in another file, or encrypted
  Extent statistics = {};
};

struct FooterFacts {
  i64 failed, nodes, groups, chunks, orders;
  Extent schema, row_groups, metadata, created_by;
};

// Without tables it only counts their rows. With them, `facts` holds the counts of such a run on the same bytes.
struct ParseFooter {
  const u8* bytes;
  i64 size;
  FooterFacts* facts;
  SchemaNode* nodes;
  GroupFacts* groups;
  ChunkFacts* chunks;
  i64* orders;  // which member of the ColumnOrder union each leaf has

  void run() const {
    Thrift in(bytes, size);
    *facts = {};
    in.fields(STRUCT, [&](i64 id, int type) {
      i64 start = in.position();
      Extent* extent = id == 2 ? &facts->schema : id == 4 ? &facts->row_groups : id == 5 ? &facts->metadata
                       : id == 6 ? &facts->created_by : nullptr;
      // Parsers differ in which of two they take.
      if (extent && extent->stop) in.fail();
      if (id == 2) in.items(type, [&](int item) { add(nodes, facts->nodes, node(in, item)); });
      else if (id == 4) in.items(type, [&](int item) { add(groups, facts->groups, group(in, item)); });
      else if (id == 7) in.items(type, [&](int item) { add(orders, facts->orders, order(in, item)); });
      else in.skip(type);
      if (extent) *extent = {start, in.position()};
      return true;
    });
    facts->failed = in.failed || !facts->schema.stop || !facts->row_groups.stop;
  }

 private:
  template <class Row> static void add(Row* table, i64& count, const Row& row) {
    if (table) table[count] = row;
    ++count;
  }

  static Extent skipped(Thrift& in, int type) {
    i64 start = in.position();
    in.skip(type);
    return {start, in.position()};
  }

  static SchemaNode node(Thrift& in, int type) {
    SchemaNode node;
    i64* numbers[] = {nullptr, &node.physical, &node.width, &node.repetition, nullptr,
                      &node.children, &node.converted, &node.scale, &node.precision};
    in.fields(type, [&](i64 id, int type) {
      if (id == 4) {
        i64 size = in.binary(type);
        node.name = {in.position() - size, in.position()};
      } else if (id == 10) node.logical = skipped(in, type);
      else if (id >= 1 && id <= 8) *numbers[id] = in.integer(type);
      else return false;
      return true;
    });
    return node;
  }

  static i64 order(Thrift& in, int type) {
    i64 member = 0;
    in.fields(type, [&](i64 id, int) { return member = id, false; });
    return member;
  }

  GroupFacts group(Thrift& in, int type) const {
    GroupFacts group;
    in.fields(type, [&](i64 id, int type) {
      if (id == 1) in.items(type, [&](int item) { add(chunks, facts->chunks, chunk(in, item)), ++group.chunks; });
      else if (id == 3) group.rows = in.integer(type);
      return id == 1 || id == 3;
    });
    return group;
  }

  static ChunkFacts chunk(Thrift& in, int type) {
    ChunkFacts chunk;
    in.fields(type, [&](i64 id, int type) {
      if (id == 1) chunk.is_elsewhere |= in.binary(type) > 0;
      else if (id == 3) in.fields(type, [&](i64 id, int type) { return chunk_field(in, id, type, chunk); });
      else if (id == 8 || id == 9) chunk.is_elsewhere = 1;
      return id == 1 || id == 3;
    });
    return chunk;
  }

  static bool chunk_field(Thrift& in, i64 id, int type, ChunkFacts& chunk) {
    switch (id) {
      case 1: chunk.physical = in.integer(type); break;
      case 2: in.items(type, [&](int item) { chunk.encodings |= i64(1) << lesser<u64>(in.integer(item), 62); }); break;
      case 4: chunk.codec = in.integer(type); break;
      case 5: chunk.entries = in.integer(type); break;
      case 6: chunk.plain = in.integer(type); break;
      case 7: chunk.stored = in.integer(type); break;
      case 9: chunk.data_offset = in.integer(type); break;
      case 11: chunk.dictionary_offset = in.integer(type); break;
      case 12: chunk.statistics = type == STRUCT ? skipped(in, type) : Extent{in.fail(), 0}; break;
      default: return false;
    }
    return true;
  }
};

}  // namespace seq
