// Copies an outer x or y into a channels-first inner one. Both then run down
// the matrix's columns, so no tile is needed.
#pragma once

#include "rewrite/kernels/matrix.h"

namespace tunerd::rewrite {

struct PlanarParams {
  RowSpace rows;
  ColumnSpace columns;
  Divisor sample_rows;
  Divisor column_tiles;
  uint32_t tile_columns;
};

// A thread takes `kRows` neighbouring rows, and stores them as one. A sample's
// rows must be a multiple of that.
template <typename Unit, int kRows>
struct PlanarPack {
  using Params = PlanarParams;
  static constexpr int kPhases = 2;

  template <int kPhase>
  TUNERD_ANYWHERE static void Run(const Params& p, const Thread& thread) {
    uint32_t row_tile = thread.block;
    const uint32_t first = p.column_tiles.TakeDigit(row_tile) * p.tile_columns;
    const uint32_t count = Least(p.tile_columns, p.columns.count - first);
    auto* const columns = static_cast<Column*>(thread.shared);
    if constexpr (kPhase == 0) {
      if (thread.index < count) {
        columns[thread.index] = p.columns.At(first + thread.index);
      }
    } else {
      const uint32_t row = (row_tile * kMaxBlockThreads + thread.index) * kRows;
      if (row < p.rows.count) Move(p, thread, row, first, count);
    }
  }

 private:
  static constexpr uint32_t kBatch = 8;  // Columns whose loads overlap.

  struct alignas(sizeof(Unit) * kRows) Stored {
    Unit units[kRows];
  };

  TUNERD_ANYWHERE static void Move(const Params& p, const Thread& thread,
                                   uint32_t row, uint32_t first,
                                   uint32_t count) {
    Row rows[kRows];
    const Unit* outer[kRows];
    TUNERD_UNROLL
    for (int i = 0; i < kRows; ++i) {
      rows[i] = p.rows.At(row + i);
      outer[i] = Held(static_cast<const Unit*>(thread.outer) + rows[i].offset);
    }
    uint32_t sample = row;
    const uint32_t position = p.sample_rows.TakeDigit(sample);
    const uint32_t plane = p.sample_rows.value() / kRows;
    Stored* inner = static_cast<Stored*>(thread.inner) +
                    (uint64_t{sample} * p.columns.count + first) * plane +
                    position / kRows;
    const auto* columns = static_cast<const Column*>(thread.shared);
    for (uint32_t done = 0; done < count; done += kBatch) {
      Stored held[kBatch];
      TUNERD_UNROLL
      for (uint32_t j = 0; j < kBatch; ++j) {
        const Column column = columns[Least(done + j, count - 1)];
        TUNERD_UNROLL
        for (int i = 0; i < kRows; ++i) {
          held[j].units[i] = rows[i].Has(column) ? outer[i][column.offset] : 0;
        }
      }
      TUNERD_UNROLL
      for (uint32_t j = 0; j < kBatch; ++j) {
        if (done + j < count) *inner = held[j];
        inner = Held(inner + plane);
      }
    }
  }
};

}  // namespace tunerd::rewrite
