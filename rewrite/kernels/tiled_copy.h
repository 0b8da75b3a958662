// Copies between an outer x or y and a channels-last inner one.
//
// A block moves a tile of the matrix through shared memory. On the inner side
// each thread moves 16 bytes at a time, along the rows. On the outer side it
// moves single units, and a warp runs along whichever direction is contiguous
// there. A unit is an element, or as many as always lie together.
#pragma once

#include "rewrite/kernels/matrix.h"

namespace tunerd::rewrite {

struct alignas(16) Vector {
  uint32_t words[4];
};

struct TiledParams {
  // Rows for each thread. With four, a multiprocessor has enough loads in
  // flight to keep the memory busy even when they are of two bytes.
  static constexpr int kPasses = 4;

  TUNERD_ANYWHERE uint32_t Threads() const {
    return vectors.value() * pass_rows.value();
  }
  TUNERD_ANYWHERE uint32_t TileRows() const {
    return kPasses * pass_rows.value();
  }
  // Odd, so that a warp that runs down a column meets every bank.
  TUNERD_ANYWHERE uint32_t Pitch() const { return vectors.value() | 1; }

  RowSpace rows;
  ColumnSpace columns;
  Divisor vectors;    // The tile's width.
  Divisor pass_rows;  // The rows that a block's threads cover at once.
  Divisor column_tiles;
  uint32_t row_vectors;  // The matrix's width.
  bool outer_runs_along_rows;
};

template <typename Unit, bool kPack>
class TiledCopy {
 public:
  using Params = TiledParams;
  static constexpr int kPhases = kPack ? 3 : 2;

  template <int kPhase>
  TUNERD_ANYWHERE static void Run(const Params& params, const Thread& thread) {
    const TiledCopy copy(params, thread);
    if constexpr (kPhase == 0) {
      if constexpr (kPack) {
        copy.FillTables();
      } else {
        // The loads are under way while the tables are worked out.
        Vector held[kPasses];
        copy.EachInnerVector(
            [&](int pass, Vector&, Vector& inner) { held[pass] = inner; });
        copy.FillTables();
        copy.EachInnerVector(
            [&](int pass, Vector& tile, Vector&) { tile = held[pass]; });
      }
    } else if constexpr (kPhase == 1) {
      copy.MoveOuter();
    } else {
      copy.EachInnerVector(
          [](int, Vector& tile, Vector& inner) { inner = tile; });
    }
  }

 private:
  static constexpr int kPasses = Params::kPasses;
  // NOLINTNEXTLINE(bugprone-sizeof-expression): a vector may be one unit.
  static constexpr int kUnits = sizeof(Vector) / sizeof(Unit);

  TUNERD_ANYWHERE TiledCopy(const Params& params, const Thread& thread)
      : p_(params), thread_(thread), first_row_(thread.block) {
    first_vector_ = p_.column_tiles.TakeDigit(first_row_) * p_.vectors.value();
    first_row_ *= p_.TileRows();
    tile_ = static_cast<Vector*>(thread.shared);
    rows_ = reinterpret_cast<Row*>(tile_ + p_.TileRows() * p_.Pitch());
    columns_ = reinterpret_cast<Column*>(rows_ + p_.TileRows());
  }

  TUNERD_ANYWHERE void FillTables() const {
    // The last threads take the columns, as the first have rows to do.
    const uint32_t column = p_.Threads() - 1 - thread_.index;
    if (column < p_.vectors.value() * kUnits) {
      columns_[column] = p_.columns.At(first_vector_ * kUnits + column);
    }
    for (uint32_t i = thread_.index; i < p_.TileRows(); i += p_.Threads()) {
      rows_[i] = p_.rows.At(first_row_ + i);
    }
  }

  // Visits the thread's vectors, in the tile and in the inner tensor.
  template <typename Visit>
  TUNERD_ANYWHERE void EachInnerVector(Visit visit) const {
    uint32_t row = thread_.index;
    const uint32_t vector = p_.vectors.TakeDigit(row);
    if (first_vector_ + vector >= p_.row_vectors) return;
    Vector* inner =
        static_cast<Vector*>(thread_.inner) + first_vector_ + vector;
    TUNERD_UNROLL
    for (int pass = 0; pass < kPasses; ++pass, row += p_.pass_rows.value()) {
      if (first_row_ + row >= p_.rows.count) continue;
      visit(pass, tile_[row * p_.Pitch() + vector],
            inner[uint64_t{first_row_ + row} * p_.row_vectors]);
    }
  }

  TUNERD_ANYWHERE void MoveOuter() const {
    uint32_t first = thread_.index;
    uint32_t vector = thread_.index;
    if (p_.outer_runs_along_rows) {
      vector = p_.vectors.TakeDigit(first);
    } else {
      first = p_.pass_rows.TakeDigit(vector);
    }
    if (first_vector_ + vector >= p_.row_vectors) return;
    Column columns[kUnits];
    TUNERD_UNROLL
    for (int i = 0; i < kUnits; ++i) columns[i] = columns_[vector * kUnits + i];
    Vector* const tile = tile_ + first * p_.Pitch() + vector;
    const uint32_t pass_vectors = p_.pass_rows.value() * p_.Pitch();

    // All loads come before the first use of any, so that they overlap.
    struct alignas(16) Units {
      Unit at[kUnits];
    } units[kPasses];
    TUNERD_UNROLL
    for (int pass = 0; pass < kPasses; ++pass) {
      const Row row = rows_[first + pass * p_.pass_rows.value()];
      Unit* const outer = Held(static_cast<Unit*>(thread_.outer) + row.offset);
      if (!kPack) units[pass] = BitCast<Units>(tile[pass * pass_vectors]);
      TUNERD_UNROLL
      for (int i = 0; i < kUnits; ++i) {
        Unit& unit = units[pass].at[i];
        if (kPack) unit = Unit{};
        if (!row.Has(columns[i])) continue;
        if (kPack) {
          unit = outer[columns[i].offset];
        } else {
          outer[columns[i].offset] = unit;
        }
      }
    }
    if constexpr (kPack) {
      TUNERD_UNROLL
      for (int pass = 0; pass < kPasses; ++pass) {
        tile[pass * pass_vectors] = BitCast<Vector>(units[pass]);
      }
    }
  }

  const Params& p_;
  const Thread& thread_;
  uint32_t first_row_;
  uint32_t first_vector_;
  Vector* tile_;
  Row* rows_;
  Column* columns_;
};

}  // namespace tunerd::rewrite
